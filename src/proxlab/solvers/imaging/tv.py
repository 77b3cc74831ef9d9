"""Noise-weighted least squares with isotropic TV: the strongest baseline."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from proxlab.problems.imaging import Imaging, held_out_residuals
from proxlab.solvers.base import last
from proxlab.solvers.imaging.gradient import divergence, gradient
from proxlab.solvers.imaging.stopping import Move, State, Stopping
from proxlab.solvers.tuning import minimise

THRESHOLD = 0.1
"""The primal step is such that the TV prox has this weight, in units of the image's typical value."""
INNER_STEPS = 6
"""Dual steps for each TV prox. They start from the last prox's, so a few keep up."""
INNER_STEP = 0.18
"""Their step size, safely below the 2/‖∇‖² = ¼ at which they diverge."""
COMPILED_PIXELS = 160**2
"""From here on, the compiled inner steps soon make up for the time that numba takes to load."""

USUAL_WEIGHT = 3.0
"""For an image of typical value 1; where the search on held-out measurements starts."""
FIRST_TUNED_WEIGHT = 7.0
"""Where tuning on validation data starts. Their images lie within [0, 1], so their typical value is less."""
SEARCH_DEPTH, SEARCH_TOL = 25, 5e-4
"""The search only ranks weights, so it solves roughly."""
SEARCH_FACTOR, SEARCH_REACH = 2.0, 6
"""It doubles or halves the weight, this many times at most."""
PREFERENCE = 0.01
"""Of weights that predict equally well, the larger wins: doubling it may cost 0.7% in squared error.
On a very clean scan the small ones go on to fit the pixels' own error, after the search's few steps."""
HELD_OUT_BIAS = 1.4
"""On simulated CT scans, the best image had a weight this many times the one that predicted best."""
TRUST = 2 / 3
"""A weight goes this share of the way from the expected one to that which held-out views suggest. In strong
noise, one that blurs thin cracks away predicts them about as well."""
DENSE = 2
"""From this `density` on, held-out views may not lower a weight. On clean scans that cost up to 4 dB."""


class TV(Stopping):
    """min ½Σ(Au − x)²/σ² + weight·TV(u) within the problem's bound. Channels share their edges.

    `negative` drops the constraint. A weight that is neither given nor tuned on validation data is chosen
    for each sample by `weight_for`.
    """

    weight: float
    from_data: Tensor

    def __init__(
        self, *, depth: int, tol: float = 1e-4, weight: float | None = None, negative: bool = False
    ) -> None:
        super().__init__(depth=depth, tol=tol)
        self.negative = negative
        self.setting("weight", weight, start=FIRST_TUNED_WEIGHT)
        self.register_buffer("from_data", torch.tensor(weight is None))

    def tune(self, problem: Imaging, truth: Tensor | None) -> dict[str, float]:
        if truth is not None and len(problem):
            self.from_data.fill_(False)
        return super().tune(problem, truth)

    def iterates(self, problem: Imaging) -> Iterator[Tensor]:
        weight = problem.x.new_tensor(self.weight)
        if self.from_data:
            each = [weight_for(problem[i : i + 1], self.negative) for i in range(len(problem))]
            weight = weight.new_tensor(each)
        return self.weighted(problem, weight)

    def weighted(self, problem: Imaging, weight: Tensor, variance: Tensor | None = None) -> Iterator[Tensor]:
        """A primal-dual iteration whose dual step is the problem's K.

        u′ = prox(u − Aᵀy) and y′ = y + K(A(2u′ − u) − x − σ²y/τ), where τ is the primal step.
        `weight` is one number, or one a sample. `variance` is σ² in x,
        for data whose roughness no longer shows it.
        """
        operator, start = problem.operator, problem.start()
        typical = problem.scale(start)
        scale = typical.clamp(min=1e-30)
        x = problem.x / problem.per_measurement(scale)
        if variance is None:
            variance = problem.variance(scale)
        else:
            variance = variance / problem.per_measurement(scale).clamp(min=1e-15) ** 2
        damping = variance * problem.per_measurement(weight * typical) / THRESHOLD
        weigh = problem.dual_metric(damping)
        lowest = -math.inf if self.negative else problem.lowest
        start = (start / problem.per_image(scale)).clamp(min=lowest)

        def advance(state: State, rows: Tensor, k: int) -> Move:
            u, y, slopes, x, damping = state
            new = _prox(u - operator.adjoint(y), slopes.transpose(0, 1), lowest)
            y += weigh((operator(2 * new - u) - x).sub_(damping * y), rows)
            return Move(new, u if k else None, (new, y, slopes, x, damping))

        slopes = gradient(torch.zeros_like(start)).transpose(0, 1)
        iterates = self.until_settled(advance, (start, torch.zeros_like(x), slopes, x, damping))
        return (u * problem.per_image(typical) for u in iterates)


def _prox(v: Tensor, slopes: Tensor, lowest: float) -> Tensor:
    """A few dual steps on min ½‖u − v‖² + THRESHOLD·TV(u) over u ≥ lowest. `slopes` carries over."""
    if v.is_cpu and v.ndim == 3 and math.prod(v.shape[1:]) >= COMPILED_PIXELS and not v.requires_grad:
        from proxlab.solvers.imaging.tv_kernel import compiled_prox

        return compiled_prox(v, slopes, INNER_STEPS, (INNER_STEP, THRESHOLD, lowest))
    for _ in range(INNER_STEPS):
        slopes.add_(gradient(divergence(slopes).add_(v).clamp_(min=lowest)), alpha=INNER_STEP)
        lengths = (slopes[0] * slopes[0]).addcmul_(slopes[1], slopes[1])
        if v.ndim == 4:
            lengths = lengths.sum(1, keepdim=True)
        slopes.mul_(lengths.clamp_(min=THRESHOLD**2).rsqrt_().mul_(THRESHOLD))
    return divergence(slopes).add_(v).clamp_(min=lowest)


def weight_for(problem: Imaging, negative: bool = False) -> float:
    """The one weight with which these samples best predict measurements that were held out of them.

    Where the problem expects a weight, they may raise it freely: noise that is correlated seems weaker than
    it is. They may hardly lower it, since what they gain by that is mostly to fit the pixels' own error.
    """
    typical = float(problem.scale().max())
    folds = problem.held_out_folds() if typical else []
    if not folds:
        return USUAL_WEIGHT / (typical or 1)
    variances = problem.variance(problem.x.new_ones(1)).flatten(1).mean(1)
    precision = 1 / problem.per_measurement(variances)
    solver = TV(depth=SEARCH_DEPTH, tol=SEARCH_TOL, weight=1.0, negative=negative)

    def error(weight: float) -> float:
        residuals = held_out_residuals(
            folds, lambda known: last(solver.weighted(known, known.x.new_tensor(weight)))
        )
        # Differences along the detector show the image's details, which line integrals all but hide.
        broad, fine = (float((r.square() * precision).sum()) for r in (residuals, residuals.diff()))
        return math.log(broad * fine + 1e-300) / 2

    def best(cost: Callable[[float], float], start: float) -> float:
        return minimise(cost, start, SEARCH_FACTOR, SEARCH_REACH)

    variance = float(variances.double().mean()) / typical**2
    for_all, for_known = problem.expected_weight(variance), folds[0][0].expected_weight(variance)
    if for_all is None or for_known is None:
        return best(lambda weight: error(weight) - PREFERENCE * math.log(weight), USUAL_WEIGHT / typical)
    least = 1 if problem.density >= DENSE else 1 / SEARCH_FACTOR
    tried = for_known / typical / HELD_OUT_BIAS
    factor = best(lambda factor: error(factor * tried) if factor >= least else math.inf, 1)
    return factor**TRUST * for_all / typical
