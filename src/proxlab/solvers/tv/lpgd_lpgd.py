"""PGD whose prox is a few ISTA steps, and the nested network that learns both levels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from proxlab.errors import require_choice, require_count
from proxlab.ops.linear import Dense, Operator
from proxlab.problems.tv import Regression, TVRegression
from proxlab.solvers.base import last
from proxlab.solvers.tv.ista import ISTA, to_synthesis
from proxlab.solvers.tv.pgd import ProximalGradient
from proxlab.solvers.tv.searching import Searching
from proxlab.solvers.tv.weight_kinds import layer_class
from proxlab.solvers.tv.weights import Free, GradientStep

INNER_REACH = 0.03
"""An inner layer acts `inner_depth` times, so its parameters move it by this over that depth."""
MAX_KEPT_ENTRIES = 13 * 10**6
"""Past this many inner iterates' entries, training recomputes them in the backward pass."""


class InnerISTA(ISTA):
    """ISTA on ½‖h − Lz‖² + mu‖z₂..ₖ‖₁ from z = L⁻¹h, in units of each signal's threshold.

    A threshold of 1 takes two plain operations, and this loop is nearly all of the nested network's time.
    """

    def setup(self, problem: Regression) -> None:
        (k,) = problem.shape
        super().setup(
            TVRegression(Dense(torch.eye(k).to(problem.x)), problem.x.new_zeros(0, k), problem.mu[:0])
        )
        self.penalised = nn.Buffer((torch.arange(k) > 0).to(problem.x), persistent=False)

    def prox(self, problem: Any, y: Tensor, step: GradientStep) -> Tensor:
        return torch.addcmul(y, nn.functional.hardtanh(y), self.penalised, value=-1)

    def first(self, u: Tensor) -> Tensor:
        return to_synthesis(u)

    def signal(self, z: Tensor) -> Tensor:
        return z.cumsum(1)

    def approximate_prox(self, h: Tensor, mu: Tensor, layer: Any, near: Tensor | None = None) -> Tensor:
        unit = (self.tau * layer.log_gains[0].exp() * torch.where(mu > 0, mu, 1.0))[:, None]
        self._design, scaled = self._design.to(h.device), h / unit
        z = self.first(scaled if near is None else near / unit)
        z = last(self.descend(None, z, repeat(layer(self._design, scaled), self.depth)))
        return torch.where(mu[:, None] > 0, unit * self.signal(z), h)


def _centred(L: Dense) -> Dense:
    """z ↦ Lz less its mean, on which z₁ has no effect."""
    return Dense(L.matrix - L.matrix.mean(0))


class CentredISTA(InnerISTA):
    """With the mean of u as z₁. The jumps then leave it alone, which allows far longer steps."""

    def design(self, problem: TVRegression) -> Operator:
        L = problem.operator.synthesis
        return Dense(torch.cat([L.matrix[:, :1], _centred(L).matrix[:, 1:]], 1))

    def first(self, u: Tensor) -> Tensor:
        return torch.cat([u.mean(1, keepdim=True), u.diff()], 1)

    def signal(self, z: Tensor) -> Tensor:
        return self._design(z)


@dataclass
class NestedStep(GradientStep):
    inner: nn.Module


class InexactPGD(ProximalGradient):
    """`pgd` with `inner_depth` ISTA steps in place of the exact prox."""

    serves: ClassVar[tuple[type[Regression], ...]] = (TVRegression,)

    def __init__(self, *, inner_depth: int = 50, **options: Any) -> None:
        super().__init__(**options)
        require_count("solver.inner_depth", inner_depth)
        self.inner = InnerISTA(depth=inner_depth)

    def setup(self, problem: Regression) -> None:
        self.inner.setup(problem)
        super().setup(problem)

    def prox(self, problem: TVRegression, y: Tensor, step: GradientStep) -> Tensor:
        layer = getattr(step, "inner", self.inner.layer)
        return self.nested(self.inner, y, self.weight(problem, step), layer)

    def nested(self, inner: InnerISTA, y: Tensor, *rest: Any) -> Tensor:
        if y.requires_grad and y.numel() * self.depth * inner.depth > MAX_KEPT_ENTRIES:
            return checkpoint(inner.approximate_prox, y, *rest, use_reentrant=False)
        return inner.approximate_prox(y, *rest)


class LPGDLPGD(Searching, InexactPGD):
    """LPGD with an inner LISTA for its prox, by plain autograd. The inner steps repeat one learned layer.

    `inner_weights`: `fixed` leaves it as ISTA; `shared` learns one in all, `per_layer` one an outer layer.
    A deep layer's inner steps are FISTA's from the estimate so far, which keeps the optimum fixed.
    """

    def __init__(self, *, inner_weights: str = "per_layer", **options: Any) -> None:
        super().__init__(**options)
        require_choice("solver.inner_weights", inner_weights, ("fixed", "shared", "per_layer"))
        self.inner_weights = inner_weights
        self.deep_inner = CentredISTA(depth=self.inner.depth, momentum=True)

    def setup(self, problem: Regression) -> None:
        if self.depth > self.plain_depth:
            self.deep_inner.setup(problem)
        super().setup(problem)

    def deep_prox(self, problem: Regression, y: Tensor, multiple: Tensor, near: Tensor) -> Tensor:
        return self.nested(self.deep_inner, y, self.tau * multiple * problem.mu, self.deep_inner.layer, near)

    def new_layer(self, index: int) -> nn.Module:
        layer = super().new_layer(index)
        if index < {"fixed": 0, "shared": 1, "per_layer": self.plain_depth}[self.inner_weights]:
            design = self.inner._design
            layer.inner = inner = layer_class("auto", design)(design, self.inner.tau, 1)
            if isinstance(inner, Free):
                inner.reach = INNER_REACH / self.inner.depth
        return layer

    @torch.no_grad()
    def fillers(self, stack: list[nn.Module]) -> list[nn.Module]:
        """The algorithm's inexact prox undoes a trained stack's work, and free weights can do better."""
        fillers = super().fillers(stack)
        quick: Any = self.new_layer(len(stack))
        if type(getattr(quick, "inner", None)) is Free:
            fillers.append(self._with_the_level_apart(quick))
            if type(quick) is Free and self.inner_weights == "per_layer":
                fillers.append(self._as_a_step_of_ista(self.new_layer(len(stack))))
        return fillers

    def _with_the_level_apart(self, layer: Any) -> nn.Module:
        """Solving for z₁ on its own lets the inner steps on the jumps be several times as long."""
        L: Any = self.inner._design
        centred = _centred(L)
        tau = 1 / (centred.squared_norm or 1.0)
        w = tau * centred.matrix
        w[:, 0] = 1 / len(w)
        layer.inner.couple(L, w)
        layer.inner.log_gains.fill_(math.log(tau / self.inner.tau))
        return layer

    def _as_a_step_of_ista(self, layer: Any) -> nn.Module:
        """On the whole problem, which always descends: the inner steps only add up to one threshold."""
        A: Any = self._design
        L: Any = self.inner._design
        tau = 1 / A.synthesis.squared_norm
        layer.couple(A, tau * A.synthesis.matrix.cumsum(1))
        layer.inner.couple(L, 0 * L.matrix)
        layer.inner.log_gains.fill_(math.log(tau / (self.tau * self.inner.tau * self.inner.depth)))
        return layer

    def steps(self, problem: Regression) -> Iterator[GradientStep]:
        inner = self.inner.layer
        for layer, step in zip(self.layers, super().steps(problem), strict=False):
            inner = getattr(layer, "inner", inner)
            yield NestedStep(step.descend, step.gains, inner)
