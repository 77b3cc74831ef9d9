"""The exact likelihood of first-order autoregressive noise, around gaps and beside nuisance regressors."""

import numpy as np

from proxlab.problems.deconvolution import TINY, Design, projected_out

MEMORIES = (0.1, 1, 2, 4, 8, 16)
"""Time constants, in seconds."""


class Autoregression:
    def __init__(self, design: Design) -> None:
        waits = np.diff(np.flatnonzero(design.fit), prepend=-np.inf) * design.tr
        regressors = np.c_[design.basis, np.ones(len(waits))].T
        self.degrees = design.degrees_of_freedom
        self.models = []
        for memory in MEMORIES:
            carried = np.exp(-waits / memory)
            basis, triangle = np.linalg.qr(_whitened(regressors, carried).T)
            log_volume = np.log(1 - carried**2).sum() / 2 + np.log(np.abs(triangle.diagonal())).sum()
            self.models.append((carried, basis, log_volume))

    def log_odds(self, x: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """That `rest` is noise, and x is not. It is slow, and serves to confirm the odds that spectra give.

        Gaps and confounds spread slow noise over a spectrum, which then favours whatever removes it.
        """
        return self._log_likelihood(rest) - self._log_likelihood(x)

    def _log_likelihood(self, x: np.ndarray) -> np.ndarray:
        """Of each row, on the frames that count, at its best memory and scale (restricted likelihood)."""
        best = np.full(len(x), -np.inf)
        for carried, basis, log_volume in self.models:
            misfit = np.square(projected_out(_whitened(x, carried), basis)).sum(1)
            best = np.maximum(best, -self.degrees / 2 * np.log(misfit + TINY) - log_volume)
        return best


def _whitened(x: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """Each frame less the share `carried` over from the one before (0 at the first), at unit variance."""
    return (x - carried * np.roll(x, 1, axis=1)) / np.sqrt(1 - carried**2)
