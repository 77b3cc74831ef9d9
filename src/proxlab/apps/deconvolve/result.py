"""What a deconvolution gives back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from proxlab.apps.deconvolve.design import Design
from proxlab.apps.deconvolve.estimator import Estimator
from proxlab.apps.deconvolve.held_out import variance_explained
from proxlab.apps.deconvolve.layouts import Layout


@dataclass
class Voxels:
    """The solution for each column of the scan's series; zero in the columns that were skipped."""

    activity: np.ndarray
    """(frames, series), less `baseline`, which would cost float32 its digits."""
    baseline: np.ndarray
    lam: np.ndarray
    gain: np.ndarray
    gap: np.ndarray
    spread: np.ndarray
    """The standard deviation of the activity."""
    shown: np.ndarray
    """The columns that the report draws, in order."""
    bold: np.ndarray
    """(shown, frames): their centred series, NaN where a value is missing."""
    estimator: Estimator

    @classmethod
    def blank(cls, series: np.ndarray, columns: np.ndarray, shown: np.ndarray, estimator: Estimator) -> Self:
        """Takes over `series`."""
        n = series.shape[1]
        series[:, np.setdiff1d(np.arange(n), columns, assume_unique=True)] = 0
        baseline, lam, gain, gap, spread = np.zeros((5, n))
        bold = np.empty((len(shown), len(series)), series.dtype)
        return cls(series, baseline, lam, gain, gap, spread, shown, bold, estimator)

    def solve(self, columns: np.ndarray, x: np.ndarray) -> None:
        """`x` holds the centred series of `columns`, one a row."""
        u, self.gain[columns], self.gap[columns] = self.estimator(x)
        self.activity[:, columns], self.spread[columns] = u.T, u.std(1)
        self.lam[columns] = self.estimator.lam
        rows = np.isin(columns, self.shown)
        self.bold[np.searchsorted(self.shown, columns[rows])] = x[rows]

    @cached_property
    def explained(self) -> np.ndarray:
        """The share of variance predicted in held-out frames. It costs more solving: NaN unless `shown`."""
        explained = np.full(len(self.lam), np.nan)
        explained[self.shown] = variance_explained(self.estimator, self.bold, self.gain[self.shown])
        return explained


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

        write_outputs(self, Path(out).expanduser(), overwrite)
