"""A user's measurements as a stack of sinograms of line integrals, with NaN where there is none."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from proxlab.apps.reconstruct.air import contrast_of
from proxlab.apps.reconstruct.angles import read_angles, require_degrees
from proxlab.apps.reconstruct.cleaning import gaps_of, untouched
from proxlab.apps.reconstruct.defects import blocked_views, running_median, sampled
from proxlab.apps.reconstruct.files import Measurements, open_measurements
from proxlab.errors import require, require_choice
from proxlab.ops.arrays import in_parts

LAYOUTS = {"sinograms": (0, 1, 2), "projections": (1, 0, 2), "transposed": (0, 2, 1)}
"""Which of the data's axes count slices, views and bins."""

MOST_VIEWS, MOST_BINS = 20_000, 8192
BLOCK_VALUES = 2**25
"""How many values are read at a time. A file of projections gives up one slice as slowly as many."""
REPAIRABLE = {"views": 0.5, "columns": 0.1, "values": 0.01}
"""The shares of a sinogram that may be unusable. Views are left out, and the rest is interpolated."""


class Scan:
    """Reads the whole stack once, so that bad values are refused before any slice is solved."""

    def __init__(
        self,
        stack: ExitStack,
        sinogram: Any,
        *,
        angles: Any,
        flat: Any,
        dark: Any,
        input: str | None,
        layout: str | None,
    ) -> None:
        source = open_measurements("sinogram", sinogram, stack, [flat, dark])
        self.data, self.single = source.data, source.data.ndim == 2
        require(self.data.ndim in (2, 3), f"the sinogram must have 2 or 3 axes, not shape {self.data.shape}")
        if self.single:
            self.data = np.expand_dims(self.data, 1 if layout == "projections" else 0)
        given = source.angles if angles is None else angles
        listed = None if given is None else read_angles(given)
        self.layout = layout or ("sinograms" if self.single else source.layout) or self._layout_from(listed)
        require_choice("layout", self.layout, LAYOUTS)
        self.slices, self.views, self.bins = (self.data.shape[axis] for axis in LAYOUTS[self.layout])
        self.angles = self._angles(listed)
        self.angles_from = "the default" if given is None else "the file" if angles is None else "angles="
        require(
            2 <= self.views <= MOST_VIEWS and 8 <= self.bins <= MOST_BINS,
            f"there are {self.views} views of {self.bins} bins: "
            f"proxlab takes 2 to {MOST_VIEWS} views of 8 to {MOST_BINS} bins",
        )
        if source.missing_after and self.layout == "projections":
            require(
                isinstance(listed, np.ndarray),
                f"the frames' numbers skip after {source.missing_after.name}, so one is missing or stray: "
                "give angles= as a list or a file, with one angle a frame",
            )
        self._read_fields(source, flat, dark, input, stack)
        self.contrast, peaks = np.array([self._surveyed(*each) for each in enumerate(self)]).T
        require(peaks.max() > 0, "the sinogram is zero everywhere")
        require(1e-12 < peaks.max() < 1e12, "the sinogram's values are beyond 1e±12: rescale them")
        filled, usable, _ = untouched(self[int(self.contrast.argmax())])
        strongest = filled[usable]
        open_views = strongest[~blocked_views(strongest, self.contrast.max())]
        require(
            layout or not (_looks_transposed(strongest) and _looks_transposed(open_views)),
            "the sinogram looks transposed, as (bins, views): "
            f"set layout=transposed, or layout={self.layout} to insist",
        )
        require(
            input or self.flat is not None or not _looks_like_counts(strongest),
            "the sinogram is brightest at its edges, like raw counts: "
            "set flat= (and dark=), or input=line_integrals to insist",
        )

    def __iter__(self) -> Iterator[np.ndarray]:
        for rows in in_parts(self.slices, BLOCK_VALUES // (self.views * self.bins)):
            yield from self._line_integrals(rows)

    def __getitem__(self, index: int) -> np.ndarray:
        return next(self._line_integrals(slice(index, index + 1)))

    def _line_integrals(self, rows: slice) -> Iterator[np.ndarray]:
        block = self.data[:, rows] if self.layout == "projections" else self.data[rows]
        for index, raw in enumerate(block.transpose(LAYOUTS[self.layout]), rows.start):
            with np.errstate(all="ignore"):
                x = np.array(raw, np.float32, order="C")
                if self.flat is not None:
                    x = np.log(self.flat[index] - self.dark[index]) - np.log(x - self.dark[index])
            yield x

    def _surveyed(self, index: int, x: np.ndarray) -> tuple[float, float]:
        """The slice's contrast and its largest value; or a refusal if too much of it is unusable."""
        cause = "NaN or infinite"
        if self.flat is not None:
            cause = "NaN, or have counts or a flat field at or below the dark field"

        def require_few(part: str, gaps: np.ndarray) -> None:
            share = gaps.mean()
            require(share <= REPAIRABLE[part], f"{share:.1%} of the {part} of slice {index} are {cause}")

        gaps = gaps_of(x)
        require_few("views", gaps.views)
        require_few("columns", gaps.columns)
        filled, usable = gaps.filled(x), ~gaps.views
        contrast = contrast_of(filled[usable])
        if gaps.values.any():  # those behind a shutter need no repair
            usable[usable] = ~blocked_views(filled[usable], contrast)
            require_few("values", gaps.values & usable[:, None])
        return contrast, float(np.abs(filled).max())

    def _layout_from(self, angles: Any) -> str:
        fits = [name for name in ("sinograms", "projections") if self._count(name) == np.size(angles) > 2]
        require(
            len(fits) == 1,
            f"a stack of shape {self.data.shape} may be either: set layout=projections or layout=sinograms",
        )
        return fits[0]

    def _count(self, layout: str) -> int:
        return self.data.shape[LAYOUTS[layout][1]]

    def _angles(self, listed: Any) -> np.ndarray:
        if listed is None:
            return (np.arange(self.views) + 0.5) * 180 / self.views
        angles = np.linspace(listed[0], listed[1], self.views) if isinstance(listed, tuple) else listed
        hints = [f"; they fit layout={name}" for name in LAYOUTS if self._count(name) == len(angles)]
        require(
            len(angles) == self.views,
            f"there are {len(angles)} angles for {self.views} views{''.join(hints[:1])}",
        )
        require_degrees(angles)
        return angles

    def _read_fields(
        self, source: Measurements, flat: Any, dark: Any, input: str | None, stack: ExitStack
    ) -> None:
        self.flat: np.ndarray | None = None
        if input is not None:
            require_choice("input", input, ("counts", "line_integrals"))
        if input == "line_integrals":
            require(flat is None and dark is None, "flat= and dark= are for input=counts, not line_integrals")
            return
        flat = source.flat if flat is None else open_measurements("flat", flat, stack).data
        dark = source.dark if dark is None else open_measurements("dark", dark, stack).data
        if flat is None:
            require(
                input is None and dark is None,
                "counts need flat=: a file, or the open beam's count as a number",
            )
            return
        self.flat = self._field("flat", flat)
        self.dark = self._field("dark", np.zeros(()) if dark is None else dark)

    def _field(self, key: str, frames: Any) -> np.ndarray:
        """The mean frame, (slices, bins)."""
        frame = (self.slices, self.bins)
        one_row = self.slices == 1 and frames.ndim == 2 and frames.shape[1] == self.bins
        if one_row or (frames.ndim == 3 and frames.shape[1:] == frame):
            frames = sum(np.asarray(each, float) for each in frames) / len(frames)
        require(
            frames.shape in ((), frame[1:], (1, self.bins), frame),
            f"{key} has shape {frames.shape}, but a frame of this scan has shape {frame}",
        )
        return np.broadcast_to(np.asarray(frames, np.float32), frame)


def _looks_like_counts(x: np.ndarray) -> bool:
    """An object casts a shadow in counts, and a hump in line integrals."""
    profile = running_median(np.median(sampled(x), 0), 2)
    edge = max(1, len(profile) // 50)
    return bool(min(profile[:edge].mean(), profile[-edge:].mean()) > profile.mean() > 0)


def _looks_transposed(x: np.ndarray) -> bool:
    """Every view sees the same mass, but for blocked views and a drift of the beam; every bin does not."""
    masses = running_median(x.mean(1, dtype=float), len(x) // 8)
    place = np.linspace(-1, 1, len(x))
    by_view = (masses - place * (masses @ place) / (place @ place)).std()
    return bool(by_view > 3 * x.mean(0, dtype=float).std() and by_view > 0.05 * abs(x.mean()))
