"""What a deconvolution gives back."""

from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.apps.deconvolve.design import Design
from proxlab.apps.deconvolve.destination import SERIES, earlier_results
from proxlab.apps.deconvolve.layouts import Layout
from proxlab.apps.deconvolve.voxels import Voxels
from proxlab.files import atomic, to_json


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
    def lam(self) -> Any:
        """The weight of each series, as a fraction of its λmax."""
        return self.layout.map(self.voxels.lam, "lam")

    @property
    def gap(self) -> Any:
        """The certificate of each series: a bound on how far its objective is above the least, as a share."""
        return self.layout.map(self.voxels.gap, "gap")

    def activity_at(self, frames: slice) -> np.ndarray:
        return self.voxels.activity[frames] + self.voxels.baseline

    def innovation_at(self, frames: slice) -> np.ndarray:
        activity = self.voxels.activity
        return np.diff(activity[frames], axis=0, prepend=activity[None, max(frames.start - 1, 0)])

    def fitted_at(self, frames: slice) -> np.ndarray:
        activity = self.voxels.activity
        causes = slice(max(frames.start - len(self.design.kernel), 0), frames.stop)
        response = self.design.response[frames, causes].astype(activity.dtype)
        return response @ activity[causes] + self.voxels.baseline

    def save(self, out: str | Path, overwrite: bool = False) -> None:
        """Write the files of `proxlab-deconvolve`, all of them or none.

        Every file is drafted before any takes its name, and `result.json` takes its name last.
        """
        from proxlab.apps.deconvolve.page import page_of  # only now, as it brings matplotlib

        out, layout, summary = Path(out).expanduser(), self.layout, self.summary
        inputs = [summary[key] for key in ("bold", "mask", "confounds_file", "hrf")]
        earlier_results(out, inputs, overwrite)
        head = {"format": 1, "program": "proxlab-deconvolve", "version": version("proxlab"), "status": "done"}
        with ExitStack() as drafts:

            def draft(name: str) -> Path:
                return drafts.enter_context(atomic(out / name))

            draft("result.json").write_text(to_json(head | summary), encoding="utf-8")
            draft("report.html").write_text(page_of(layout, self.voxels, summary), encoding="utf-8")
            layout.write(self.lam, draft(f"lam{layout.map_ending}"))
            for name in SERIES:
                layout.write_series(getattr(self, f"{name}_at"), draft(name + layout.series_ending))
            # Checked again, since another job may have finished here in the meantime.
            for file in earlier_results(out, inputs, overwrite):
                file.unlink()
