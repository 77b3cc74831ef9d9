"""ADMM for images and volumes, as a preconditioned primal-dual method that may take several dual steps."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from proxlab.errors import is_number, require, require_count
from proxlab.ops.blur import Blur
from proxlab.ops.cosines import from_cosines, to_cosines
from proxlab.ops.record import per_record
from proxlab.ops.tv.dual_steps import dual_steps
from proxlab.problems.tv import Regression, per_sample
from proxlab.problems.tv2d import ImageRegression
from proxlab.solvers.regression import RegressionSolver

# These were chosen on the training photographs of experiment=photographs, at lam 0.001 and 0.01.
STRENGTH_POWER = 0.75
PENALTY_A_DUAL_STEP = 0.4
"""The best β is about (1 + this × inner_depth) × strength to that power, which is `penalty`'s unit."""
REACH = 0.7
"""Each further dual step adds this to the root of the condition number of the problem that they solve."""
PLAIN_RELAXATION, NESTED_RELAXATION = 1.8, 1.6

MARGIN = 1.1
"""On the most by which the dual steps overshoot. With less than 1, over-relaxation diverges."""
HEADROOM = 0.1
"""The dual steps allow for eigenvalues this much above the largest, and so damp the finest detail."""
FAR_FROM_ZERO = 8
"""An offset of this many times its range would leave an image too few of float32's digits."""
LEAST_GAIN = 1e-12
"""Stands in for DᵀD's gain of 0 on constants."""


class Settings(NamedTuple):
    """Of some steps, each (steps, n). All are positive, and only `bound` can move the fixed point."""

    penalty: Tensor
    """β."""
    coupling: Tensor
    """q."""
    stiffness: Tensor
    """A factor on C."""
    primal_relaxation: Tensor
    dual_relaxation: Tensor
    lead: Tensor
    """The next primal step sees p + lead·Δ."""
    flattening: Tensor
    """The estimate is u − flattening·(q/β)·DᵀΔ, where 1 gives the prox."""
    bound: Tensor
    """On p: mu."""


class Step(NamedTuple):
    """One step's coefficients, in the working precision and shaped to multiply images."""

    metric: Tensor
    rule: Tensor
    bound: Tensor
    dual_relaxation: Tensor
    extra_lead: Tensor
    correction: Tensor


class State(NamedTuple):
    estimate: Tensor
    p: Tensor
    move: Tensor


class ImageADMM(RegressionSolver):
    """u ← u − (AᵀA + C)⁻¹(Aᵀ(Au − x) + Dᵀ(p + 2Δ)); then p ← p + Δ, and the next Δ is found.

    Δ maximises ⟨Δ, βDu⟩ − ½‖Δ‖² − ½q‖DᵀΔ‖² with |p + Δ| ≤ mu, roughly: by `inner_depth` projected steps. For
    one step q = 0 and C = βDᵀD, which is ADMM. More steps allow q > 0 and C = βDᵀD / (1 + qDᵀD), with which
    fine detail is no longer held back by the large β that wide regions need. Both moves are over-relaxed.
    """

    serves: ClassVar[tuple[type[Regression], ...]] = (ImageRegression,)
    any_size = True
    penalty: float

    def __init__(
        self,
        *,
        penalty: float | None = 1.0,
        relaxation: float | None = None,
        inner_depth: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        require_count("solver.inner_depth", inner_depth)
        if relaxation is None:
            relaxation = PLAIN_RELAXATION if inner_depth == 1 else NESTED_RELAXATION
        valid = is_number(relaxation) and 0 < relaxation < 2
        require(valid, f"solver.relaxation={relaxation} must lie between 0 and 2")
        self.setting("penalty", penalty, start=1.0)
        self.relaxation, self.inner_depth = relaxation, inner_depth

    def require_trained_for(self, problem: Any, trained_on: Any) -> None:
        super().require_trained_for(problem, trained_on.resized(problem.shape))

    def iterates(self, problem: Any) -> Iterator[Tensor]:
        low, high = problem.x.flatten(1).aminmax(dim=1)
        dtype = torch.float64 if (low.abs() > FAR_FROM_ZERO * (high - low)).any() else torch.float32
        return (state.estimate for state in islice(self.states(problem, dtype), self.depth))

    def states(self, problem: ImageRegression, dtype: torch.dtype) -> Iterator[State]:
        """From the best constant. Only changes are transformed, so rounding error shrinks with them."""
        spectra, dims = _spectra(problem.operator), problem.dims
        gains, squared_gains, _ = spectra[dtype]
        mean = per_sample(problem.x.flatten(1).mean(1), problem.x)
        x = (problem.x - mean).to(dtype)
        u = (mean / problem.operator.gains.flatten()[0]).nan_to_num(0, 0, 0).to(dtype)
        p = x.new_zeros(len(x), dims, *problem.shape)
        residual = ahead = gains * to_cosines(x, dims)  # the spectrum of Aᵀ(x − Au) − Dᵀp
        for step in self.schedule(problem, problem.strength(x), dtype):
            descent = ahead / step.metric
            change = from_cosines(descent, dims)
            u = u + change
            move, source = dual_steps(u, p, step.bound.flatten(), step.rule)
            yield State(
                torch.addcmul(u, step.correction, change if self.inner_depth == 1 else source), p, move
            )
            p, source = torch.addcmul(p, step.dual_relaxation[:, None], move), to_cosines(source, dims)
            residual = torch.addcmul(residual, squared_gains, descent, value=-1)
            residual.addcmul_(step.dual_relaxation, source, value=-1)
            ahead = torch.addcmul(residual, step.extra_lead, source, value=-1)

    def schedule(self, problem: ImageRegression, strength: Tensor, dtype: torch.dtype) -> Iterator[Step]:
        first, later = self.steps_for(problem, self.usual_settings(problem, strength, 2), dtype)
        return chain([first], repeat(later))

    def usual_settings(self, problem: ImageRegression, strength: Tensor, steps: int) -> Settings:
        """The first step, a damped inverse of the blur, is not relaxed."""
        one = strength.new_ones(steps, len(problem))
        unit = (1 + PENALTY_A_DUAL_STEP * self.inner_depth) * problem.operator.squared_norm
        condition = (1 + REACH * (self.inner_depth - 1)) ** 2
        return Settings(
            penalty=self.penalty * unit * strength**STRENGTH_POWER * one,
            coupling=(condition - 1) / (4 * problem.dims) * one,
            stiffness=one,
            primal_relaxation=torch.cat([one[:1], self.relaxation * one[1:]]),
            dual_relaxation=self.relaxation * one,
            lead=2 * one,
            flattening=one,
            bound=problem.mu * one,
        )

    def steps_for(
        self,
        problem: ImageRegression,
        settings: Settings,
        dtype: torch.dtype,
        inner_factors: Tensor | None = None,
        filters: Iterable[Tensor] | None = None,
    ) -> Iterator[Step]:
        """A network also gives each step factors for its dual steps, and a filter that multiplies C."""
        _, squared_gains, inverse_laplacian = _spectra(problem.operator)[dtype]
        rules, overshoot = _chebyshev(settings, self.inner_depth, problem.dims, inner_factors)
        softness = 1 / (settings.penalty * settings.stiffness * (1 + MARGIN * overshoot))
        if self.inner_depth == 1:  # ADMM's estimate is u before its relaxation
            correction = 1 / settings.primal_relaxation - 1
        else:
            correction = -settings.flattening * settings.coupling / settings.penalty
        for_metric = [softness, softness * settings.coupling, settings.primal_relaxation]
        others = [
            settings.bound,
            settings.dual_relaxation,
            settings.lead - settings.dual_relaxation,
            correction,
        ]
        table = torch.stack(for_metric + others, 1).to(dtype)[(..., *[None] * problem.dims)]
        for row, rule, gains in zip(
            table, rules.to(dtype), filters or repeat(table.new_ones(())), strict=False
        ):
            slope, floor, relaxation, *rest = row
            metric = torch.addcdiv(squared_gains, gains, torch.addcmul(floor, slope, inverse_laplacian))
            yield Step(metric / relaxation, rule, *rest)


def _chebyshev(settings: Settings, count: int, dims: int, factors: Tensor | None) -> tuple[Tensor, Tensor]:
    """The rule of Chebyshev's iteration on (1 + qDDᵀ)Δ = βDu, and its largest relative error.

    `factors` (steps, 1, count, 3) multiply each dual step's friction, its headroom and its β. No positive
    factors make a step unstable, which would swamp the gradient of a deep network with noise.
    """
    on_friction, on_headroom, on_penalty = (1, 1, 1) if factors is None else factors.unbind(-1)
    penalty, coupling = settings.penalty[..., None], settings.coupling[..., None]
    largest = 4 * dims * coupling  # of the eigenvalues of qDDᵀ
    rate = 1 - 2 / ((1 + largest * (1 + HEADROOM)).sqrt() + 1)
    k = torch.arange(count, device=rate.device)
    powers, squared = rate ** (2 * k), rate.square()
    friction = torch.where(k > 0, (1 - squared) * (1 - powers) / ((1 + squared) * (1 + powers)), 1)
    weight = 2 / (1 + friction * on_friction)
    size = 2 * weight / (2 + largest * (1 + HEADROOM * on_headroom))
    rule = torch.stack([weight - size, 1 - weight, size * penalty * on_penalty, size * coupling], -1)
    left = rate[..., 0] ** count
    return rule, 2 * left / (1 + left.square())


@per_record
def _spectra(blur: Blur) -> dict[torch.dtype, tuple[Tensor, ...]]:
    """In each precision, the gains of A, of AᵀA and of (DᵀD)⁻¹."""
    parts = blur.gains, blur.gains.square(), 1 / blur.laplacian.clamp_min(LEAST_GAIN)
    return {dtype: tuple(part.to(dtype) for part in parts) for dtype in (torch.float32, torch.float64)}
