"""Layer-wise training on patches, so that its time does not grow with the size of the images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from proxlab.errors import require_count
from proxlab.problems.tv2d import ImageRegression, Resized
from proxlab.solvers.network import Network
from proxlab.training.layerwise import Layerwise

SPREAD = 2.0
"""A patch has its image's mu, times or over this at most: other images, and other sizes, have other mus."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Patches(Resized):
    """Each has the λmax and the roughness of the image that it is from, and so is solved as it is there."""

    whole_lam_max: Tensor
    whole_roughness: Tensor

    per_sample: ClassVar[tuple[str, ...]] = ("x", "mu", "whole_lam_max", "whole_roughness")
    tolerance: ClassVar[float] = 1e-5
    """The optimum only shifts the loss, so it need not be as exact as for a result."""

    def lam_max(self) -> Tensor:
        return self.whole_lam_max

    def roughness(self, x: Tensor) -> Tensor:
        return self.whole_roughness


def cut_patches(problem: ImageRegression, pixels: int, count: int, generator: torch.Generator) -> Patches:
    """`count` of about so many pixels, from anywhere in each image in turn. A small image stays whole."""
    shape = tuple(min(round(pixels ** (1 / problem.dims)), length) for length in problem.shape)
    rows, patches = torch.arange(count) % len(problem), []
    for row in rows.tolist():
        patch = problem.x[row]
        for axis, length in enumerate(shape):
            start = torch.randint(patch.shape[axis] - length + 1, (), generator=generator)
            patch = patch.narrow(axis, int(start), length)
        patches.append(patch)
    factors = SPREAD ** torch.linspace(-1, 1, count)[torch.randperm(count, generator=generator)].to(
        problem.mu
    )
    return Patches(
        problem.operator.resized(shape),
        torch.stack(patches),
        factors * problem.mu[rows],
        problem.lam,
        whole_lam_max=factors * problem.lam_scale()[rows],
        whole_roughness=problem.roughness(problem.x)[rows],
    )


class OnPatches(Layerwise):
    """`signals` patches of `patch_pixels` pixels train, and half as many validate."""

    def __init__(self, solver: Network, patch_pixels: int = 4096, **options: Any) -> None:
        super().__init__(solver, **options)
        require_count("solver.training.patch_pixels", patch_pixels)
        self.patch_pixels = patch_pixels

    def problems(self) -> tuple[Any, Any]:
        (train, val), count = super().problems(), self.budget.signals
        if not (len(train) and len(val)):
            return train, val  # to be refused
        generator = torch.Generator().manual_seed(self.budget.seed)
        return (
            cut_patches(train, self.patch_pixels, count, generator),
            cut_patches(val, self.patch_pixels, count // 2, generator),
        )

    def training_step(self, batch: Any) -> None:
        """A rung is a schedule whose last layer flattens the image, so it grows before that layer."""
        *earlier, rung = self.solver.rungs()[: self.current_epoch + 1]
        if earlier and not any(weight.any() for weight in rung.layers.parameters()):
            below, layers = list(earlier[-1].layers), list(rung.layers)
            _stretch(below[:-1] or below, layers[:-1])
            _stretch(below[-1:], layers[-1:])
        super().training_step(batch)


@torch.no_grad()
def _stretch(sources: Sequence[nn.Module], layers: Sequence[nn.Module]) -> None:
    """Spread the weights of `sources` evenly over `layers`."""
    for index, layer in enumerate(layers):
        place = index * (len(sources) - 1) / max(len(layers) - 1, 1)
        ends = (sources[rounded(place)].parameters() for rounded in (math.floor, math.ceil))
        for weight, low, high in zip(layer.parameters(), *ends, strict=True):
            weight.copy_(low.lerp(high, place % 1))
