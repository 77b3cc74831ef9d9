"""How well an image explains its sinogram, beside the noise."""

from typing import NamedTuple

from torch import Tensor

from proxlab.ct.geometry import coarse
from proxlab.ops.radon_filters import typical_value
from proxlab.ops.radon_noise import noise_variance
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import last
from proxlab.solvers.ct.tv import TV, USUAL_WEIGHT


class Fit(NamedTuple):
    """Root mean squares over each sinogram."""

    misfit: Tensor
    noise: Tensor


def fit_of(problem: Tomography, u: Tensor) -> Fit:
    residual = problem.operator(u) - problem.x
    return Fit(residual.square().mean((1, 2)).sqrt(), noise_variance(problem.x).mean((1, 2)).sqrt())


def rough_misfit(problem: Tomography) -> Fit:
    """Of a quick, coarse TV image: whether any image at all can explain the sinogram in this geometry."""
    small = coarse(problem, size=128, views=64)
    weight = USUAL_WEIGHT / typical_value(small.operator, small.x).clamp(min=1e-30)
    return fit_of(small, last(TV(depth=30, weight=1.0).weighted(small, weight)))
