"""The model of one voxel: x = Hu + drift + confounds + noise, for activity u on every frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import orth, toeplitz

from proxlab.errors import require

FEWEST_FREE = 10


@dataclass(frozen=True)
class Design:
    response: np.ndarray
    """H, of shape (frames, frames)."""
    nuisance: np.ndarray
    """Drifts and confounds, of shape (frames, regressors)."""
    fit: np.ndarray
    """Which frames count."""

    @cached_property
    def basis(self) -> np.ndarray:
        """Orthonormal, and orthogonal to a constant, so that an offset in x only shifts u."""
        regressors = self.nuisance[self.fit]
        regressors = regressors[:, np.ptp(regressors, axis=0) > 0]
        centred = regressors - regressors.mean(0)
        return orth(centred / np.linalg.norm(centred, axis=0), rcond=1e-7)

    def clean(self, x: np.ndarray) -> np.ndarray:
        """The rows of x on the frames that count, with the nuisance projected out."""
        x = x[:, self.fit]
        return x - (x @ self.basis) @ self.basis.T

    @cached_property
    def operator(self) -> np.ndarray:
        """A: H cleaned like the data, less the last frames, whose response the scan does not reach."""
        observed = np.flatnonzero(self.response[self.fit].any(0))[-1] + 1
        return np.ascontiguousarray(self.clean(self.response.T[:observed]).T)

    def on_every_frame(self, u: np.ndarray) -> np.ndarray:
        """A solution for `operator`, held at its last value over the unobserved frames."""
        return np.pad(u, ((0, 0), (0, len(self.fit) - u.shape[1])), mode="edge")

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.fit.sum()) - self.basis.shape[1] - 1

    def without(self, frames: np.ndarray) -> "Design":
        return replace(self, fit=self.fit & ~frames)


def design_for(kernel: np.ndarray, drifts: np.ndarray, confounds: np.ndarray, fit: np.ndarray) -> Design:
    n_frames, n_fit = len(fit), int(fit.sum())
    require(
        n_fit > FEWEST_FREE,
        f"{n_fit} usable frames are too few to deconvolve; at least {FEWEST_FREE + 1} are needed",
    )
    design = Design(response_matrix(kernel, n_frames), np.hstack([drifts, confounds]), fit)
    needed = max(FEWEST_FREE, n_fit // 3)
    require(
        design.degrees_of_freedom >= needed,
        f"{confounds.shape[1]} confounds and {drifts.shape[1]} drifts leave {design.degrees_of_freedom} degrees of "
        f"freedom in {n_fit} frames, and {needed} are needed; choose fewer with confound_columns= or drift=",
    )
    return design


def response_matrix(kernel: np.ndarray, n_frames: int) -> np.ndarray:
    """Causal convolution with a unit-gain kernel, of activity that has held its first value for ever."""
    column = np.pad(kernel, (0, n_frames))[:n_frames]
    matrix = toeplitz(column, np.zeros(n_frames))
    matrix[:, 0] += 1 - np.cumsum(column)
    return matrix


def cosine_drifts(n_frames: int, tr: float, period: float | None) -> np.ndarray:
    """The cosines slower than `period` seconds, without the constant."""
    count = 0 if period is None else min(int(2 * n_frames * tr / period), n_frames - 1)
    return np.cos(np.pi / n_frames * np.outer(np.arange(n_frames) + 0.5, np.arange(1, count + 1)))
