"""Ordinary backpropagation through every step."""

from typing import Any

from torch import Tensor
from torch.nn.functional import mse_loss

from proxlab.training.supervised import Supervised


class UnrolledTraining(Supervised):
    def loss(self, batch: Any, index: int) -> Tensor:
        return mse_loss(self.solver(batch.problem), batch.truth)
