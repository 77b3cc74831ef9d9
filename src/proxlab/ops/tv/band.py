"""A banded N = AᵀA, kept so that its Gram matrix on any segments takes a few look-ups an entry."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray
from scipy.linalg import LinAlgError, cho_solve_banded, cholesky_banded
from scipy.linalg.blas import dsbmv

WIDEST, MOST_ENTRIES = 512, 2**27
"""A band with more diagonals on each side, or of over 1 GB, is not worth finding."""
NEGLIGIBLE = 1e-14
"""The share of the largest entry below which one is rounding error, as a convolution by FFT leaves."""
MISMATCH = 1e-12
"""The relative error within which a band must reproduce N on noise."""
DAMPING = 1e-14
"""As a share of the band's largest sum. It gives a singular Gram matrix a Cholesky factor."""

Normal = Callable[[ndarray], ndarray]


class Band:
    """Signals lie end to end, so that a batch is one long signal with a block-diagonal N."""

    def __init__(self, diagonals: ndarray, row_sums: ndarray) -> None:
        """`diagonals[d, j]` is N[j − d, j]. It is overwritten."""
        self.reach, self.row_sums = len(diagonals) - 1, row_sums
        # corners[d, j] is the sum of N[:j − d, j:], which is 0 from d = reach on.
        self.corners, above = diagonals, np.zeros_like(row_sums)
        largest = diagonals[0].max()
        for d in range(self.reach, -1, -1):
            self.corners[d], above = above, above + diagonals[d]
            if d < self.reach:
                self.corners[d, :-1] += self.corners[d + 1, 1:]
        self.damping = DAMPING * max(largest, np.abs(self.corners[0]).max())

    @classmethod
    def probed(cls, normal: Normal, noise: ndarray) -> "Band | None":
        """The band of u ↦ Nu, from about as many products as it has diagonals; None if N is not banded."""
        k = len(noise)
        widest = min(WIDEST, k // 8, MOST_ENTRIES // k)
        seen = _reach_seen(normal, noise, widest)
        reach = seen
        while reach <= min(widest, 4 * seen + 4):  # it may be wider elsewhere
            diagonals = _diagonals(normal, k, reach)
            expected = normal(noise)
            if np.linalg.norm(_times(diagonals, noise) - expected) < MISMATCH * np.linalg.norm(expected):
                return cls(diagonals, normal(np.ones(k)))
            reach = 2 * reach + 1
        return None

    def on_segments(self, starts: ndarray, entries: int) -> "BandedGram":
        """For the segments of a batch with this many entries. Each signal's first entry starts one."""
        k, count = len(self.row_sums), len(starts)
        edges = np.append(starts, entries)
        places = edges % k
        # apart[o, p] sums N between all that lies before edge p and all that lies from edge p + o on.
        width = int((np.searchsorted(edges, edges + self.reach) - np.arange(count + 1)).max())
        apart = np.zeros((width + 2, count + 1))
        for o in range(width):
            distances = np.minimum(edges[o:] - edges[: count + 1 - o], self.reach)
            apart[o, : count + 1 - o] = self.corners[distances, places[o:]]
        lower = apart[1:, :-1] - apart[:-1, :-1] - apart[:-1, 1:]
        lower[1:] += apart[:-2, 1:]
        lower[0] += apart[1, :-1] + np.add.reduceat(np.tile(self.row_sums, entries // k), starts)
        return BandedGram(np.asfortranarray(lower[:count]), self.damping * np.diff(edges))


class BandedGram:
    """PᵀNP, where the columns of P mark the segments, in LAPACK's storage of a lower band."""

    def __init__(self, lower: ndarray, damping: ndarray) -> None:
        self.lower, self.damping = lower, damping

    def times(self, levels: ndarray) -> ndarray:
        return dsbmv(len(self.lower) - 1, 1.0, self.lower, levels, lower=1)

    def solve(self, force: ndarray) -> ndarray:
        damping = self.damping
        while True:
            damped = self.lower.copy(order="F")
            damped[0] += damping
            try:
                factor = cholesky_banded(damped, overwrite_ab=True, lower=True, check_finite=False)
            except LinAlgError:
                damping = 100 * damping
            else:
                return cho_solve_banded((factor, True), force, check_finite=False)


def _reach_seen(normal: Normal, noise: ndarray, widest: int) -> int:
    """How far N spreads a comb of spikes. None is near the end, so that wrapping around counts as far."""
    k = len(noise)
    spikes = np.arange(0, k - 2 * widest, 2 * widest + 7)
    comb = np.zeros(k)
    comb[spikes] = 1
    response = np.abs(normal(comb))
    reached = np.flatnonzero(response > NEGLIGIBLE * response.max())
    nearest = spikes[np.searchsorted((spikes[1:] + spikes[:-1]) / 2, reached)]
    return int(np.abs(reached - nearest).max(initial=0))


def _diagonals(normal: Normal, k: int, reach: int) -> ndarray:
    """Columns that are more than twice the reach apart do not overlap, so one product gives them all."""
    diagonals, period = np.empty((reach + 1, k)), 2 * reach + 1
    for first in range(period):
        comb = np.zeros(k)
        comb[first::period] = 1
        response = np.concatenate([np.zeros(reach), normal(comb)])
        above = np.lib.stride_tricks.sliding_window_view(response, reach + 1)[first::period, ::-1]
        diagonals[:, first::period] = above.T
    return diagonals


def _times(diagonals: ndarray, u: ndarray) -> ndarray:
    product = diagonals[0] * u
    for d in range(1, len(diagonals)):
        product[d:] += diagonals[d, d:] * u[:-d]
        product[:-d] += diagonals[d, d:] * u[d:]
    return product
