"""Recover images from noisy linear measurements. The problem owns its physics, so solvers need none.

Images are real: (n, h, w), or (n, c, h, w) with several channels. A complex image has its real and imaginary
parts as channels, and complex measurements have theirs on a last axis.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor

from proxlab.errors import is_number, require
from proxlab.ops.sampling import as_channels, from_channels
from proxlab.ops.ssim import ssim
from proxlab.problems.base import Problem

Rows = Tensor | slice

FAINTEST_NOISE = 1e-3
"""Of the measurements of an image of typical value 1. Noiseless data are treated as this noisy."""
START_DAMPING = 0.01
"""Of ‖A‖². The start undoes what A weakens by up to ten times, and leaves the rest out."""


class Step(Protocol):
    """The k-th step of an iteration, for the images `u` of the problem's samples `rows`."""

    period: int
    """After this many steps the same maps recur."""

    def __call__(self, u: Tensor, rows: Rows, k: int) -> Tensor: ...


class Metric(Protocol):
    def __call__(self, r: Tensor, rows: Rows) -> Tensor:
        """Kr, for residuals r of the problem's samples `rows`."""


@dataclass(frozen=True, eq=False)
class Imaging(Problem):
    """A subclass gives `image_shape` and `variance`. The rest needs only A and Aᵀ, and may be bettered."""

    anchoring: ClassVar[float] = 0.1
    """How firmly a learned iteration is held once it has done its work. Where much of an image is not
    measured, nothing else stops it from drifting, which slowly makes the image worse."""

    @property
    def image_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def variance(self, scale: Tensor) -> Tensor:
        """The noise's variance in x/scale. It broadcasts against x."""
        raise NotImplementedError

    @property
    def channels(self) -> int:
        return math.prod(self.image_shape[:-2])

    @property
    def lowest(self) -> float:
        """The bound on an image's values: 0 or −∞."""
        return 0.0

    def blank(self) -> Tensor:
        return self.x.new_zeros(len(self), *self.image_shape)

    def per_image(self, values: Tensor) -> Tensor:
        """One value a sample, shaped to broadcast against the images."""
        return values.reshape(-1, *[1] * len(self.image_shape))

    def per_measurement(self, values: Tensor) -> Tensor:
        """One value a sample, shaped to broadcast against x."""
        return values.reshape(-1, *[1] * (self.x.ndim - 1))

    def rough_inverse(self, r: Tensor) -> Tensor:
        """Images whose measurements are about r, by a quick method."""
        damping = r.new_full((len(r),), START_DAMPING * self.operator.squared_norm)
        return self.operator.damped_inverse(r, self.per_image(damping))

    def start(self) -> Tensor:
        """Where an iteration does best to start."""
        return self.rough_inverse(self.x)

    def scale(self, start: Tensor | None = None) -> Tensor:
        """Each image's typical value, (n,). Solvers work in this unit, so that scaling x scales the image.

        A caller that has the `start` already may save a solve by giving it.
        """
        return mean_of_mass(self.start() if start is None else start).flatten()

    def data_step(self, damping: Tensor) -> Step:
        """u − Aᵀ(AAᵀ + damping)⁻¹(Au − x), roughly: towards the data, as far as their noise warrants.

        `damping` is (n, settings, ...): multiples of `variance`, of which a step may use several.
        """
        return _DampedLeastSquares(self, damping.flatten(1).mean(1))

    def dual_metric(self, damping: Tensor) -> Metric:
        """A K with K⁻¹ ⪰ AAᵀ + damping/2, as a primal-dual method needs. The nearer, the faster."""
        largest = self.per_measurement(damping.flatten(1).amax(1))
        return lambda r, rows: self.operator.safely_whitened(r, largest[rows])

    def precision(self, variance: Tensor) -> Tensor:
        """How well each pixel is measured, (n, 1, h, w): about 1 for a usual scan, and never 0."""
        weighted = self.operator(self.blank() + 1) / variance
        sharpest = 1 / FAINTEST_NOISE
        return (as_channels(self.operator.adjoint(weighted)).abs().mean(1, True) / sharpest).clamp(min=1e-3)

    @property
    def density(self) -> float:
        """How many measurements there are for the image's size: about 1 for a usual scan."""
        return 1.0

    def require_like(self, trained_on: Self) -> None:
        """Refuse physics that a network has not met while it was trained on `trained_on`."""
        require(
            self.operator.equals(trained_on.operator) and self.image_shape == trained_on.image_shape,
            "the model was trained for another operator, or for images of another shape",
        )

    def held_out_folds(self) -> list[tuple[Self, Self]]:
        """Splits of the measurements into known and held-out ones, to choose a setting without a truth."""
        return []

    def expected_weight(self, variance: float) -> float | None:
        """TV's weight for this mean variance and a typical value of 1, where a rule for it is known."""
        return None

    def shown(self, u: Tensor) -> Tensor:
        """The real images that are scored and drawn."""
        return u

    def psnr(self, estimate: Tensor, truth: Tensor) -> Tensor:
        return psnr(self.shown(estimate), self.shown(truth))

    def quality(self, estimate: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """With several channels, SSIM is their mean."""
        first, second = (as_channels(self.shown(images)) for images in (estimate, truth))
        similarity = ssim(first.flatten(0, 1), second.flatten(0, 1)).unflatten(0, first.shape[:2]).mean(1)
        return {"psnr": psnr(first, second), "ssim": similarity}


@dataclass(frozen=True, eq=False)
class GaussianImaging(Imaging):
    """x = Au + noise·n for any operator, with n standard normal."""

    shape: tuple[int, ...]
    noise: float
    signed: bool = False
    """Whether values may be negative."""
    is_complex: bool = False

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def lowest(self) -> float:
        return -math.inf if self.signed or self.is_complex else 0.0

    def variance(self, scale: Tensor) -> Tensor:
        least = FAINTEST_NOISE**2 * self.operator.squared_norm
        return self.per_measurement(self.noise / scale.clamp(min=1e-12)).square() + least

    def for_user(self, u: Tensor) -> Tensor:
        return from_channels(u) if self.is_complex else u

    def shown(self, u: Tensor) -> Tensor:
        return from_channels(u).abs() if self.is_complex else u

    def with_data(self, x: Tensor, noise: float | None = None) -> Self:
        """`noise` is the standard deviation in x, if it is not that of the training data."""
        require(noise is None or (is_number(noise) and noise >= 0), f"noise={noise} must be 0 or more")
        return replace(self, x=x, noise=self.noise if noise is None else noise)


class _DampedLeastSquares:
    """u + v, where (AᵀA + damping)·v = Aᵀ(x − Au)."""

    period = 1

    def __init__(self, problem: Imaging, damping: Tensor) -> None:
        self.problem, self.damping = problem, problem.per_image(damping)

    def __call__(self, u: Tensor, rows: Rows, k: int = 0) -> Tensor:
        operator = self.problem.operator
        return u + operator.damped_inverse(self.problem.x[rows] - operator(u), self.damping[rows])


def held_out_residuals(folds: Sequence[tuple[Imaging, Imaging]], solve: Callable[[Any], Tensor]) -> Tensor:
    """What images of the known measurements predict for the held-out ones, less those.

    This judges a weight, a geometry or a constraint where there is no truth. It cannot judge what all
    measurements share, such as stripes, or what none sees, such as a missing wedge.
    """
    return torch.cat([held.operator(solve(known)) - held.x for known, held in folds], 1)


def mean_of_mass(images: Tensor) -> Tensor:
    """Σu²/Σ|u|, each image's mean value where it has mass. The empty space around it changes nothing."""
    values, axes = images.abs().double(), tuple(range(1, images.ndim))
    return (values.square().sum(axes, True) / values.sum(axes, True).clamp(min=1e-300)).to(images)


def psnr(estimate: Tensor, truth: Tensor) -> Tensor:
    """In dB for each image, for a data range of 1. Capped at 200 dB, so that a perfect image stays finite."""
    return -10 * (estimate.double() - truth.double()).square().flatten(1).mean(1).clamp(min=1e-20).log10()
