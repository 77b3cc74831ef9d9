"""What a deconvolution gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.apps.deconvolve.design import Design
from proxlab.apps.deconvolve.destination import SERIES
from proxlab.apps.deconvolve.layouts import Layout
from proxlab.apps.deconvolve.voxels import Voxels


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
        """Write the files of `proxlab-deconvolve`, all of them or none."""
        from proxlab.apps.deconvolve.outputs import write_outputs  # only now, as it brings matplotlib

        series = {name: getattr(self, f"{name}_at") for name in SERIES}
        write_outputs(series, self.layout, self.voxels, self.summary, Path(out).expanduser(), overwrite)
