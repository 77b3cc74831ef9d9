"""A wider and deeper U-Net than `unet.UNet`, for models that serve many kinds of object."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d
from torch.utils.checkpoint import checkpoint

from proxlab.errors import require
from proxlab.ops.arrays import in_parts
from proxlab.solvers.imaging.unet import Conv3x3, Residual, corrected, features_of

TILE = 768
"""On a CPU a larger image goes in tiles of at most this side, so that features stay small."""


class Multiscale(nn.Module):
    """u + f(u, move, guides), as `UNet`. Level i has `widths[i]` channels, at 1/2^(i+1) of the resolution."""

    def __init__(self, widths: Sequence[int], guides: int) -> None:
        super().__init__()
        require(
            isinstance(widths, list | tuple)
            and 1 <= len(widths) <= 6
            and all(isinstance(width, int) and 1 <= width <= 1024 for width in widths),
            f"solver.widths={widths} must list 1 to 6 numbers of channels",
        )
        self.head = Conv3x3(9 + guides, widths[0], gain=1.0)
        self.before, self.after = (nn.ModuleList(Residual(width) for width in widths) for _ in range(2))
        self.steps = nn.ModuleList(_Level(fine, coarse) for fine, coarse in pairwise(widths))
        self.last = Residual(widths[0])
        self.tail = Conv3x3(widths[0], 4, gain=0.0)
        self.block = 2 ** len(widths)
        """The images' sides must be multiples of this."""
        # A 3×3 layer sees one of its level's pixels further. Each level has four, and the first five more.
        reach = 4 * (2 * self.block - 2) + 2 * 5 + self.block
        self.reach = -(-reach // self.block) * self.block
        """An output pixel depends on no input beyond this many pixels."""

    def forward(self, u: Tensor, move: Tensor, guides: Tensor) -> Tensor:
        """Tiles overlap by the network's reach, so they give exactly the whole image's result."""
        if not u.is_cpu or max(u.shape[-2:]) <= TILE + 2 * self.reach:
            return self._whole(u, move, guides)
        # In training, a tile's features are computed again for its gradient, so that none is kept.
        # Otherwise `checkpoint` would only spend seconds on importing torch's compiler.
        run = (
            partial(checkpoint, self._whole, use_reentrant=False) if torch.is_grad_enabled() else self._whole
        )
        result = torch.empty_like(u)
        for (rows, seen_rows, kept_rows), (columns, seen_columns, kept_columns) in product(
            *map(self._tiles, u.shape[-2:])
        ):
            seen = ..., seen_rows, seen_columns
            halved = ..., _halved(seen_rows), _halved(seen_columns)
            tile = run(u[seen], move[seen], guides[halved])
            result[..., rows, columns] = tile[..., kept_rows, kept_columns]
        return result

    def _tiles(self, side: int) -> list[tuple[slice, slice, slice]]:
        """Along one axis: each tile's place in the image, that with its margins, and its place in those."""
        blocks, count = side // self.block, -(-side // TILE)
        tiles = []
        for part in in_parts(blocks, -(-blocks // count)):
            start, stop = part.start * self.block, min(part.stop * self.block, side)
            first = max(start - self.reach, 0)
            seen = slice(first, min(stop + self.reach, side))
            tiles.append((slice(start, stop), seen, slice(start - first, stop - first)))
        return tiles

    def _whole(self, u: Tensor, move: Tensor, guides: Tensor) -> Tensor:
        return corrected(u, self.tail(self.last(self._from(0, self.head(features_of(u, move, guides))))))

    def _from(self, level: int, features: Tensor) -> Tensor:
        features = self.before[level](features)
        if level < len(self.steps):
            step: Any = self.steps[level]
            features = step.up(self._from(level + 1, step.down(features))).add_(features)
        return self.after[level](features)


class _Level(nn.Module):
    """Between two resolutions, by 2×2 kernels with a stride of 2. Each is kept as a matrix, as Muon needs."""

    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        self.downward = nn.Parameter(torch.randn(coarse, 4 * fine) / (4 * fine) ** 0.5)
        self.upward = nn.Parameter(0.3 * torch.randn(coarse, 4 * fine) / coarse**0.5)

    def down(self, features: Tensor) -> Tensor:
        return conv2d(features, _kernel(self.downward), stride=2)

    def up(self, features: Tensor) -> Tensor:
        return conv_transpose2d(features, _kernel(self.upward), stride=2)


def _halved(part: slice) -> slice:
    return slice(part.start // 2, part.stop // 2)


def _kernel(matrix: Tensor) -> Tensor:
    return matrix.unflatten(1, (2, 2, -1)).permute(0, 3, 1, 2)
