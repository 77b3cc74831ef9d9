"""A user's network as the regulariser: any module from images (n, c, h, w) to images of that shape."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from proxlab import targets
from proxlab.errors import require
from proxlab.solvers.trial import require_keeps_shape

KEY = "solver.regulariser"
TYPICAL = 0.5
"""The typical value of the images that it is given, as for a denoiser of pictures within [0, 1]."""


class OwnRegulariser(nn.Module):
    def __init__(self, node: dict[str, Any]) -> None:
        super().__init__()
        self.network = targets.build(KEY, node, lambda kind: issubclass(kind, nn.Module))
        require(isinstance(self.network, nn.Module), f"{KEY}: {node['_target_']} is not an nn.Module")

    def forward(self, u: Tensor, move: Tensor | None = None, guides: Tensor | None = None) -> Tensor:
        """For images of typical value 1. Only the built-in regularisers use `move` and `guides`."""
        # A trained step's Jacobian is measured by second derivatives, which fused attention lacks.
        attention = sdpa_kernel(SDPBackend.MATH) if u.requires_grad and not self.training else nullcontext()
        with attention, torch.autocast(u.device.type, enabled=False):  # 16 bits are too few for a whole image
            return self.network(TYPICAL * u) / TYPICAL

    def require_serves(self, images: Tensor) -> None:
        require_keeps_shape(KEY, self, lambda: self(images), tuple(images.shape))
