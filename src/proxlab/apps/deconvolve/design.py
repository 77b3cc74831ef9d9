"""The model of one voxel: x = Hu + drift + confounds + noise, for activity u on every frame."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import orth, toeplitz
from threadpoolctl import ThreadpoolController

from proxlab.errors import require
from proxlab.solvers.tv.solve import solve_tv

FEWEST_FREE = 10
"""The degrees of freedom that the frames must have left beside the nuisance."""
TOLERANCE = 1e-8
"""The relative gap to which each series is certified."""
TINY = np.finfo(float).tiny
ANCHOR = 0.25
"""The part of Hu that looks like drift or confounds costs ½·ANCHOR·lam times its squared norm.

The data cannot decide that part. Without a cost it takes whatever shape needs the fewest jumps, which turns
rapid events into a staircase. The cost scales with lam, so that it never outweighs the cost of the jumps.
"""
CLEAR_TREND = 16.0
"""A trend is removed if that lowers the misfit by this many noise variances."""

one_blas_thread = ThreadpoolController().wrap(limits=1, user_api="blas")
"""numpy's BLAS threads spin after each product, on the cores that the solver's threads need."""


class CertifiedActivity(NamedTuple):
    """One row or entry a series."""

    u: np.ndarray
    gap: np.ndarray
    """The certificate, as a share of the objective."""
    converged: np.ndarray


@dataclass(frozen=True)
class Design:
    kernel: np.ndarray
    """The HRF at the frames, with unit gain."""
    tr: float
    drift: float | None
    """Cosines slower than this many seconds are nuisance: fitted, but no part of the activity."""
    confounds: np.ndarray
    """(frames, regressors)"""
    fit: np.ndarray
    """True at the frames that count, and False at those that stay out of the fit."""
    anchor: float = ANCHOR

    @cached_property
    def response(self) -> np.ndarray:
        """H: causal convolution, of activity that has held its first value for ever."""
        column = np.pad(self.kernel, (0, len(self.fit)))[: len(self.fit)]
        matrix = toeplitz(column, np.zeros_like(column))
        matrix[:, 0] += 1 - np.cumsum(column)
        return matrix

    @cached_property
    def drifts(self) -> np.ndarray:
        n = len(self.fit)
        count = 0 if self.drift is None else min(int(2 * n * self.tr / self.drift), n - 1)
        return np.cos(np.pi / n * np.outer(np.arange(n) + 0.5, np.arange(1, count + 1)))

    @cached_property
    def trends(self) -> np.ndarray:
        """A line and, if the scan is long enough, a parabola. Unlike the cosines, they slope at its ends."""
        degree = 0 if self.drift is None else min(self.drifts.shape[1] + 1, 2)
        return np.linspace(-1, 1, len(self.fit))[:, None] ** np.arange(1, degree + 1)

    @cached_property
    def nuisance(self) -> np.ndarray:
        """Drifts and confounds on every frame, centred and scaled on the frames that count."""
        regressors = np.hstack([self.drifts, self.confounds])
        regressors = regressors[:, np.ptp(regressors[self.fit], axis=0) > 0]
        return (regressors - regressors[self.fit].mean(0)) / regressors[self.fit].std(0)

    @cached_property
    def basis(self) -> np.ndarray:
        """Q: an orthonormal basis of the nuisance. It holds no constant, so an offset in x only shifts u."""
        return orth(self.nuisance[self.fit], rcond=1e-7)

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.fit.sum()) - self.basis.shape[1] - 1

    def convolved(self, u: np.ndarray) -> np.ndarray:
        """Hu for each row of u."""
        n = u.shape[-1]
        length = next_fast_len(n + len(self.kernel), real=True)
        transfer = rfft(self.kernel.astype(u.dtype), length)
        return u[..., :1] + irfft(rfft(u - u[..., :1], length) * transfer, length)[..., :n]

    def centred(self, x: np.ndarray) -> np.ndarray:
        return x - x[:, self.fit].mean(1, keepdims=True)

    def clean(self, x: np.ndarray) -> np.ndarray:
        """The rows of x on the frames that count, with the nuisance projected out."""
        return projected_out(x if self.fit.all() else x.compress(self.fit, axis=1), self.basis)

    def operator(self, lam: float) -> np.ndarray:
        """A = (I − (1 − √(anchor·lam))·QQᵀ)H, less the last frames, whose response comes after the scan."""
        seen = self.response[self.fit]
        seen = seen[:, : np.flatnonzero(seen.any(0))[-1] + 1]
        return seen - self.basis @ ((1 - self._slow_weight(lam)) * self.basis.T @ seen)

    def solve(
        self, x: np.ndarray, lam: float, near: np.ndarray | None = None, slow: np.ndarray | None = None
    ) -> CertifiedActivity:
        """The activity of each centred row of x, at `lam` times its own λmax.

        near: a solution to start from. slow: what ANCHOR pulls QᵀHu towards; 0 by default.
        """
        a, x = self.operator(lam), self.clean(x)
        if slow is not None and slow.any():
            x += self._slow_weight(lam) * slow @ self.basis.T
        pull = product(x, a)
        # As A·1 = 1 and x is centred, λmax is the peak of the running sum of Aᵀx. The misfit below needs Aᵀx
        # too, so `lam_max` would cost a second product.
        mu = lam * np.abs(pull.cumsum(1)).max(1)
        k = a.shape[1]
        u, gap, converged = solve_tv(a, x, mu, TOLERANCE, None if near is None else near[:, :k])
        # At the optimum (x − Au)ᵀAu = mu‖Du‖₁, which gives the misfit without another product with A.
        penalty = mu * np.abs(np.diff(u)).sum(1)
        misfit = np.maximum(np.vecdot(x, x) - np.vecdot(pull, u) - penalty, 0)
        held = np.pad(u, ((0, 0), (0, len(self.fit) - k)), mode="edge")
        return CertifiedActivity(held, gap / (misfit / 2 + penalty + TINY), converged)

    def _slow_weight(self, lam: float) -> float:
        return min(self.anchor * lam, 1) ** 0.5

    def with_trends(self) -> "Design":
        return replace(self, confounds=np.c_[self.confounds, self.trends])

    def steep_trends(self, x: np.ndarray) -> np.ndarray:
        """The trend of each row, if it is so steep that the cosines leave a clear part of it; else zeros.

        x is on the frames that count, and the answer on all. Removing the trend of every series would also
        take real activity from both ends of the scan.
        """
        trends = self.centred(self.trends.T)
        slopes, left = x @ np.linalg.pinv(trends[:, self.fit]), self.clean(trends)
        misfit = np.vecdot(x, x) - np.square(x @ self.basis).sum(1)
        saved = np.vecdot(slopes, 2 * x @ left.T - slopes @ (left @ left.T))
        steep = saved * self.degrees_of_freedom > CLEAR_TREND * (misfit - saved)
        return (steep[:, None] * slopes) @ trends

    def without(self, frames: np.ndarray) -> "Design":
        return replace(self, fit=self.fit & ~frames)

    def within(self, frames: slice) -> "Design":
        return replace(self, confounds=self.confounds[frames], fit=self.fit[frames])

    def by_gaps(self, x: np.ndarray) -> Iterator[tuple["Design", np.ndarray]]:
        """Groups of the rows of x that are NaN at the same frames, each with a design that omits those."""
        gaps = np.isnan(x) & self.fit
        groups = defaultdict(list)
        for row in np.flatnonzero(gaps.any(1)):
            groups[gaps[row].tobytes()].append(row)
        if len(complete := np.flatnonzero(~gaps.any(1))):
            yield self, complete
        for rows in groups.values():
            yield self.without(gaps[rows[0]]), np.array(rows)

    @property
    def lag(self) -> int:
        """The frames that pass before a response has a tenth of its height."""
        return int(np.flatnonzero(np.cumsum(self.kernel) > 0.1)[0])

    @property
    def spare_frames(self) -> int:
        """How many more frames a series may lack: half, if that leaves enough to fit."""
        n = int(self.fit.sum())
        return max(0, min(n // 2, n - self.lag - 2, self.degrees_of_freedom - max(FEWEST_FREE, n // 3)))

    def require_enough_frames(self) -> None:
        n = int(self.fit.sum())
        omitted = f" ({len(self.fit) - n} more are missing or outliers)" * (n < len(self.fit))
        require(
            n > FEWEST_FREE, f"{n} usable frames are too few{omitted}; deconvolving needs {FEWEST_FREE + 1}"
        )
        require(
            np.flatnonzero(self.fit)[-1] > self.lag, f"{n} frames of {self.tr:g} s end before the HRF rises"
        )
        needed = max(FEWEST_FREE, n // 3)
        require(
            self.degrees_of_freedom >= needed,
            f"{self.confounds.shape[1]} confounds and {self.drifts.shape[1]} drifts leave "
            f"{self.degrees_of_freedom} degrees of freedom in {n} frames{omitted}, and {needed} are needed; "
            "choose fewer with confound_columns= or drift=",
        )


def projected_out(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The rows of x, less their part along the orthonormal columns of `basis`."""
    return x - x @ basis @ basis.T


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b on every thread. numpy's own products are held to one while the solver's threads run."""
    return (torch.from_numpy(a) @ torch.from_numpy(b)).numpy()
