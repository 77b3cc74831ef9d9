"""TV regression on images and volumes: P(u) = ½‖x − Au‖² + μ‖Du‖₁, with D the differences along each axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.blur import Blur
from proxlab.ops.cosines import from_cosines, to_cosines
from proxlab.ops.tv import prox_nd
from proxlab.problems.tv import Regression, dot, per_sample

PROX_ITERATIONS = 2000
"""A prox that stops here is only inexact: the certificate holds for any dual point."""
WEAK_GAINS = (1e-8, 1e-3, 1e-1)
"""The certificate tries each of these as the gain below which a frequency is not worth inverting."""
STRENGTHS = (1e-6, 1e4)
"""The range that `strength` is held to, so that mu = 0 and flat images need no care."""


@dataclass(frozen=True, eq=False)
class ImageRegression(Regression):
    """x is (n, h, w) or (n, d, h, w), and A is a blur."""

    operator: Blur
    prox_tolerance: float = 1e-6

    tolerance: ClassVar[float] = 1e-6

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.operator.gains.shape)

    @property
    def dims(self) -> int:
        return len(self.shape)

    def resized(self, shape: tuple[int, ...]) -> "Resized":
        """The same kind of problem, with no samples, for images of this shape."""
        require(
            len(shape) == self.dims and all(shape),
            f"the model takes samples with {self.dims} axes, not of shape {tuple(shape)}",
        )
        empty: dict[str, Any] = {
            "operator": self.operator.resized(shape),
            "x": self.x.new_zeros(0, *shape),
            "mu": self.mu[:0],
        }
        return Resized(**self.contents() | empty)

    def variation(self, u: Tensor) -> Tensor:
        return torch.stack([u.diff(dim=axis).abs().flatten(1).sum(1) for axis in range(1, u.ndim)]).sum(0)

    def roughness(self, x: Tensor) -> Tensor:
        """The mean difference of neighbours in x, which a solver may have at hand in less precision."""
        return self.variation(x) / (self.dims * self.operator.gains.numel())

    def strength(self, x: Tensor) -> Tensor:
        """mu in units of the roughness. Unlike lam, it says how hard an image is, whatever its size."""
        ratio = self.mu / self.roughness(x) / self.operator.squared_norm**0.5
        return ratio.nan_to_num(1.0).clamp(*STRENGTHS)

    @cached_property
    def spectrum(self) -> Tensor:
        """The cosine transform of x."""
        return to_cosines(self.x, self.dims)

    def objective(self, u: Tensor) -> Tensor:
        u = u.double()
        residual = self.spectrum - self.operator.gains * to_cosines(u, self.dims)
        return 0.5 * dot(residual, residual) + self.mu * self.variation(u)

    def prox(self, y: Tensor, weight: Tensor) -> Tensor:
        return prox_nd.prox_images(y, weight, self.prox_tolerance, PROX_ITERATIONS)[0]

    def least_squares(self) -> Tensor:
        return self.operator.pinv(self.x)

    def lam_max(self) -> Tensor:
        """‖D(DᵀD)†Aᵀr‖∞ for the residual r of the best constant: an upper bound, unlike in 1-D."""
        return _steepest(self._potential()) * ~self.flat

    def _potential(self) -> Tensor:
        """(DᵀD)†Aᵀr."""
        blur, left = self.operator, self.x - per_sample(self.level, self.x) * self.flat_response
        return blur.filtered(blur.adjoint(left), blur.inverse_laplacian)

    def gap(self, u: Tensor) -> Tensor:
        """At the dual point that the prox of a gradient step from u gives."""
        blur, tau = self.operator, 1 / self.operator.squared_norm
        y = _without_mean(u) + tau * blur.adjoint(self.x - blur(u))
        solved = prox_nd.solve(y.numpy(force=True), (tau * self.mu).numpy(force=True), 0.0, PROX_ITERATIONS)
        return self.gap_at(u, torch.from_numpy(solved.dual).to(u) / tau)

    def gap_at(self, u: Tensor, dual: Tensor) -> Tensor:
        """P(u) − (θᵀx − ½‖θ‖²), for a θ with Aᵀθ = Dᵀp and |p| ≤ mu. `dual` is Dᵀp for some such p.

        Near the optimum, the residual r nearly is such a θ. What is missing is added to r where A can be
        inverted, and to p elsewhere; then both shrink until |p| ≤ mu. All of them are spectra here.
        """
        blur, gains = self.operator, self.operator.gains
        fitted = gains * to_cosines(u, self.dims)
        r = self.spectrum - fitted
        fitted.flatten(1)[:, 0] = 0  # Aᵀθ sums to zero, so u's level adds nothing to θᵀAu but rounding error
        missing = to_cosines(dual, self.dims) - gains * r
        gaps = []
        for weak in WEAK_GAINS:
            strong = gains.abs() > weak * blur.squared_norm**0.5
            theta = r + missing * torch.where(strong, 1 / gains, 0)
            excess = _steepest(from_cosines(missing * (blur.inverse_laplacian * ~strong), self.dims))
            theta *= per_sample(torch.where(excess > 0, self.mu / (self.mu + excess), 1), theta)
            gaps.append(0.5 * dot(r - theta, r - theta) - dot(theta, fitted))
        return (torch.stack(gaps).amin(0) + self.mu * self.variation(u)).clamp_min(0)


@dataclass(frozen=True, eq=False)
class Resized(ImageRegression):
    """What a model solves. It has no fingerprint to keep, so it may find λmax by FFT, and round otherwise."""

    @cached_property
    def flat_response(self) -> Tensor:
        return self.operator.gains.flatten()[0].expand(1, *self.shape)

    def _potential(self) -> Tensor:
        return from_cosines(
            self.spectrum * (self.operator.gains * self.operator.inverse_laplacian), self.dims
        )


def _without_mean(u: Tensor) -> Tensor:
    return u - per_sample(u.flatten(1).mean(1), u)


def _steepest(potential: Tensor) -> Tensor:
    """‖D·potential‖∞."""
    slopes = [potential.diff(dim=axis).flatten(1) for axis in range(1, potential.ndim)]
    peaks = [slope.abs().amax(1) for slope in slopes if slope.shape[1]]
    return torch.stack([*peaks, potential.new_zeros(len(potential))]).amax(0)
