"""The deep layers of the networks that unroll proximal gradient descent."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor

from proxlab.problems.tv import Regression, dot, per_sample
from proxlab.solvers.tv.adaptive import Adaptive, DeepLayer
from proxlab.solvers.tv.line_search import Direction, conjugate_move, minimum_with_kinks
from proxlab.solvers.tv.weights import GradientStep

SHRINK, REGROW = 0.25, 1.5
"""What a signal's trust in the learned steps is multiplied by when a layer would go uphill, and when not."""
FLATTEST = 1e4
"""A step follows a signal's curvature down to the largest over this."""
AT_REST = 1e-11
"""A signal stays once a step is this share of it. A search along rounding errors would wreck derivatives."""


class Searching(Adaptive):
    """Put this before a `ProximalGradient`. A deep layer takes one proximal gradient step, adds each signal's
    conjugate momentum, and moves to the exact minimum along that line. It never goes uphill.

    It learns the step's size, the power with which that follows the signal's last curvature (1 is the step of
    Barzilai and Borwein), and how far along the last move to take the gradient.
    """

    deep_starts = tuple(product(map(math.log, (2, 4, 8)), (0.0, 0.5, 1.0), (0.0, 0.5)))
    deep_share = 0.0  # the searches make the loss so rough that its gradient gains nothing

    def penalised(self, v: Tensor) -> Tensor:
        """The entries whose sizes the penalty adds up, (n, entries)."""
        return torch.cat([v.diff(dim=axis).flatten(1) for axis in range(1, v.ndim)], 1)

    def penalty(self, problem: Regression, v: Tensor) -> Tensor:
        return problem.mu * self.penalised(v).abs().sum(1)

    def line_minimum(self, problem: Regression, v: Tensor, line: Direction, slope: Tensor) -> Tensor:
        return minimum_with_kinks(
            slope, line.curvature, problem.mu, self.penalised(v), self.penalised(line.move)
        )

    def deep_prox(self: Any, problem: Regression, y: Tensor, multiple: Tensor, near: Tensor) -> Tensor:
        """The prox for a step of `multiple` (n,) times τ. An inexact one should start from `near`."""
        return self.prox(problem, y, GradientStep(torch.clone, multiple[None]))

    def descend(self, problem: Any, v: Tensor, steps: Iterable[GradientStep]) -> Iterator[Tensor]:
        for v in super().descend(problem, v, steps):  # type: ignore[misc]  # noqa: B020
            yield v
        if layers := self.deep_layers():
            yield from self.search_from(problem, v, layers)

    def search_from(self, problem: Regression, v: Tensor, layers: list[DeepLayer]) -> Iterator[Tensor]:
        B = self.operator_for(problem)

        def objective(v: Tensor) -> Tensor:
            residual = B(v) - problem.x
            return 0.5 * dot(residual, residual) + self.penalty(problem, v)

        least, moved = objective(v), torch.zeros_like(v)
        trust = flatness = torch.ones_like(problem.mu)
        for layer in layers:
            log_size, following, ahead = layer.numbers
            multiple = trust * (log_size + following * flatness.log()).exp()
            tau, start = self.tau * multiple, v + ahead * moved
            residual = B(start) - problem.x
            stepped = self.deep_prox(
                problem, start - per_sample(tau, v) * B.adjoint(residual), multiple, start
            )

            # The line starts at the prox's result, whose flat parts are the best guess of the optimum's.
            step, last = Direction(B, stepped - start), Direction(B, moved)
            line = Direction(B, conjugate_move(step, last, tau) - step.move)
            length = self.line_minimum(problem, stepped, line, dot(residual + step.response, line.response))
            found = stepped + per_sample(length, v) * line.move

            reached = objective(found)
            downhill = reached <= least + problem.rounding()
            taken = downhill & (step.squared_length > (AT_REST * multiple).square() * dot(v, v))
            found, least = torch.where(per_sample(taken, v), found, v), torch.where(taken, reached, least)
            v, moved = found, found - v
            trust = torch.where(downhill, (REGROW * trust).clamp(max=1), SHRINK * trust)
            flatness = (step.squared_length / (self.tau * step.curvature)).clamp(1, FLATTEST)
            yield v
