"""An operator that lives outside proxlab."""

import torch
from torch import Tensor


class Streaks:
    """Motion blur: each pixel is smeared over `length` pixels to its right."""

    def __init__(self, length: int = 9) -> None:
        self.length = length

    def __call__(self, images: Tensor) -> Tensor:
        return torch.stack([images.roll(shift, -1) for shift in range(self.length)]).mean(0)

    def adjoint(self, measured: Tensor) -> Tensor:
        return torch.stack([measured.roll(-shift, -1) for shift in range(self.length)]).mean(0)
