"""The solution of a whole scan, filled in as its series are solved."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from proxlab.apps.deconvolve.estimator import Estimator
from proxlab.apps.deconvolve.held_out import variance_explained


@dataclass
class Voxels:
    """The solution for each column of the scan's series; zero in the columns that were skipped."""

    activity: np.ndarray
    """(frames, series), without `baseline`: added to it, small changes would be lost in float32."""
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
        """`series` becomes `activity` without a copy: each column is overwritten when it is solved."""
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
