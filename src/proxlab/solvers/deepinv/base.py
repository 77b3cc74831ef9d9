"""What the solvers from deepinv share: their units, their precision and their layout of measurements."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from proxlab.errors import require
from proxlab.ops.precision import has_bfloat16, in_full_precision
from proxlab.problems.imaging import Imaging, as_channels
from proxlab.solvers.base import Solver
from proxlab.solvers.imaging.own_regulariser import TYPICAL


class Borrowed(Solver):
    """Its network sees images of a typical value of ½, so scaling the measurements scales the image."""

    serves = (Imaging,)

    def estimates(self, problem: "Normalised") -> Iterator[Tensor]:
        """Images (n, c, h, w) in the units of `problem`."""
        raise NotImplementedError

    def normalised(self, problem: Imaging) -> "Normalised":
        return Normalised(problem)

    def iterates(self, problem: Imaging) -> Iterator[Tensor]:
        return in_full_precision(self._iterates(problem))

    def _iterates(self, problem: Imaging) -> Iterator[Tensor]:
        normalised = self.normalised(problem)
        for u in self.estimates(normalised):
            # In training, a network that starts below the bound would get no gradient through it.
            bounded = u if self.training else u.clamp(min=problem.lowest)
            yield (bounded * normalised.unit).reshape(-1, *problem.image_shape)

    def require_trained_for(self, problem: Imaging, trained_on: Imaging) -> None:
        problem.require_like(trained_on)

    def quickly(self, network: nn.Module, *inputs: Tensor) -> Tensor:
        """`network(*inputs)`, in training with 16 bits where the hardware has them, as for `ffpn`."""
        device = inputs[0].device
        with torch.autocast(device.type, torch.bfloat16, enabled=self.training and has_bfloat16(device)):
            return network(*inputs).float()


class Normalised:
    """A problem as deepinv's networks expect it: ‖A‖ = 1, and both images and measurements (n, c, h, w)."""

    def __init__(self, problem: Imaging, norm: Tensor | None = None) -> None:
        """A is divided by `norm`, by default its own."""
        self.problem = problem
        self.unit = (problem.scale() / TYPICAL)[:, None, None, None]
        """One of its images times this is the user's. It is 0 for a blank one."""
        self.scale = self.unit.flatten().clamp(min=1e-30)
        self.norm = problem.operator.squared_norm**0.5 if norm is None else norm
        self.y = as_pictures(problem.x / problem.per_measurement(self.scale)) / self.norm

    def forward(self, u: Tensor) -> Tensor:
        return as_pictures(self.problem.operator(u.reshape(-1, *self.problem.image_shape))) / self.norm

    def adjoint(self, y: Tensor) -> Tensor:
        return as_channels(self.problem.operator.adjoint(self._as_measured(y))) / self.norm

    def rough_inverse(self, y: Tensor) -> Tensor:
        return as_channels(self.problem.rough_inverse(self._as_measured(y))) * self.norm

    def _as_measured(self, y: Tensor) -> Tensor:
        return (y.movedim(1, -1) if _is_complex(self.problem.x) else y).reshape(-1, *self.problem.x.shape[1:])


def _is_complex(x: Tensor) -> bool:
    """Whether its last axis holds real and imaginary parts."""
    return x.ndim > 2 and x.shape[-1] == 2


def as_pictures(x: Tensor) -> Tensor:
    """Measurements of any shape as (n, c, h, w). Real and imaginary parts become the channels."""
    if _is_complex(x):
        return x.reshape(len(x), -1, x.shape[-2], 2).movedim(-1, 1)
    return x[:, None, None] if x.ndim == 2 else x.reshape(len(x), -1, *x.shape[-2:])


def require_counts(**counts: Any) -> None:
    for key, value in counts.items():
        require(type(value) is int and value >= 1, f"solver.{key}={value} must be a whole number from 1")


def channels_last(network: nn.Module) -> nn.Module:
    """The layout in which convolutions are fastest."""
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
