"""A user's network as the regulariser: any module from images (n, c, h, w) to images of that shape."""

from typing import Any

import torch
from torch import Tensor, nn

from proxlab import targets
from proxlab.errors import InputError, require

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
        with torch.autocast(u.device.type, enabled=False):  # 16 bits are too few for a whole image
            return self.network(TYPICAL * u) / TYPICAL

    @torch.no_grad()
    def require_serves(self, images: Tensor) -> None:
        was_training = self.training
        try:
            shape = getattr(self.eval()(images), "shape", None)
        except (RuntimeError, TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{KEY} fails on images of shape {tuple(images.shape)}: {cause}") from error
        self.train(was_training)
        require(shape == images.shape, f"{KEY} must keep the shape {tuple(images.shape)}, not give {shape}")
