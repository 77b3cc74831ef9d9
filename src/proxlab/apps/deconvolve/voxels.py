"""The solution of a whole scan, filled in as its series are solved."""

from functools import cached_property

import numpy as np

from proxlab.apps.deconvolve.estimator import Estimator
from proxlab.apps.deconvolve.held_out import variance_explained


class Voxels:
    """The solution for each column of the scan's series; zero in the columns that were skipped."""

    def __init__(
        self, series: np.ndarray, columns: np.ndarray, shown: np.ndarray, estimator: Estimator
    ) -> None:
        """`series` becomes `activity` without a copy: each of `columns` is overwritten when it is solved."""
        n_frames, n_series = series.shape
        series[:, np.setdiff1d(np.arange(n_series), columns, assume_unique=True)] = 0
        self.activity, self.estimator = series, estimator
        # The baseline is kept apart: added to the activity, it would round small changes away in float32.
        self.baseline, self.lam, self.gain, self.gap = np.zeros((4, n_series))
        self.spread = np.zeros(n_series)
        """The standard deviation of the activity."""
        self.shown = shown
        """The columns that the report draws, in order."""
        self.bold = np.empty((len(shown), n_frames), series.dtype)
        """Their centred series, NaN where a value is missing."""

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
