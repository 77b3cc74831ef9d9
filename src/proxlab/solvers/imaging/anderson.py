"""Anderson acceleration of a fixed-point iteration, for each image on its own."""

from copy import copy
from typing import Self

import torch
from torch import Tensor


class Anderson:
    """Mixes the last `memory` outputs with the weights that make their mixed residual smallest."""

    def __init__(self, memory: int, like: Tensor) -> None:
        self.outputs = like.new_zeros(len(like), memory, like.shape[1:].numel())
        self.residuals = torch.zeros_like(self.outputs)
        self.count = 0

    def __getitem__(self, rows: Tensor) -> Self:
        """The history of these images alone."""
        kept = copy(self)
        kept.outputs, kept.residuals = self.outputs[rows], self.residuals[rows]
        return kept

    def __call__(self, u: Tensor, stepped: Tensor) -> Tensor:
        """The next point to step from, given the last one and its step."""
        slot = self.count % self.outputs.shape[1]
        self.outputs[:, slot], self.residuals[:, slot] = stepped.flatten(1), (stepped - u).flatten(1)
        self.count += 1
        outputs, residuals = self.outputs[:, : self.count], self.residuals[:, : self.count]
        gram = (residuals @ residuals.mT).double()
        # A ridge on the correlations keeps the system regular when residuals repeat or vanish.
        lengths = gram.diagonal(dim1=1, dim2=2).sqrt().clamp(min=1e-30)[..., None]
        ridge = 1e-3 * torch.eye(gram.shape[1], device=gram.device)
        # Unlike `solve`, this does not wait for a GPU in order to check for errors.
        weights = torch.linalg.solve_ex(gram / lengths / lengths.mT + ridge, 1 / lengths).result / lengths
        return ((weights / weights.sum(1, keepdim=True)).mT.to(u) @ outputs).reshape_as(u)
