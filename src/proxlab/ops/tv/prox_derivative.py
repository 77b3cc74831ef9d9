"""The derivative of prox-TV, along one axis or several. It is written in torch, so it has derivatives too.

Near a point where the flat regions of u stay the same, u is constant on each, and there it solves
u − y + mu·Dᵀ(w·p) = 0. p is the direction of w·Du: its sign for anisotropic TV, and for isotropic TV the unit
vector at each pixel. So du is constant on each region too, and solves

    (I + DᵀCD) du = dy − Dᵀ(the change of mu·w·p at a fixed u),

summed over each region. The curvature C is 0 for anisotropic TV, where that is just an average.

Images have shape (n, ...), and what lives on edges has shape (n, axes, ...): each pixel holds its edge to the
next along each axis. The last along an axis has none, and so a weight of 0.
"""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from proxlab.errors import DivergedError
from proxlab.ops.conjugate_gradients import conjugate_gradients
from proxlab.ops.linear import differences, differences_adjoint
from proxlab.ops.torch_operator import TorchOperator

MAX_STEPS = 50_000
LOOSEST, TIGHTEST = 1e-4, 1e-12
"""The derivative of isotropic TV is solved for to a tenth of √tol, about the error of u, within these."""


class Derivative:
    def __init__(self, levels: Tensor, mu: Tensor, weights: Sequence[Tensor], regions: Tensor) -> None:
        """`levels` is u, exactly constant on each region. `regions` (n, pixels) numbers those."""
        self.dtype, self.weights, self.regions = levels.dtype, weights, regions
        self.levels = levels.double()
        self.w, self.slopes = _at_pixels(weights, levels), differences(self.levels)
        mu = mu.reshape(-1, *[1] * levels.ndim)
        self.mu = torch.where(mu.isinf(), 0, mu)  # nothing that it multiplies is left, but inf·0 is NaN
        self.idle = mu.squeeze(1) == 0

    @classmethod
    def of_rows(cls, u: Tensor, mu: Tensor, weights: Sequence[Tensor]) -> Self:
        """For the exact prox, whose regions are the runs of equal entries that no weight of 0 cuts."""
        jumps = u[:, 1:] != u[:, :-1]
        jumps = jumps | (weights[0] == 0) if weights else jumps
        return cls(u, mu, weights, pad(jumps.cumsum(1), (1, 0)))

    def pull_back(self, grad_u: Tensor) -> list[Tensor]:
        """The gradients in y, in mu and in each of the weights."""
        if torch.is_grad_enabled():  # so that a second derivative of 0 comes back as 0, not as an error
            grad_u = grad_u + 0 * self.levels
        pull = self.solve(grad_u.double())
        p, strain = self.directions(), differences(pull)
        # At mu = 0 the prox is the identity in y, though any rise of mu moves tied pixels together.
        gradients = [torch.where(self.idle, grad_u, pull).to(self.dtype)]
        gradients.append(-(self.w * p * strain).sum(list(range(1, p.ndim))))
        if self.weights:
            grad_w = -self.mu * p * strain - self.slopes * self.turn(self.w * strain)
            for axis, weights in enumerate(self.weights, 1):
                plane = grad_w.select(1, axis - 1)
                gradients.append(plane.narrow(axis, 0, plane.shape[axis] - 1).sum_to_size(weights.shape))
        return gradients

    def push_forward(self, dy: Tensor, dmu: Tensor, dweights: Sequence[Tensor]) -> Tensor:
        p = self.directions()
        flows = dmu.reshape(self.mu.shape) * self.w * p
        if dweights:
            dw = _at_pixels(dweights, self.levels)
            flows = flows + self.mu * dw * p + self.w * self.turn(dw * self.slopes)
        du = self.solve(torch.where(self.idle, 0, dy) - differences_adjoint(flows))
        return (du + torch.where(self.idle, dy, 0)).to(self.dtype)

    def directions(self) -> Tensor:
        """p."""
        return self.slopes.sign()

    def turn(self, change: Tensor) -> Tensor | float:
        """How mu·p changes with this change of w·Du."""
        return 0.0

    def solve(self, force: Tensor) -> Tensor:
        return average(force, self.regions)


class IsotropicDerivative(Derivative):
    def __init__(
        self, levels: Tensor, mu: Tensor, weights: Sequence[Tensor], regions: Tensor, tol: float
    ) -> None:
        super().__init__(levels, mu, weights, regions)
        self.tol = min(max(tol**0.5 / 10, TIGHTEST), LOOSEST)
        slopes = self.w * self.slopes
        steepest = slopes.detach().abs().amax(1, keepdim=True)  # taken out, so that no square overflows
        flat = steepest == 0
        steepest = torch.where(flat, 1, steepest)
        length = torch.where(flat, 1, (slopes / steepest).square().sum(1, keepdim=True)).sqrt()
        self.p = slopes / steepest / length
        self.stiffness = torch.where(flat, 0, self.mu / steepest / length)

    def directions(self) -> Tensor:
        return self.p

    def turn(self, change: Tensor) -> Tensor:
        return self.stiffness * (change - self.p * (self.p * change).sum(1, keepdim=True))

    def solve(self, force: Tensor) -> Tensor:
        axes = self.p.shape[1]
        units = torch.eye(axes, dtype=self.p.dtype, device=self.p.device).reshape(axes, axes, *[1] * axes)
        curvature = torch.stack([self.w * self.turn(self.w * unit) for unit in units.unbind()], 2)
        return _solve(force, curvature, self.regions, self.tol)


def average(images: Tensor, regions: Tensor) -> Tensor:
    sizes = totals(torch.ones_like(regions, dtype=images.dtype), regions).gather(1, regions)
    return totals(images.reshape(regions.shape) / sizes, regions).gather(1, regions).reshape(images.shape)


def totals(images: Tensor, regions: Tensor) -> Tensor:
    """The sum over each region, at the place of its number."""
    values = images.reshape(regions.shape)
    return torch.zeros_like(values).scatter_add(1, regions, values)


def _times(curvature: Tensor, slopes: Tensor) -> Tensor:
    return (curvature * slopes.unsqueeze(1)).sum(2)


def _at_pixels(weights: Sequence[Tensor], images: Tensor) -> Tensor:
    ones = torch.ones([1] * images.ndim, dtype=torch.float64, device=images.device)
    planes = []
    for axis, values in enumerate(weights or [ones] * (images.ndim - 1), 1):
        edges = [values.shape[0], *images.shape[1:]]
        edges[axis] -= 1
        planes.append(pad(values.expand(edges), [0, 0] * (images.ndim - 1 - axis) + [0, 1]))
    count = images.shape[0] if any(plane.shape[0] != 1 for plane in planes) else 1
    return torch.stack([plane.expand(count, *images.shape[1:]) for plane in planes], 1)


class _Solve(TorchOperator):
    """The z that is constant on each region, and for which (I + DᵀCD) z − force sums to 0 over each."""

    schema = "prox_tv_solve(Tensor force, Tensor curvature, Tensor regions, float tol) -> Tensor"

    def compute(self, *arguments: Any) -> Tensor:
        force, curvature, regions, tol = arguments
        # Stiffness spans many orders of magnitude, so each region's unknown is scaled by about its own.
        between = differences(regions.reshape(force.shape)) != 0
        own = (curvature.diagonal(dim1=1, dim2=2).movedim(-1, 1) * between).unbind(1)
        diagonal = sum(
            (part + part.roll(1, axis) for axis, part in enumerate(own, 1)), torch.ones_like(force)
        )
        scale = totals(diagonal, regions).clamp_min(1).rsqrt()

        def image(unknowns: Tensor) -> Tensor:
            return (scale * unknowns).gather(1, regions).reshape(force.shape)

        def normal(unknowns: Tensor) -> Tensor:
            z = image(unknowns)
            return scale * totals(z + differences_adjoint(_times(curvature, differences(z))), regions)

        target = scale * totals(force, regions)
        size = target.abs().amax(1, keepdim=True).clamp_min(torch.finfo(force.dtype).tiny)
        target = target / size
        unknowns = conjugate_gradients(normal, target, MAX_STEPS, tol=tol)
        if ((normal(unknowns) - target).norm(dim=1) > 10 * LOOSEST * target.norm(dim=1)).any():
            raise DivergedError(f"the derivative of the isotropic prox did not converge in {MAX_STEPS} steps")
        return image(unknowns * size + 0 * target)  # a NaN in the force takes no step, but must show

    def allocate(self, *arguments: Any) -> Tensor:
        return arguments[0].new_empty(arguments[0].shape)

    def keep(self, ctx: Any, arguments: tuple, results: Tensor) -> tuple[Tensor, ...]:
        _, curvature, regions, ctx.tol = arguments
        return results, curvature, regions

    def backward(self, ctx: Any, *gradients: Tensor) -> tuple:
        z, curvature, regions = ctx.saved_tensors
        pull = self(*gradients, curvature, regions, ctx.tol)
        return pull, -differences(pull).unsqueeze(2) * differences(z).unsqueeze(1), None, None

    def jvp(self, ctx: Any, kept: list[Tensor], *tangents: Tensor) -> Tensor:
        (z, curvature, regions), (dforce, dcurvature, *_) = kept, tangents
        return self(
            dforce - differences_adjoint(_times(dcurvature, differences(z))), curvature, regions, ctx.tol
        )


_solve = _Solve()
