"""Each signal's own step and momentum: the algebra of conjugate gradients, and exact searches along a line.

Every value that belongs to a signal is (n,).
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from proxlab.ops.linear import Operator
from proxlab.problems.tv import dot, per_sample

RIDGE = 1e-8
"""Each direction is given at least this share of the largest curvature, so that no step is infinite."""
TINY = 1e-60
"""Keeps 0/0 at 0 once a signal stands still. Its fourth power is still a float64."""


class Direction:
    """A move of v, with the move of Bv that follows."""

    def __init__(self, design: Operator, move: Tensor) -> None:
        self.move, self.response, self.ridge = move, design(move), RIDGE * design.squared_norm
        self.squared_length = dot(move, move)
        self.curvature = dot(self.response, self.response) + self.ridge * self.squared_length + TINY


def conjugate_move(step: Direction, last: Direction, tau: Tensor) -> Tensor:
    """The best move in the plane of a gradient step of size `tau` and the last move, if no kink is met."""
    along = dot(step.move, last.move)
    mixed = dot(step.response, last.response) + step.ridge * along
    # The ridge keeps two parallel directions apart.
    determinant = tau * ((1 + RIDGE) * step.curvature * last.curvature - mixed.square())
    of_step = (last.curvature * step.squared_length - mixed * along) / determinant
    of_last = (step.curvature * along - mixed * step.squared_length) / determinant
    return per_sample(of_step, step.move) * step.move + per_sample(of_last, last.move) * last.move


def minimum_with_kinks(slope: Tensor, curvature: Tensor, mu: Tensor, at: Tensor, along: Tensor) -> Tensor:
    """argmin over t of slope·t + ½·curvature·t² + mu·‖at + t·along‖₁, for `at` and `along` of (n, kinks)."""
    kinks, order = (-at / torch.where(along == 0, 1.0, along)).sort(1)
    passed = pad(along.abs().gather(1, order).cumsum(1), (1, 0))
    # Where the derivative would be zero if the function went on as it does between two kinks.
    roots = (mu[:, None] * (passed[:, -1:] - 2 * passed) - slope[:, None]) / curvature[:, None]
    return torch.minimum(roots, pad(kinks, (0, 1), value=torch.inf)).max(1).values


def minimum_in_box(slope: Tensor, curvature: Tensor, mu: Tensor, at: Tensor, along: Tensor) -> Tensor:
    """The same with |at + t·along| ≤ mu in the place of the norm."""
    speed, ahead = torch.where(along == 0, 1.0, along.abs()), at * along.sign()
    forwards, backwards = (
        torch.where(along == 0, torch.inf, (mu[:, None] - way * ahead) / speed).min(1).values
        for way in (1, -1)
    )
    return (-slope / curvature).clamp(-backwards, forwards)
