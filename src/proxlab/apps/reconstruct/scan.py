"""A user's measurements as a stack of sinograms of line integrals, with NaN where there is none."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.apps.reconstruct import files
from proxlab.apps.reconstruct.air import contrast_of
from proxlab.apps.reconstruct.angles import Angles, angles_for
from proxlab.apps.reconstruct.cleaning import gaps_of, untouched
from proxlab.apps.reconstruct.counts import air_levels, looks_like_counts, require_no_wrap
from proxlab.apps.reconstruct.defects import blocked_views
from proxlab.apps.reconstruct.fields import ROLES, drop_unsuited, mean_frame
from proxlab.apps.reconstruct.orientation import Oriented, looks_transposed, oriented, require_angle_count
from proxlab.apps.reconstruct.selection import binned, kept_views, rows_of
from proxlab.apps.reconstruct.sinograms import Sinograms, progress_bar
from proxlab.errors import InputError, first_few, require, require_choice, require_count
from proxlab.io.recording import Recording
from proxlab.io.stacks import size_of
from proxlab.io.tiff_folders import missing_after
from proxlab.ops.arrays import in_parts

MOST_VIEWS, MOST_BINS = 20_000, 8192
LIMITS = f"proxlab takes 2 to {MOST_VIEWS} views of 8 to {MOST_BINS} bins"
NO_AIR = "no air at the margins can stand in for a flat field"
REPAIRABLE = {"views": 0.5, "columns": 0.1, "values": 0.01}
"""The shares of a sinogram that may be unusable. Views are left out, and the rest is interpolated."""


class Scan:
    """Reads the whole stack once, so that bad values are refused before any slice is solved.

    `slices`, `views`, `bins` and `angles` are what `rows`, `drop` and `bin` leave. A file that is slow to
    read as sinograms is sorted into a nameless one in `folder`, which lasts as long as `stack`.
    """

    def __init__(
        self,
        stack: ExitStack,
        sinogram: Any,
        *,
        angles: Any = None,
        flat: Any = None,
        dark: Any = None,
        input: str | None = None,
        layout: str | None = None,
        dataset: str | None = None,
        rows: Any = None,
        bin: int = 1,
        drop: Any = None,
        tilt_axis: str | None = None,
        folder: Path | None = None,
        progress: bool = False,
    ) -> None:
        require_count("bin", bin)
        self.sinogram, self.bin, self.progress = sinogram, bin, progress
        source = self._open(dataset, {"flat": flat, "dark": dark}, input, stack)
        stated_angles = angles_for(source, angles, sinogram)
        self.stated = source.geometry
        """What the file says of source_distance, detector_distance and bin_size, before binning."""
        self._note_files(source, stated_angles)

        shape = source.data.shape
        require(len(shape) in (2, 3), f"the sinogram must have 2 or 3 axes, not shape {shape}")
        self.single = len(shape) == 2
        require(
            not self.single or size_of(source.data) <= MOST_VIEWS * MOST_BINS,
            f"the sinogram has shape {shape}: {LIMITS}",
        )
        with files.naming("sinogram", sinogram):
            found = oriented(source, sinogram, layout, tilt_axis, stated_angles)
        self.layout, self.tilt_axis = found.layout, found.tilt_axis
        self.file_rows, views, width = (found.data.shape[axis] for axis in found.axes)
        self._select(views, width, rows, drop)
        require_angle_count(stated_angles, found.data.shape, views)
        self.angles, self.angles_from = stated_angles.of_views(views)[self.kept], stated_angles.source
        if self.layout == "projections" and not stated_angles.counts():
            _require_no_gap(source.frames)
        self.flat = self._field("flat", source.flat, found) if source.flat else None
        """(slices, bins), like `dark`. None if the values are line integrals."""
        self.dark = self._field("dark", source.dark or {"": np.zeros(())}, found)

        with files.naming("sinogram", sinogram):
            self.stored = Sinograms(found.data, found.axes, self.rows, stack, folder, progress)
            middle = len(self.rows) // 2
            require_no_wrap(self.stored[middle : middle + 1][0])
        if self.flat is None and (source.dark or input == "counts"):
            self.flat = self._flat_from_air()
            require(
                self.flat is not None, f"{NO_AIR}, and counts need flat=, a file or the open beam's count"
            )
        strongest = self._survey()
        require(
            not (found.is_assumed and _seems_transposed(strongest, self.contrast.max())),
            "the sinogram looks transposed, as (bins, views): "
            f"set layout=transposed, or layout={self.layout} to insist",
        )
        if input is None and self.flat is None and looks_like_counts(strongest):
            self.flat = self._flat_from_air()
            require(
                self.flat is not None or source.is_tilt_series,
                f"{NO_AIR}, and the sinogram is darkest within, like raw counts: "
                "set flat= (and dark=), or input=line_integrals to insist",
            )
            self._survey()

    def __iter__(self) -> Iterator[np.ndarray]:
        for slices in in_parts(self.slices, self.stored.at_a_time // self.rows_a_slice):
            yield from self._line_integrals(slices)

    def __getitem__(self, index: int) -> np.ndarray:
        return next(self._line_integrals(slice(index, index + 1)))

    def _line_integrals(self, slices: slice) -> Iterator[np.ndarray]:
        """Counts are binned before the logarithm, as a detector with larger bins would have counted them."""
        step = self.rows_a_slice
        with files.naming("sinogram", self.sinogram):
            block = self.stored[slices.start * step : slices.stop * step]
        for index, raw in enumerate(np.split(block, slices.stop - slices.start), slices.start):
            with np.errstate(all="ignore"):
                x = binned(raw[:, self.kept] if self.dropped else raw, step, self.bin)[0]
                if self.flat is not None:
                    x -= self.dark[index]
                    np.subtract(np.log(self.flat[index] - self.dark[index]), np.log(x, out=x), out=x)
            yield x

    def _open(
        self, dataset: str | None, given: dict[str, Any], input: str | None, stack: ExitStack
    ) -> Recording:
        """The scan's file, with the fields that are `given` in place of its own."""
        given = {role: field for role, field in given.items() if field is not None}
        if input is not None:
            require_choice("input", input, ("counts", "line_integrals"))
        has_fields = input != "line_integrals"
        require(has_fields or not given, "flat= and dark= are for input=counts, not line_integrals")
        sought = [role for role in ROLES if has_fields and role not in given]
        source = files.open_scan(self.sinogram, dataset, stack, given.values(), sought)
        if not has_fields:
            source.flat, source.dark = {}, {}
        for role, field in given.items():
            setattr(source, role, files.open_field(role, field, self.sinogram, stack))
        if not source.fields_are_certain:
            with files.naming("sinogram", self.sinogram):
                drop_unsuited(source, sought)
        return source

    def _note_files(self, source: Recording, angles: Angles) -> None:
        own = [str(file) for file in source.frames]
        if files.is_path(self.sinogram) and not own:
            own = [str(files.located(self.sinogram)[0]) + (f":{source.name}" if source.name else "")]
        names = {"sinogram": own, "angles": [angles.file] if angles.file else []}
        names |= {"flat": list(source.flat), "dark": list(source.dark)}
        self.files = {
            role: first_few(each, 1) for role, each in names.items() if each and each[0] != f"{role}="
        }
        """What was read, by role, in words for the user."""
        self.paths = [Path(name) for each in names.values() for name in each]
        """Those files one by one, so that no output replaces one."""

    def _select(self, views: int, width: int, rows: Any, drop: Any) -> None:
        chosen = rows_of(rows, self.file_rows)
        self.rows_a_slice = min(self.bin, len(chosen))
        self.slices = len(chosen) // self.rows_a_slice
        self.rows = chosen[: self.slices * self.rows_a_slice]
        """Of the file."""
        self.kept = kept_views(drop, views)
        self.dropped: list[int] = np.flatnonzero(~self.kept).tolist()
        self.views, self.bins = int(self.kept.sum()), width // self.bin
        require(
            2 <= self.views <= MOST_VIEWS and 8 <= self.bins <= MOST_BINS,
            f"there are {self.views} views of {self.bins} bins: {LIMITS}",
        )

    def _field(self, key: str, stacks: dict[str, Any], scan: Oriented) -> np.ndarray:
        frame = mean_frame(key, stacks, scan.data.shape, scan.axes, self.rows)
        return binned(frame, self.rows_a_slice, self.bin)

    def _flat_from_air(self) -> np.ndarray | None:
        self.flat = self.dark + 1  # any will do to find the air, since it only shifts the line integrals
        self._survey()
        levels = air_levels(self, float(self.contrast.max()))
        if levels is None:
            return None
        self.files["flat"] = "the air at the margins"
        return self.dark + np.exp(-np.asarray(levels, np.float32))[:, None]

    def _survey(self) -> np.ndarray:
        """Measure each slice's contrast, and return the usable views of the strongest."""
        self.digest = hashlib.sha256()
        """Of every line integral, so that a resumed job can tell that its input is the same."""
        with progress_bar(self, self.slices, "Checking", self.progress) as slices:
            self.contrast, peaks = np.array([self._surveyed(*each) for each in enumerate(slices)]).T
        require(peaks.max() > 0, "the sinogram is zero everywhere")
        require(1e-12 < peaks.max() < 1e12, "the sinogram's values are beyond 1e±12: rescale them")
        x = self[int(self.contrast.argmax())]
        if np.isfinite(x).all():
            return x
        filled, usable, _ = untouched(x)
        return filled[usable]

    def _surveyed(self, index: int, x: np.ndarray) -> tuple[float, float]:
        """The slice's contrast and its largest value; or a refusal if too much of it is unusable."""
        self.digest.update(x.data)
        if np.isfinite(peak := np.maximum(x.max(), -x.min())):
            return contrast_of(x), float(peak)
        cause = "NaN or infinite"
        if self.flat is not None:
            cause = "NaN, or have counts or a flat field at or below the dark field"

        def require_few(part: str, gaps: np.ndarray) -> None:
            share, row = gaps.mean(), self.rows[index * self.rows_a_slice]
            advice = "" if self.single else "; rows= leaves slices out"
            require(
                share <= REPAIRABLE[part], f"{share:.1%} of the {part} of slice {row} are {cause}{advice}"
            )

        gaps = gaps_of(x)
        require_few("views", gaps.views)
        require_few("columns", gaps.columns)
        filled, usable = gaps.filled(x), ~gaps.views
        contrast = contrast_of(filled[usable])
        if gaps.values.any():  # those behind a shutter need no repair
            usable[usable] = ~blocked_views(filled[usable], contrast)
            require_few("values", gaps.values & usable[:, None])
        return contrast, float(np.abs(filled).max())


def _require_no_gap(frames: list[Path]) -> None:
    if last := missing_after(frames):
        raise InputError(
            f"the frames' numbers skip after {last.name}, so one is missing or stray: "
            "give angles= as a list or a file, with one angle a frame, "
            "or angles=names if the numbers are degrees"
        )


def _seems_transposed(x: np.ndarray, contrast: float) -> bool:
    """Blocked views alone can make it look so."""
    return looks_transposed(x) and looks_transposed(x[~blocked_views(x, contrast)])
