"""Noise-weighted least squares with isotropic TV: the strongest baseline."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from proxlab.ops.radon.block import Block
from proxlab.ops.radon.filters import streak_free_image, typical_value
from proxlab.ops.radon.noise import noise_variance
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import last
from proxlab.solvers.ct.held_out import FOLDS, HeldOut, views_of
from proxlab.solvers.imaging.gradient import divergence, gradient
from proxlab.solvers.imaging.stopping import Move, State, Stopping
from proxlab.solvers.imaging.tuning import Tunable, minimise

THRESHOLD = 0.1
"""The primal step is such that the TV prox has this weight, in units of the image's typical value."""
INNER_STEPS = 6
"""Dual steps for each TV prox. They start from the last prox's, so a few keep up."""
INNER_STEP = 0.18
"""Their step size, safely below the 2/‖∇‖² = ¼ at which they diverge."""

USUAL_WEIGHT = 3.0
"""For an image of typical value 1; where the search starts."""
SEARCH_WORK = 24_000_000
"""The search for a weight drops views until it has this many pairs of a pixel and a view."""
FEWEST_VIEWS = 30
"""But it keeps this many."""
PREFERENCE = 0.01
"""Of weights that predict equally well, the larger wins: doubling it may cost 0.7% in squared error.
On a very clean scan the small ones go on to fit the pixels' own error, after the search's few steps."""


class TV(Stopping, Tunable):
    """min ½Σ(Au − x)²/σ² + weight·TV(u) over u ≥ 0, with each ray's σ² estimated from its sinogram.

    `negative` drops the constraint. A weight that is neither given nor tuned on validation data is chosen
    for each sinogram by `weight_for`.
    """

    weight: Tensor
    from_data: Tensor

    def __init__(
        self, *, depth: int, tol: float = 1e-4, weight: float | None = None, negative: bool = False
    ) -> None:
        super().__init__(depth=depth, tol=tol)
        self.negative = negative
        self.setting("weight", weight, start=7.0)
        self.register_buffer("from_data", torch.tensor(weight is None))

    def tune(self, problem: Tomography, truth: Tensor | None) -> dict[str, float]:
        if truth is not None and len(problem):
            self.from_data.fill_(False)
        return super().tune(problem, truth)

    def iterates(self, problem: Tomography) -> Iterator[Tensor]:
        weight = self.weight.to(problem.x)
        if self.from_data:
            each = [weight_for(problem[i : i + 1], self.negative) for i in range(len(problem))]
            weight = weight.new_tensor(each)[:, None, None]
        return self.weighted(problem, weight)

    def weighted(
        self, problem: Tomography, weight: Tensor, variance: Tensor | None = None
    ) -> Iterator[Tensor]:
        """A primal-dual iteration whose dual step is the block projection's K.

        u′ = prox(u − Aᵀy) and y′ = y + K(A(2u′ − u) − x − σ²y/τ), where τ is the primal step.
        `variance` is each ray's σ², for data whose roughness no longer shows it.
        """
        radon = problem.operator
        scale = typical_value(radon, problem.x)
        x = problem.x / scale.clamp(min=1e-30)
        variance = noise_variance(x) if variance is None else variance / scale.clamp(min=1e-15) ** 2
        damping = variance * weight * scale / THRESHOLD
        # Convergence needs K⁻¹ ⪰ AAᵀ + damping/2. K's filters mix rays, so it takes the largest damping.
        # Their gain grows with the views; this empirical factor leaves room for it.
        largest = (0.4 + 0.3 * radon.views**0.25) * damping.amax((1, 2))
        block = Block(radon, x, largest.reshape(-1, 1, 1, 1), relaxation=1.0)
        lowest = -math.inf if self.negative else 0.0
        start = streak_free_image(radon, x).clamp(min=lowest)

        def advance(state: State, rows: Tensor, k: int) -> Move:
            u, y, slopes = state
            new = _prox(u - radon.adjoint(y), slopes.transpose(0, 1), lowest)
            y += block.weigh(radon(2 * new - u) - x[rows] - damping[rows] * y, rows)
            return Move(new, u if k else None, (new, y, slopes))

        slopes = gradient(torch.zeros_like(start)).transpose(0, 1)
        return (u * scale for u in self.until_settled(advance, (start, torch.zeros_like(x), slopes)))


def _prox(v: Tensor, slopes: Tensor, lowest: float) -> Tensor:
    """A few dual steps on min ½‖u − v‖² + THRESHOLD·TV(u) over u ≥ lowest. `slopes` carries over."""
    for _ in range(INNER_STEPS):
        slopes.add_(gradient(divergence(slopes).add_(v).clamp_(min=lowest)), alpha=INNER_STEP)
        lengths = (slopes[0] * slopes[0]).addcmul_(slopes[1], slopes[1])
        slopes.mul_(lengths.clamp_(min=THRESHOLD**2).rsqrt_().mul_(THRESHOLD))
    return divergence(slopes).add_(v).clamp_(min=lowest)


def weight_for(problem: Tomography, negative: bool = False) -> float:
    """The one weight with which these sinograms best predict views that were held out of them."""
    radon, x = problem.operator, problem.x
    typical = float(typical_value(radon, x).max())
    if typical == 0 or radon.views < FOLDS:
        return USUAL_WEIGHT / (typical or 1)
    work = len(x) * radon.size**2 * radon.views
    stride = min(math.ceil(work / SEARCH_WORK), max(radon.views // FEWEST_VIEWS, 1))
    views = (radon.angles % math.pi).argsort(stable=True)[::stride]
    # A small problem has few rays to judge by, and time for a second fold.
    held_out = HeldOut(views_of(problem, views), folds=2 if work < SEARCH_WORK else 1)
    precision = 1 / noise_variance(x).mean((1, 2), keepdim=True)
    solver = TV(depth=25, tol=5e-4, weight=1.0, negative=negative)

    def error(weight: float) -> float:
        residuals = held_out.residuals(lambda known: last(solver.weighted(known, x.new_tensor(weight))))
        # Differences along the detector show the image's details, which line integrals all but hide.
        broad, fine = (float((r.square() * precision).sum()) for r in (residuals, residuals.diff()))
        return math.log(broad * fine + 1e-300) / 2 - PREFERENCE * math.log(weight)

    return minimise(error, USUAL_WEIGHT / typical, 2.0, reach=6)
