"""Layer-wise training on patches, so that its time does not grow with the size of the images."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from proxlab.errors import require_count
from proxlab.problems.tv2d import ImageRegression, Resized
from proxlab.solvers.tv.image_lpgd import ImageLPGD
from proxlab.training.layerwise import Layerwise

SPREAD = 2.0
"""A patch has its image's mu, times or over this at most: other images, and other sizes, have other mus."""
WIDTHS, MAX_GROWTH = 16, 4
"""mu flattens a patch whose side is lam of its image's. It should be WIDTHS times as wide, within a limit."""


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
    """`signals` patches of `patch_pixels` pixels train, and half as many validate.

    A strong lam gets fewer and larger ones.
    """

    solver: ImageLPGD

    def __init__(self, solver: ImageLPGD, patch_pixels: int = 4096, **options: Any) -> None:
        super().__init__(solver, **options)
        require_count("solver.training.patch_pixels", patch_pixels)
        self.patch_pixels = patch_pixels

    def problems(self) -> tuple[Any, Any]:
        (train, val), count = super().problems(), self.budget.signals
        if not (len(train) and len(val)):
            return train, val  # to be refused
        # Other patches of the training images validate too: a few images may all have a weak mu.
        val = replace(val, x=torch.cat([val.x, train.x]), mu=torch.cat([val.mu, train.mu]))
        needed = min(WIDTHS * train.lam, 1) ** train.dims * train.operator.gains.numel()
        growth = min(max(needed / self.patch_pixels, 1), MAX_GROWTH)
        pixels, count = round(growth * self.patch_pixels), max(round(count / growth), 2)
        generator = torch.Generator().manual_seed(self.budget.seed)
        return cut_patches(train, pixels, count, generator), cut_patches(val, pixels, count // 2, generator)
