"""Learned primal-dual (Adler and Öktem 2018), on deepinv's blocks."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from proxlab.errors import require_count
from proxlab.extras import import_deepinv
from proxlab.problems.imaging import Imaging
from proxlab.solvers.deepinv.base import Borrowed, channels_last
from proxlab.solvers.deepinv.normalised import Normalised, as_pictures

MEMORY = 5
"""The images, and the measurements, that pass from layer to layer, as in the paper."""


class LearnedPrimalDual(Borrowed):
    """h ← Γ(h, Af₂, y) and f ← Λ(f, A⁺h₁), with a small network Γ and Λ for each layer. f₁ is the image.

    As in deepinv's example, the rough inverse A⁺ gives the start, and takes the place of the paper's Aᵀ.
    """

    free_options = ()

    norm: Tensor
    """That of the operator in training. A scan with more views has a larger one, but the same values in x."""

    def __init__(self, *, depth: int, width: int = 32) -> None:
        super().__init__(depth=depth)
        require_count("solver.width", width)
        self.width = width

    def setup(self, problem: Imaging) -> None:
        models, colours = import_deepinv().models, problem.channels
        parts = as_pictures(problem.x.new_zeros(1, *problem.x.shape[1:])).shape[1]
        self.register_buffer("norm", torch.tensor(problem.operator.squared_norm**0.5))
        self.duals = self._layers(models.PDNet_DualBlock, (MEMORY + 2) * parts, MEMORY * parts)
        self.primals = self._layers(models.PDNet_PrimalBlock, (MEMORY + 1) * colours, MEMORY * colours)
        for block in self.primals:
            for weights in block.get_submodule("out_conv").parameters():
                nn.init.zeros_(weights)  # training starts from the rough inverse, not from noise

    def normalised(self, problem: Imaging) -> Normalised:
        return Normalised(problem, self.norm)

    def estimates(self, problem: Normalised) -> Iterator[Tensor]:
        y, start = problem.y, problem.rough_inverse(problem.y)
        colours, parts = start.shape[1], y.shape[1]
        f, h = start.repeat(1, MEMORY, 1, 1), y.new_zeros(len(y), MEMORY * parts, *y.shape[2:])
        for dual, primal in zip(self.duals, self.primals, strict=True):
            h = self.quickly(dual, h, problem.forward(f[:, colours : 2 * colours]), y)
            f = self.quickly(primal, f, problem.rough_inverse(h[:, :parts]))
            yield f[:, :colours]

    def _layers(self, block: type[nn.Module], inputs: int, outputs: int) -> nn.ModuleList:
        return nn.ModuleList(channels_last(block(inputs, outputs, nf=self.width)) for _ in range(self.depth))
