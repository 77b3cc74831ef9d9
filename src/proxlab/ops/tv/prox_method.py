"""What the iterative methods for prox-TV over several axes share: their result, and their certificate."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy import ndarray

ROUNDING = 16 * np.finfo(float).eps
HIGH_JUMP = 4
"""In units of mu, for each axis. A pixel moves by half of that at most, so no higher jump closes."""
LARGEST_MU = 1e100
"""In units of an image's range. Any larger mu gives the same, and this one still has a square."""


class Solved(NamedTuple):
    u: ndarray
    dual: ndarray
    """Of anisotropic TV only: Dᵀp for some p with |p| ≤ mu·weights; y − u in the limit."""
    joins: ndarray
    """The flat regions of u, as in `prox_regions`."""
    converged: ndarray


class Measures(NamedTuple):
    """Of an estimate and a dual point, for each image."""

    gap: ndarray
    dual_value: ndarray
    misfit: ndarray
    """½‖y − u‖²."""
    cut_variation: ndarray
    """The penalty, with each jump cut down to HIGH_JUMP."""
    floor: ndarray
    """A gap that rounding alone can cause."""

    def within(self, tol: float) -> ndarray:
        """Whether the gap is at most `tol` of the dual value, which is below the minimum.

        The jumps around one hot pixel can make up nearly all of that value, and would excuse errors
        everywhere else. So where cutting high jumps down would halve it, the misfit alone stands in for it.
        """
        inflated = self.dual_value > 2 * (self.misfit + self.cut_variation)
        return self.gap <= np.fmax(tol * np.where(inflated, self.misfit, self.dual_value), 0) + self.floor


class Method(Protocol):
    """Works on the `active` images of a stack, and writes into a `Solved` whose u starts as zeros."""

    check_every: int
    """The fewest iterations between two certificates."""
    averages_from: int
    """The first iteration at which it is worth trying the iterate averaged over its flat regions."""

    def step(self, active: ndarray, checking: bool) -> None: ...

    def measure(self, active: ndarray, averaged: bool) -> Measures: ...

    def finish(self, averaged: ndarray) -> None:
        """Write the result: for each image the average that was last measured, or the iterate."""
