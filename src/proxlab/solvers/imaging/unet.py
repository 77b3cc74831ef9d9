"""The regulariser of `ffpn`: a small U-Net that works at a half and a quarter of the resolution."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, interpolate, pixel_shuffle, pixel_unshuffle

GUIDES = 3
"""The channels, at half resolution, that tell a regulariser about the noise and the geometry."""

CONTRAST = 8.0
"""Details are about this many times weaker than the image; the network sees them amplified."""
LARGEST_MOVE = 4.0
"""An amplified move is clipped here, so that the leap of the first step does not swamp the features."""


class UNet(nn.Module):
    """u + f(u, move, guides) for images (n, colours, h, w) of values near 1, with h and w multiples of 4.

    `move` is what the projection has just added to u. It lets f tell fresh noise from settled structure.
    """

    def __init__(self, colours: int = 1, channels: int = 32) -> None:
        super().__init__()
        self.head = Conv3x3(9 * colours + GUIDES, channels, gain=1.0)
        self.blocks = nn.ModuleList(Residual(channels) for _ in range(5))
        self.tail = Conv3x3(channels, 4 * colours, gain=0.0)

    def forward(self, u: Tensor, move: Tensor, guides: Tensor) -> Tensor:
        fine = self.blocks[0](self.head(features_of(u, move, guides)))
        halved = avg_pool2d(fine, 2)
        coarse = self.blocks[2](self.blocks[1](halved))
        fine = self.blocks[4](self.blocks[3](fine + interpolate(coarse - halved, scale_factor=2.0)))
        return corrected(u, self.tail(fine))


def features_of(u: Tensor, move: Tensor, guides: Tensor) -> Tensor:
    """At half the resolution: nine channels a colour, and the guides."""
    level = avg_pool2d(avg_pool2d(u, 2), 3, 1, 1, count_include_pad=False)
    details = CONTRAST * (pixel_unshuffle(u, 2) - level.repeat_interleave(4, 1))
    moves = (2 * CONTRAST * pixel_unshuffle(move, 2)).clamp(-LARGEST_MOVE, LARGEST_MOVE)
    features = torch.cat([details, moves, 2 * level - 1, guides], 1)
    return features.contiguous(memory_format=torch.channels_last)


def corrected(u: Tensor, change: Tensor) -> Tensor:
    """`change` is amplified as the details are, and has four channels a colour at half the resolution."""
    return u + pixel_shuffle(change, 2).to(u.dtype) / CONTRAST


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = Conv3x3(channels, channels, gain=1.0)
        self.second = Conv3x3(channels, channels, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


class Conv3x3(nn.Module):
    """3×3. The weight is a matrix, as Muon needs; as a kernel it has its channels last, which is fastest."""

    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, 9 * inputs) * gain / (9 * inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        return conv2d(features, kernel, self.bias, padding=1)
