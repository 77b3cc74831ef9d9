"""What a deconvolution gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from proxlab.fmri.design import Design, Fit
from proxlab.fmri.layouts import Layout

SHOWN = 300
"""How many series keep their BOLD for the report's carpet plot."""
BEST = 4


@dataclass
class Voxels:
    """The solution for each column of the scan's series; zero in the columns that were skipped."""

    activity: np.ndarray
    """(frames, series), less `baseline`, which would cost float32 its digits."""
    baseline: np.ndarray
    lam: np.ndarray
    gap: np.ndarray
    explained: np.ndarray
    spread: np.ndarray
    """The standard deviation of the activity."""
    shown: np.ndarray
    bold: dict[int, np.ndarray]
    """The centred series of the columns in `shown`, and of the best explained ones."""

    @classmethod
    def blank(cls, series: np.ndarray, columns: np.ndarray) -> Self:
        """Takes over `series`."""
        n = series.shape[1]
        series[:, np.setdiff1d(np.arange(n), columns, assume_unique=True)] = 0
        shown = columns[:: max(1, -(-len(columns) // SHOWN))]
        return cls(series, np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n), shown, {})

    def record(self, columns: np.ndarray, x: np.ndarray, fit: Fit) -> None:
        self.activity[:, columns], self.spread[columns] = fit.u.T, fit.u.std(1)
        self.explained[columns], self.gap[columns] = fit.explained, fit.gap
        rows = np.isin(columns, self.shown)
        rows[np.argsort(-fit.explained)[:BEST]] = True
        self.bold.update(zip(columns[rows].tolist(), x[rows], strict=True))

    def best(self) -> list[int]:
        return sorted(self.bold, key=lambda column: -self.explained[column])[:BEST]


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
        from proxlab.fmri.outputs import write_outputs  # only now, as it brings matplotlib

        write_outputs(self, Path(out), overwrite)
