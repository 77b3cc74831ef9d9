"""Muon for a network's matrices and kernels, with Adam for the rest."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


def muon_and_adam(
    parameters: Iterable[nn.Parameter], lr: float, for_muon: Callable[[Tensor], bool]
) -> list[Optimizer]:
    parameters = list(parameters)
    matrices, others = ([p for p in parameters if for_muon(p) == wanted] for wanted in (True, False))
    muon = [_Muon(matrices, lr)] if matrices else []
    return [*muon, torch.optim.Adam(others, lr, betas=(0.9, 0.99))] if others else [*muon]


class _Muon(torch.optim.Muon):
    """Torch's takes matrices only, so it is given each kernel's memory as one, with a row an output."""

    def __init__(self, kernels: list[nn.Parameter], lr: float) -> None:
        self.kernels = kernels
        matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
        super().__init__(matrices, lr, weight_decay=0.02, momentum=0.9, adjust_lr_fn="match_rms_adamw")

    def step(self, closure: Any = None) -> Any:
        for matrix, kernel in zip(self.param_groups[0]["params"], self.kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        return super().step(closure)


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view, whether the channels are first or last. A gradient is laid out as its parameter is."""
    return kernel.as_strided((len(kernel), kernel[0].numel()), (kernel[0].numel(), 1))
