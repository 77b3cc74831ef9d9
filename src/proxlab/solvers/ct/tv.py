"""Noise-weighted least squares with isotropic TV: the strongest baseline."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from proxlab.ops.radon_filters import filtered_back_projection, typical_value
from proxlab.ops.radon_noise import noise_variance
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import last
from proxlab.solvers.ct.block import Block
from proxlab.solvers.ct.fixed_point import Stopping
from proxlab.solvers.ct.gradient import divergence, gradient
from proxlab.solvers.ct.tuning import Tunable, minimise

THRESHOLD = 0.1
"""The primal step is such that the TV prox has this weight, in units of the image's typical value."""
INNER_STEPS = 6

USUAL_WEIGHT = 3.0
"""For an image of typical value 1; where the search starts."""
FOLDS = 6
SEARCH_WORK = 24_000_000
"""The search for a weight drops views until it has this many pairs of a pixel and a view."""


class TV(Stopping, Tunable):
    """min ½Σ(Au − x)²/σ² + weight·TV(u) over u ≥ 0, with each ray's σ² estimated from its sinogram.

    A weight that is neither given nor tuned on validation data is chosen for each sinogram by `weight_for`.
    """

    trained_options = ("weight",)
    weight: Tensor
    from_data: Tensor

    def __init__(self, *, depth: int, tol: float = 1e-4, weight: float | None = None) -> None:
        super().__init__(depth=depth, tol=tol)
        self.setting("weight", weight, start=7.0)
        self.register_buffer("from_data", torch.tensor(weight is None))

    def tune(self, problem: Tomography, truth: Tensor | None) -> dict[str, float]:
        if truth is not None and len(problem):
            self.from_data.fill_(False)
        return super().tune(problem, truth)

    def iterates(self, problem: Tomography) -> Iterator[Tensor]:
        weight = self.weight.to(problem.x)
        if self.from_data:
            weight = weight.new_tensor([weight_for(problem[i : i + 1]) for i in range(len(problem))])[
                :, None, None
            ]
        return self.weighted(problem, weight)

    def weighted(self, problem: Tomography, weight: Tensor) -> Iterator[Tensor]:
        """A primal-dual iteration whose dual step is the block projection's K.

        u′ = prox(u − Aᵀy) and y′ = y + K(A(2u′ − u) − x − σ²y/τ), where τ is the primal step.
        """
        radon = problem.operator
        scale = typical_value(radon, problem.x)
        x = problem.x / scale.clamp(min=1e-30)
        damping = noise_variance(x) * weight * scale / THRESHOLD
        # Convergence needs K⁻¹ ⪰ AAᵀ + damping/2. K's filters mix rays, so it takes the largest damping,
        # with room for their gain.
        largest = (0.4 + 0.3 * radon.views**0.25) * damping.amax((1, 2))
        block = Block(radon, x, largest.reshape(-1, 1, 1, 1), relaxation=1.0)
        u = filtered_back_projection(radon, x, cutoff=min(1.0, 2 * radon.views / radon.size)).clamp(min=0)
        y, slopes = torch.zeros_like(x), gradient(torch.zeros_like(u))
        rows, estimate = torch.arange(len(u), device=u.device), u
        self.converged = torch.zeros_like(rows, dtype=torch.bool)
        for k in range(self.depth):
            new = _prox(u - radon.adjoint(y), slopes)
            y += block.weigh(radon(2 * new - u) - x[rows] - damping[rows] * y, rows)
            estimate = estimate.index_copy(0, rows, new * scale[rows])
            self.converged[rows] = done = self.settled(new, u) & (k > 0)
            yield estimate
            if done.all():
                return
            rows, u, y, slopes = (
                (rows[~done], new[~done], y[~done], slopes[:, ~done])
                if done.any()
                else (rows, new, y, slopes)
            )


def _prox(v: Tensor, slopes: Tensor) -> Tensor:
    """A few dual steps on min ½‖u − v‖² + THRESHOLD·TV(u) over u ≥ 0. `slopes` carries over."""
    for _ in range(INNER_STEPS):
        slopes.add_(gradient(divergence(slopes).add_(v).clamp_(min=0)), alpha=0.18)
        lengths = (slopes[0] * slopes[0]).addcmul_(slopes[1], slopes[1])
        slopes.mul_(lengths.clamp_(min=THRESHOLD**2).rsqrt_().mul_(THRESHOLD))
    return divergence(slopes).add_(v).clamp_(min=0)


def weight_for(problem: Tomography) -> float:
    """The one weight with which these sinograms best predict views that were held out of them."""
    radon, x = problem.operator, problem.x
    typical = float(typical_value(radon, x).max())
    if typical == 0 or radon.views < FOLDS:
        return USUAL_WEIGHT / (typical or 1)
    work = len(x) * radon.size**2 * radon.views
    stride = min(math.ceil(work / SEARCH_WORK), max(radon.views // 30, 1))
    views = (radon.angles % math.pi).argsort(stable=True)[::stride]
    fold_of = torch.arange(len(views), device=views.device) % FOLDS

    def part(chosen: Tensor) -> Tomography:
        return Tomography(replace(radon, angles=radon.angles[chosen]), x[:, chosen])

    # A small problem has few rays to judge by, and time for more folds.
    folds = [
        (part(views[fold_of != f]), part(views[fold_of == f])) for f in (1, 4)[: 1 + (work < SEARCH_WORK)]
    ]
    precision = 1 / noise_variance(x).mean((1, 2), keepdim=True)
    solver = TV(depth=25, tol=5e-4, weight=1.0)

    def error(weight: float) -> float:
        total = 0.0
        for known, held in folds:
            u = last(solver.weighted(known, x.new_tensor(weight)))
            # Differences along the detector show the image's details, which line integrals all but hide.
            total += float(((held.operator(u) - held.x).diff().square() * precision).sum())
        return total

    return minimise(error, USUAL_WEIGHT / typical, 2.0, reach=6)
