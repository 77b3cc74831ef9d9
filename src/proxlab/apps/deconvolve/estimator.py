"""From centred series to activity: find the long blocks, solve, and shrink what may be noise."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from proxlab.apps.deconvolve.blocks import Blocks
from proxlab.apps.deconvolve.design import Design
from proxlab.apps.deconvolve.evidence import Context, log_odds
from proxlab.errors import DivergedError
from proxlab.ops.arrays import in_parts

LEAST_GAIN = 0.1
"""What is kept of a series that looks like noise. A response too weak to show in one voxel keeps its shape,
so it still shows in the mean of a region."""
CHUNK = 2**20
"""How many values are solved at a time."""
IN_CACHE, FEWEST_ROWS = 2**17, 64
"""A thread assesses this many values at a time, so that they stay in cache, but at least this many series."""


class Estimate(NamedTuple):
    """One row or entry a series."""

    u: np.ndarray
    gain: np.ndarray
    """The share of the solution that is kept, from LEAST_GAIN for noise to 1 for clear activity."""
    gap: np.ndarray


@dataclass(frozen=True)
class Estimator:
    design: Design
    lam: float
    context: Context | None = None
    """Without it, no series is shrunk, and none depends on another."""

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.design.with_trends())

    @cached_property
    def shared_blocks(self) -> np.ndarray | None:
        if self.context is None:
            return None
        long = self.blocks.long(self.design.centred(self.context.responses))
        return long[long.any(1)]

    def __call__(self, x: np.ndarray) -> Estimate:
        """For each centred row of x. Its NaNs stay out of the fit."""
        whole = Estimate(np.empty_like(x), np.empty(len(x)), np.empty(len(x)))
        for design, rows in self.design.by_gaps(x):
            estimator = self if design is self.design else replace(self, design=design)
            for values, part in zip(whole, estimator._complete(x[rows]), strict=True):
                values[rows] = part
        return whole

    def _complete(self, x: np.ndarray) -> Estimate:
        """Overwrites x."""
        parts = [x[rows] for rows in in_parts(len(x), max(IN_CACHE // x.shape[1], FEWEST_ROWS))]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            slow, gain = map(np.concatenate, zip(*pool.map(self._assess, parts), strict=True))
        fit = self.design.solve(x, self.lam, slow=slow)
        if not fit.converged.all():
            raise DivergedError(f"{(~fit.converged).sum()} series could not be certified; try a larger lam=")
        # This is the exact solution with a ridge penalty of ½(1/gain − 1)‖Au‖², and its gap is no larger.
        return Estimate(gain[:, None] * fit.u, gain, fit.gap)

    def _assess(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes steep trends out of x. Gives the slow part of each row's long blocks, and its gain."""
        design, long, gain = self.design, self.blocks.long(x, self.shared_blocks), np.ones(len(x))
        x -= design.steep_trends(x[:, design.fit] - long)
        if self.context is not None:
            doubtful = ~long.any(1)
            odds = log_odds(self.blocks, x[doubtful], self.context)
            gain[doubtful] = LEAST_GAIN + (1 - LEAST_GAIN) * expit(odds)
        return long @ design.basis, gain


def chunks(n_series: int, n_frames: int) -> list[slice]:
    """Each has at least as many series as frames, to pay for the Gram matrix that each solution builds."""
    return in_parts(n_series, max(CHUNK // n_frames, n_frames))
