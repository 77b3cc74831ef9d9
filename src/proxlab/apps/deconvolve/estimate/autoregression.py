"""The exact likelihood of first-order autoregressive noise, around gaps and beside nuisance regressors."""

import numpy as np

from proxlab.problems.deconvolution import TINY, Design

MEMORIES = (0.1, 1, 2, 4, 8, 16)
"""Time constants, in seconds."""
EXACT = 1e-14
"""A misfit under this share of the series is rounding error."""


class Autoregression:
    def __init__(self, design: Design) -> None:
        waits = np.diff(np.flatnonzero(design.fit), prepend=-np.inf) * design.tr
        regressors = np.c_[design.basis, np.ones(len(waits))].T
        self.degrees, self.n_regressors = design.degrees_of_freedom, len(regressors)
        carried = np.exp(-waits / np.array(MEMORIES)[:, None])
        precision = 1 / (1 - carried**2)
        # Each model's inverse covariance is tridiagonal.
        self.diagonals = (precision + np.roll(carried**2 * precision, -1, axis=1)).T
        self.off_diagonals = -(carried * precision)[:, 1:].T
        bases, triangles = np.linalg.qr(_whitened(regressors, carried[:, None]).mT)
        sizes = np.abs(triangles.diagonal(axis1=1, axis2=2))
        self.log_volumes = np.log(sizes).sum(1) - np.log(precision).sum(1) / 2
        scaled = bases.mT * precision[:, None] ** 0.5
        self.readers = (scaled - np.roll(carried[:, None] * scaled, -1, axis=2)).reshape(-1, len(waits)).T
        """From a series to the part of its whitened form along each model's whitened regressors."""

    def log_odds(self, x: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """That `rest` is noise, and x is not. It serves to confirm the odds that spectra give.

        Gaps and confounds spread slow noise over a spectrum, which then favours whatever removes it.
        """
        return self._log_likelihood(rest) - self._log_likelihood(x)

    def _log_likelihood(self, x: np.ndarray) -> np.ndarray:
        """Of each row, on the frames that count, at its best memory and scale (restricted likelihood)."""
        whole = np.square(x) @ self.diagonals + 2 * (x[:, 1:] * x[:, :-1]) @ self.off_diagonals
        misfits = whole - np.square(x @ self.readers).reshape(len(x), len(MEMORIES), self.n_regressors).sum(2)
        misfits = np.maximum(misfits, EXACT * whole) + TINY
        return (-self.degrees / 2 * np.log(misfits) - self.log_volumes).max(1)


def _whitened(x: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """Each frame less the share `carried` over from the one before (0 at the first), at unit variance."""
    return (x - carried * np.roll(x, 1, axis=-1)) / np.sqrt(1 - carried**2)
