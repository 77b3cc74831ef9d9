"""TV regression on images: P(u) = ½‖x − Au‖² + μ‖Du‖₁, with D the differences along rows and columns."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from proxlab.ops.blur import Blur, filtered, laplacian_gains
from proxlab.ops.tv import prox_nd
from proxlab.problems.tv import Regression, dot, per_sample

PROX_ITERATIONS = 2000
"""A prox that stops here is only inexact: the certificate holds for any dual point."""
WEAK_GAINS = (1e-8, 1e-3, 1e-1)
"""The certificate tries each of these as the gain below which a frequency is not worth inverting."""


@dataclass(frozen=True, eq=False)
class ImageRegression(Regression):
    """x is (n, h, w), and A is a blur."""

    operator: Blur
    prox_tolerance: float = 1e-6

    tolerance: ClassVar[float] = 1e-6

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.operator.gains.shape)

    def variation(self, u: Tensor) -> Tensor:
        return u.diff(dim=1).abs().sum((1, 2)) + u.diff(dim=2).abs().sum((1, 2))

    def prox(self, y: Tensor, weight: Tensor) -> Tensor:
        return prox_nd.prox_images(y, weight, self.prox_tolerance, PROX_ITERATIONS)[0]

    def strict(self) -> Self:
        """With a prox exact to rounding, whose error cannot stall a solver above `tolerance`."""
        return replace(self, prox_tolerance=0.0)

    def least_squares(self) -> Tensor:
        return self.operator.pinv(self.x)

    def lam_max(self) -> Tensor:
        """‖D(DᵀD)†Aᵀr‖∞ for the residual r of the best constant: an upper bound, unlike in 1-D."""
        left = self.x - per_sample(self.level, self.x) * self.flat_response
        return _peak_flow(self.operator.adjoint(left)) * ~self.flat

    def gap(self, u: Tensor) -> Tensor:
        """P(u) − (θᵀx − ½‖θ‖²), for a θ with Aᵀθ = Dᵀp and |p| ≤ mu.

        The prox of a gradient step from u gives a p for which the residual r nearly is such a θ. What is
        missing is added to r where A can be inverted, and to p elsewhere; then both shrink until |p| ≤ mu.
        """
        blur, tau = self.operator, 1 / self.operator.squared_norm
        # Aᵀθ sums to zero, so taking the level off u changes nothing but saves digits.
        r, centred = self.x - blur(u), u - u.mean((1, 2), keepdim=True)
        y, weight = (centred + tau * blur.adjoint(r)).numpy(force=True), (tau * self.mu).numpy(force=True)
        dual = torch.from_numpy(prox_nd.solve(y, weight, 0.0, PROX_ITERATIONS).dual).to(u)
        missing = dual / tau - blur.adjoint(r)
        gaps = []
        for weak in WEAK_GAINS:
            strong = blur.gains.abs() > weak * blur.squared_norm**0.5
            theta = r + filtered(missing, torch.where(strong, 1 / blur.gains, 0))
            excess = _peak_flow(filtered(missing, ~strong))
            theta *= per_sample(torch.where(excess > 0, self.mu / (self.mu + excess), 1), theta)
            gaps.append(0.5 * dot(r - theta, r - theta) - dot(theta, blur(centred)))
        return (torch.stack(gaps).amin(0) + self.mu * self.variation(u)).clamp_min(0)


def _peak_flow(sources: Tensor) -> Tensor:
    """‖p‖∞ for the least-squares solution of Dᵀp = sources."""
    laplacian = laplacian_gains(*sources.shape[1:]).to(sources.device)
    potential = filtered(sources, torch.where(laplacian > 0, 1 / laplacian, 0))
    flows = [potential.diff(dim=axis).flatten(1) for axis in (1, 2)]
    return torch.cat([*flows, sources.new_zeros(len(sources), 1)], 1).abs().amax(1)
