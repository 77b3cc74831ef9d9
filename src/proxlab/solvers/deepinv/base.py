"""What the solvers from deepinv share: their units and their precision."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from proxlab.ops.precision import has_bfloat16, in_full_precision
from proxlab.problems.imaging import Imaging
from proxlab.solvers.base import Solver
from proxlab.solvers.deepinv.normalised import Normalised


class Borrowed(Solver):
    """Its network sees images of a typical value of ½, so scaling the measurements scales the image."""

    serves = (Imaging,)

    def estimates(self, problem: Normalised) -> Iterator[Tensor]:
        """Images (n, c, h, w) in the units of `problem`."""
        raise NotImplementedError

    def normalised(self, problem: Imaging) -> Normalised:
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


def channels_last(network: nn.Module) -> nn.Module:
    """The layout in which convolutions are fastest."""
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
