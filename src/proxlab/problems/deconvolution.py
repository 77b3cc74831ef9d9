"""The model of one voxel, x = Hu + drift + confounds + noise: for a user's scan, and for the benchmarks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import orth

from proxlab.errors import require
from proxlab.ops.linear import Convolution, Dense, toeplitz
from proxlab.problems.hrf import PAPER_SECONDS, double_gamma
from proxlab.problems.passband import UNFILTERED, Passband

DRIFT = 128.0
"""Seconds, as in SPM."""
FEWEST_FREE = 10
"""The degrees of freedom that the frames must have left beside the nuisance."""
TINY = np.finfo(float).tiny
ANCHOR = 0.25
"""The part of Hu that looks like drift or confounds costs ½·ANCHOR·lam times its squared norm.

The data cannot decide that part. Without a cost it takes whatever shape needs the fewest jumps, which turns
rapid events into a staircase. The cost scales with lam, so that it never outweighs the cost of the jumps.
"""
FILL_MEMORY = 15.0
"""Seconds. A gap is filled from the frames beside it, which count for less the further they are."""
CLEAR_TREND = 16.0
"""A trend is removed if that lowers the misfit by this many noise variances."""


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
    at_rest: bool = False
    """Whether activity is 0 before the scan, and so long before its end that every response is whole.
    Otherwise it has held its first value for ever, and goes on to the end."""
    passband: Passband = UNFILTERED
    """What a filter has left of the series. It bears on how they are judged, and is no part of H."""

    @classmethod
    def of_scan(cls, tr: float, n_frames: int) -> "Design":
        """That of `deconvolve` by default, on a scan with no confounds and no outliers."""
        design = cls(double_gamma(tr), tr, DRIFT, np.empty((n_frames, 0)), np.ones(n_frames, bool))
        design.require_enough_frames()
        return design

    @classmethod
    def of_paper(cls, tr: float, n_frames: int) -> "Design":
        """That of Cherkaoui, Sulam and Moreau (2020), who filter the drift out beforehand."""
        kernel = double_gamma(tr, PAPER_SECONDS)
        require(
            n_frames > len(kernel),
            f"{n_frames} frames of {tr:g} s do not outlast the HRF's {PAPER_SECONDS:g} s",
        )
        return cls(kernel, tr, None, np.empty((n_frames, 0)), np.ones(n_frames, bool), at_rest=True)

    @property
    def response(self) -> np.ndarray:
        """H, on the frames that count. It has no column for activity whose response comes after them."""
        n = len(self.fit)
        matrix = toeplitz(torch.from_numpy(self.kernel[:n]), n, n, 0).numpy()
        if self.at_rest:
            return np.ascontiguousarray(matrix[self.fit, : n - len(self.kernel) + 1])
        matrix[:, 0] += 1 - matrix.sum(1)
        return matrix[self.fit, : np.flatnonzero(matrix[self.fit].any(0))[-1] + 1]

    @cached_property
    def steps(self) -> np.ndarray:
        """(onsets, frames): the centred BOLD of activity that rises by 1 at an onset and stays there.

        It is 0 at the first onset, as activity has always had its first value, and at the last few, whose
        response has not half risen when the scan ends.
        """
        n = len(self.fit)
        rise = torch.from_numpy(np.pad(self.kernel, (0, n))[:n].cumsum())
        steps = self.centred(toeplitz(rise, n, n, 0).T.contiguous().numpy())
        steps[0] = steps[np.flatnonzero(self.fit)[-1] - int((rise > 0.5).int().argmax()) + 1 :] = 0
        return steps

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
        """Hu for each row of u, which has a value at every frame."""
        n = u.shape[-1]
        length = next_fast_len(n + len(self.kernel), real=True)
        transfer = rfft(self.kernel.astype(u.dtype), length)
        return u[..., :1] + irfft(rfft(u - u[..., :1], length) * transfer, length)[..., :n]

    def counted(self, x: np.ndarray) -> np.ndarray:
        """The rows of x on the frames that count."""
        return x if self.fit.all() else x.compress(self.fit, axis=1)

    def centred(self, x: np.ndarray) -> np.ndarray:
        return x - self.counted(x).mean(1, keepdims=True)

    def centred_around_gaps(self, x: np.ndarray) -> np.ndarray:
        """For rows that may hold NaNs. Those that lack more than `spare_frames` become 0."""
        gaps = np.isnan(x) & self.fit
        if not gaps.any():
            return self.centred(x)
        x = np.where(gaps.sum(1, keepdims=True) > self.spare_frames, 0, x)
        return x - x.mean(1, keepdims=True, where=self.fit & ~np.isnan(x))

    def filled(self, counted: np.ndarray) -> np.ndarray:
        """From the frames that count back to all. The others get what autoregressive noise would suggest.

        Zeros there would spread slow noise over the whole spectrum, in a pattern that all series share.
        """
        if self.fit.all():
            return counted
        known, gaps = np.flatnonzero(self.fit), np.flatnonzero(~self.fit)
        after = np.searchsorted(known, gaps)
        times = np.r_[-np.inf, known, np.inf] * self.tr / FILL_MEMORY
        now = gaps * self.tr / FILL_MEMORY
        left, right = np.exp(times[after] - now), np.exp(now - times[after + 1])
        padded, whole = np.pad(counted, ((0, 0), (1, 1))), np.empty((len(counted), len(self.fit)))
        between = left * (1 - right**2) * padded[:, after] + right * (1 - left**2) * padded[:, after + 1]
        whole[:, known], whole[:, gaps] = counted, between / (1 - (left * right) ** 2)
        return whole

    def clean(self, x: np.ndarray) -> np.ndarray:
        """The rows of x on the frames that count, with the nuisance projected out."""
        return projected_out(self.counted(x), self.basis)

    def operator(self, lam: float) -> np.ndarray:
        """A = (I − (1 − √(ANCHOR·lam))·QQᵀ)H."""
        response = self.response
        return response - self.basis @ ((1 - self._slow_weight(lam)) * self.basis.T @ response)

    def linear_operator(self, lam: float) -> Dense:
        """The same for solvers. Where it is a plain convolution, a network's weights can be kernels too."""
        matrix = torch.from_numpy(self.operator(lam))
        plain = self.at_rest and self.fit.all() and not self.basis.size
        return Convolution(matrix, torch.from_numpy(self.kernel)) if plain else Dense(matrix)

    def target(self, x: np.ndarray, lam: float, slow: np.ndarray | None = None) -> np.ndarray:
        """What Au is to match, for centred rows x. ANCHOR pulls to `slow`, on the frames that count."""
        cleaned = self.clean(x)
        if slow is not None and slow.any():
            cleaned += self._slow_weight(lam) * slow @ self.basis @ self.basis.T
        return cleaned

    def _slow_weight(self, lam: float) -> float:
        return min(ANCHOR * lam, 1) ** 0.5

    def with_trends(self) -> "Design":
        transients = self.passband.transients(len(self.fit), self.tr)
        return replace(self, confounds=np.c_[self.confounds, self.trends, transients])

    def detrended(self, whole: np.ndarray, known: np.ndarray | float = 0) -> np.ndarray:
        """Each centred row less its trend, if that is so steep that the cosines leave a clear part of it.

        Removing the trend of every series would also take real activity from both ends of the scan.
        `known`, on the frames that count, is a slow response that is no trend.
        """
        x = self.counted(whole) - known
        trends = self.centred(self.trends.T)
        slopes, left = x @ np.linalg.pinv(trends[:, self.fit]), self.clean(trends)
        misfit = np.vecdot(x, x) - np.square(x @ self.basis).sum(1)
        saved = np.vecdot(slopes, 2 * x @ left.T - slopes @ (left @ left.T))
        steep = saved * self.degrees_of_freedom > CLEAR_TREND * (misfit - saved)
        return whole - (steep[:, None] * slopes) @ trends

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
        return max(0, min(n // 2, n - self.lag - 2, self.degrees_of_freedom - self._needed_freedom))

    @property
    def has_enough_freedom(self) -> bool:
        return self.degrees_of_freedom >= self._needed_freedom

    @property
    def _needed_freedom(self) -> int:
        return max(FEWEST_FREE, int(self.fit.sum()) // 3)

    def require_enough_frames(self) -> None:
        n = int(self.fit.sum())
        omitted = f" ({len(self.fit) - n} more are missing or outliers)" * (n < len(self.fit))
        require(
            n > FEWEST_FREE, f"{n} usable frames are too few{omitted}; deconvolving needs {FEWEST_FREE + 1}"
        )
        require(
            np.flatnonzero(self.fit)[-1] > self.lag, f"{n} frames of {self.tr:g} s end before the HRF rises"
        )
        require(
            self.has_enough_freedom,
            f"{self.confounds.shape[1]} confounds and {self.drifts.shape[1]} drifts leave "
            f"{self.degrees_of_freedom} degrees of freedom in {n} frames{omitted}, "
            f"and {self._needed_freedom} are needed; choose fewer with confound_columns= or drift=",
        )


def projected_out(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The rows of x, less their part along the orthonormal columns of `basis`."""
    return x - x @ basis @ basis.T
