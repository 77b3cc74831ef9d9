"""What a deconvolution gives back."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.apps.deconvolve.blas import one_blas_thread
from proxlab.apps.deconvolve.destination import PROGRAM, SERIES, Destination
from proxlab.apps.deconvolve.estimate.voxels import Voxels
from proxlab.apps.deconvolve.layouts import Layout
from proxlab.files import atomic, to_json
from proxlab.ops.arrays import in_parts
from proxlab.problems.deconvolution import Design

INPUTS = ("bold", "mask", "atlas", "confounds_file", "events_file", "hrf")
"""The entries of a summary that may name a file."""
BAND_ROWS = 64


@dataclass(frozen=True, repr=False)
class Deconvolution:
    """Each result has the form of the input, and is built when it is asked for."""

    layout: Layout
    design: Design
    voxels: Voxels
    summary: dict[str, Any]
    """What `result.json` holds: units, frame times, confounds, counts and the largest gap."""

    @property
    def activity(self) -> Any:
        return self.layout.series(self.activity_at)

    @property
    def innovation(self) -> Any:
        """The change in activity since the frame before."""
        return self.layout.series(self.innovation_at)

    @property
    def fitted(self) -> Any:
        """The activity convolved with the HRF: BOLD without drifts, confounds and noise."""
        return self.layout.series(self.fitted_at)

    @property
    def detections(self) -> Any:
        """+1 at a significant rise, −1 at a significant fall, and 0 elsewhere."""
        return self.layout.series(self.detections_at)

    @property
    def lam(self) -> Any:
        """The weight of each series, as a fraction of its λmax."""
        return self.layout.map(self.voxels.lam, "lam")

    @property
    def gap(self) -> Any:
        """The certificate of each series: a bound on how far its objective is above the least, as a share."""
        return self.layout.map(self.voxels.gap, "gap")

    def activity_at(self, frames: slice) -> np.ndarray:
        return self.voxels.activity[frames] + self._baseline

    def innovation_at(self, frames: slice) -> np.ndarray:
        activity = self.voxels.activity
        return np.diff(activity[frames], axis=0, prepend=activity[None, max(frames.start - 1, 0)])

    def detections_at(self, frames: slice) -> np.ndarray:
        return self.voxels.detections[frames].copy()

    def fitted_at(self, frames: slice) -> np.ndarray:
        """One product with a band of the convolution's matrix for every few frames."""
        activity, kernel = self.voxels.activity, self.design.kernel
        wanted = np.arange(frames.start, frames.stop)
        fitted = np.empty((len(wanted), activity.shape[1]), activity.dtype)
        for part in in_parts(len(wanted), BAND_ROWS):
            # Before the scan, activity is held at its first value.
            causes = (wanted[part, None] - np.arange(len(kernel))).clip(0)
            first, stop = causes.min(), causes.max() + 1
            band = np.zeros((len(causes), stop - first))
            np.add.at(band, (np.arange(len(causes))[:, None], causes - first), kernel[None])
            np.matmul(band.astype(activity.dtype), activity[first:stop], out=fitted[part])
        fitted += self._baseline
        return fitted

    @cached_property
    def _baseline(self) -> np.ndarray:
        return self.voxels.baseline.astype(self.voxels.activity.dtype)

    def save(self, out: str | Path, overwrite: bool = False) -> None:
        """Write the files of `proxlab-deconvolve`, all of them or none."""
        self.write(Destination(Path(out).expanduser()), overwrite, {})

    @one_blas_thread
    def write(self, destination: Destination, overwrite: bool, notes: dict[Path, Any]) -> None:
        """Every file is drafted before any takes its name.

        `notes` are more JSON files. The last of them takes its name first, and `result.json` takes its last.
        """
        layout, summary = self.layout, self.summary
        inputs = [summary.get(key) for key in INPUTS]
        destination.earlier_results(inputs, overwrite)
        head = {"format": 1, "program": PROGRAM, "version": version("proxlab"), "status": "done"}
        with ExitStack() as drafts:

            def draft(file: Path) -> Path:
                return drafts.enter_context(atomic(file))

            draft(destination.summary).write_text(to_json(head | summary), encoding="utf-8")
            # isal and numpy release the GIL, so the series are packed while the report is drawn.
            with ThreadPoolExecutor(len(SERIES) if layout.streams else 1) as pool:
                files = [draft(destination.result(name, layout.series_ending)) for name in SERIES]
                written = pool.map(
                    layout.write_series, [getattr(self, f"{name}_at") for name in SERIES], files
                )
                layout.write(self.lam, draft(destination.result("lam", layout.map_ending)))
                draft(destination.report).write_text(self._page(), encoding="utf-8")
                list(written)  # raises what a thread raised
            for file, content in notes.items():
                draft(file).write_text(to_json(content), encoding="utf-8")
            # Checked again, since another job may have finished here in the meantime.
            for file in destination.earlier_results(inputs, overwrite):
                file.unlink()

    def _page(self) -> str:
        from proxlab.apps.deconvolve.report.page import page_of  # only now, as it brings matplotlib

        return page_of(self.layout, self.voxels, self.summary)
