"""Random numbers, as the generated objects and their scanners' faults draw them."""

import numpy as np
import torch
from torch import Tensor


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


class Draws:
    """Random numbers for each sinogram of a batch, on its device."""

    def __init__(self, like: Tensor, random: torch.Generator) -> None:
        self.n, self.random, self.device = len(like), random, like.device

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return low + (high - low) * torch.rand(self.n, 1, 1, generator=self.random, device=self.device)

    def normal(self, rows: int = 1, columns: int = 1) -> Tensor:
        return torch.randn(self.n, rows, columns, generator=self.random, device=self.device)

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share
