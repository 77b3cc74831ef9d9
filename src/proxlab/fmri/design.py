"""The model of one voxel: x = Hu + drift + confounds + noise, for activity u on every frame."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import orth, toeplitz

from proxlab.errors import require
from proxlab.solvers.exact import solve_tv

FEWEST_FREE = 10
TOLERANCE = 1e-8
TINY = np.finfo(float).tiny
ANCHOR = 0.25
"""The part of Hu that looks like drift or confounds costs ½·ANCHOR·lam times its squared norm.

Left free, that part wanders wherever it saves a jump, and turns rapid events into a staircase.
In proportion to lam, the cost stays too weak to bend a long block that the data support.
"""


class Fit(NamedTuple):
    """One row or entry a series."""

    u: np.ndarray
    explained: np.ndarray
    """The share of the cleaned series' variance that the fit explains."""
    gap: np.ndarray
    """The certificate, as a share of the objective."""
    converged: np.ndarray


@dataclass(frozen=True)
class Design:
    kernel: np.ndarray
    """The HRF at the frames, with unit gain."""
    tr: float
    drift: float | None
    """Cosines slower than this many seconds are nuisance."""
    confounds: np.ndarray
    """(frames, regressors)"""
    fit: np.ndarray
    """Which frames count."""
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
    def nuisance(self) -> np.ndarray:
        """Drifts and confounds on every frame, centred and scaled on the frames that count."""
        regressors = np.hstack([self.drifts, self.confounds])
        regressors = regressors[:, np.ptp(regressors[self.fit], axis=0) > 0]
        return (regressors - regressors[self.fit].mean(0)) / regressors[self.fit].std(0)

    @cached_property
    def basis(self) -> np.ndarray:
        """Q: orthonormal, and orthogonal to a constant, so that an offset in x only shifts u."""
        return orth(self.nuisance[self.fit], rcond=1e-7)

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.fit.sum()) - self.basis.shape[1] - 1

    def clean(self, x: np.ndarray) -> np.ndarray:
        """The rows of x on the frames that count, with the nuisance projected out."""
        x = x if self.fit.all() else x.compress(self.fit, axis=1)
        return x - (x @ self.basis) @ self.basis.T

    def operator(self, lam: float) -> np.ndarray:
        """A = (I − (1 − √(anchor·lam))·QQᵀ)H, less the last frames, whose response comes after the scan."""
        seen = self.response[self.fit]
        seen = seen[:, : np.flatnonzero(seen.any(0))[-1] + 1]
        return seen - self.basis @ ((1 - min(self.anchor * lam, 1) ** 0.5) * self.basis.T @ seen)

    def solve(self, x: np.ndarray, lam: float, near: np.ndarray | None = None) -> Fit:
        """For each centred row of x, at `lam` of its own λmax."""
        a, x = self.operator(lam), self.clean(x)
        pull = (torch.from_numpy(x) @ torch.from_numpy(a)).numpy()  # on every thread, unlike numpy's here
        # As A·1 = 1 and x is centred, λmax is the peak of the running sum of Aᵀx.
        mu = lam * np.abs(pull.cumsum(1)).max(1)
        k = a.shape[1]
        u, gap, converged = solve_tv(a, x, mu, TOLERANCE, None if near is None else near[:, :k])
        # At the optimum (x − Au)ᵀAu = mu‖Du‖₁, which gives the misfit without another product with A.
        total, penalty = np.vecdot(x, x), mu * np.abs(np.diff(u)).sum(1)
        misfit = np.maximum(total - np.vecdot(pull, u) - penalty, 0)
        slow = u @ (a.T @ self.basis)
        explained = 1 - (misfit - np.vecdot(slow, slow)) / (total + TINY)
        held = np.pad(u, ((0, 0), (0, len(self.fit) - k)), mode="edge")
        return Fit(held, explained, gap / (misfit / 2 + penalty + TINY), converged)

    def without(self, frames: np.ndarray) -> "Design":
        return replace(self, fit=self.fit & ~frames)

    def within(self, frames: slice) -> "Design":
        return replace(self, confounds=self.confounds[frames], fit=self.fit[frames])

    def require_enough_frames(self) -> None:
        n = int(self.fit.sum())
        require(n > FEWEST_FREE, f"{n} usable frames are too few; deconvolving needs {FEWEST_FREE + 1}")
        lag = np.flatnonzero(np.cumsum(self.kernel) > 0.1)[0]
        require(np.flatnonzero(self.fit)[-1] > lag, f"{n} frames of {self.tr:g} s end before the HRF rises")
        needed = max(FEWEST_FREE, n // 3)
        require(
            self.degrees_of_freedom >= needed,
            f"{self.confounds.shape[1]} confounds and {self.drifts.shape[1]} drifts leave "
            f"{self.degrees_of_freedom} degrees of freedom in {n} frames, and {needed} are needed; "
            "choose fewer with confound_columns= or drift=",
        )
