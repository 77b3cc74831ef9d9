"""TV minimisation under a bound on the misfit, by linearised ADMM."""

from collections.abc import Iterator

import torch
from torch import Tensor

from proxlab.ops.radon.noise import noise_variance
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import Solver
from proxlab.solvers.ct.projections import inverse
from proxlab.solvers.imaging.gradient import divergence, gradient


class TVMinimisation(Solver):
    """min ‖Du‖₁ subject to ‖Mu − x′‖ ≤ ε and 0 ≤ u ≤ 1, where M and x′ have rays at unit norm.

    ε is `weight` times the norm of the noise in x′, as estimated from each sinogram.
    """

    serves = (Tomography,)
    weight: float
    penalty: float

    def __init__(self, *, depth: int, weight: float | None = None, penalty: float | None = None) -> None:
        super().__init__(depth=depth)
        self.setting("weight", weight, start=0.9)
        self.setting("penalty", penalty, start=10.0)

    def iterates(self, problem: Tomography) -> Iterator[Tensor]:
        radon, u = problem.operator, problem.blank()
        rays = inverse(radon.sparsity[0]).to(u)
        # M is scaled to the norm √32, twice that of D, so that ‖[D; M]‖² ≤ 40.
        rays = (
            32 * rays / radon.weighted_squared_norm(lambda r: rays * r, u.new_ones(1, *u.shape[1:]))
        ).sqrt()
        # A ratio of sums, since rays that graze a corner would swamp a sum of ratios.
        noise = (
            noise_variance(problem.x).sum((1, 2), keepdim=True)
            * rays.count_nonzero()
            / inverse(rays**2).sum()
        )
        radius = self.weight * noise.sqrt()
        threshold = 1 / self.penalty
        slopes, misfit = gradient(u), torch.zeros_like(problem.x)  # the scaled multipliers
        for _ in range(self.depth):
            # By Moreau's identity the split variables drop out: each multiplier is what its prox removes.
            new_slopes = (slopes + gradient(u)).clamp(-threshold, threshold)
            new_misfit = misfit + rays * (radon(u) - problem.x)
            new_misfit *= (1 - radius / new_misfit.norm(dim=(1, 2), keepdim=True).clamp(min=1e-30)).clamp(
                min=0
            )
            pull = radon.adjoint(rays * (2 * new_misfit - misfit)) - divergence(2 * new_slopes - slopes)
            u, slopes, misfit = (u - pull / 40).clamp(0, 1), new_slopes, new_misfit
            yield u
