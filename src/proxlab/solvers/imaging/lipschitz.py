"""A regulariser that is averaged, and so 1-Lipschitz, for any weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, pixel_shuffle, pixel_unshuffle

from proxlab.solvers.imaging.unet import GUIDES

GRID = 16
"""A kernel's spectrum is sampled at this many frequencies a side."""
STEP = 1.9
"""Just under 2, where a layer would cease to be averaged."""
FIRST_THRESHOLD, THRESHOLD_PACE = 0.002, 5.0
"""τ before training, in typical values; and how many times faster than a weight its logarithm moves."""


class Lipschitz(nn.Module):
    """Layers z ← z − (STEP/‖W‖²)·Wᵀclip(Wz, ±τ) on the image's 2×2 blocks, with τ set by the guides.

    Each is a gradient step shorter than 2/L on a convex function with an L-Lipschitz gradient, so it is
    averaged; and so is their composition. The proof has no room for `move`, which is ignored.
    """

    def __init__(self, colours: int = 1, layers: int = 8, filters: int = 32) -> None:
        super().__init__()
        self.weights = nn.ParameterList(torch.randn(filters, 4 * colours * 9) / 6 for _ in range(layers))
        self.thresholds = nn.Parameter(torch.zeros(layers * (GUIDES + 1) * filters))

    def kernels(self) -> Tensor:
        """(layers, filters, 4·colours, 3, 3), each layer of norm at most 1 and blind to a constant image."""
        weights = torch.stack(list(self.weights))
        kernels = (weights - weights.mean(-1, keepdim=True)).unflatten(-1, (-1, 3, 3))
        return kernels / squared_norm_bound(kernels).sqrt().reshape(-1, 1, 1, 1, 1)

    def forward(self, u: Tensor, move: Tensor, guides: Tensor, kernels: Tensor | None = None) -> Tensor:
        """`kernels` saves computing `self.kernels()` again for each step."""
        with torch.autocast(u.device.type, enabled=False):  # the proof does not cover rounding to 16 bits
            kernels = self.kernels() if kernels is None else kernels
            z = pixel_unshuffle(u, 2).contiguous(memory_format=torch.channels_last)
            noise = guides[:, :1, 1:-1, 1:-1].exp()
            settings = torch.cat([guides.mean((2, 3)), torch.ones_like(guides[:, :1, 0, 0])], 1)
            learned = settings @ self.thresholds.reshape(len(self.weights), GUIDES + 1, -1)
            thresholds = FIRST_THRESHOLD * (THRESHOLD_PACE * learned).exp()
            for kernel, threshold in zip(kernels, thresholds[..., None, None], strict=True):
                clipped = nn.functional.hardtanh(conv2d(z, kernel) / noise / threshold) * threshold
                z = z - STEP * conv_transpose2d(clipped * noise, kernel)
            return pixel_shuffle(z, 2)


def squared_norm_bound(kernels: Tensor) -> Tensor:
    """An upper bound on ‖W‖² for 3×3 kernels (..., outputs, inputs, 3, 3), on images of any size.

    ‖W‖² is at most the largest eigenvalue of Ŵ*Ŵ over all frequencies. That is a trigonometric polynomial
    of degree 2 along each axis, which between N samples exceeds them by 1/cos(2π/N) at most.
    """
    spectrum = torch.fft.rfft2(kernels, (GRID, GRID)).flatten(-2).movedim(-1, -3)
    largest = torch.linalg.eigvalsh(spectrum.mH @ spectrum).amax((-2, -1))
    return largest / math.cos(2 * math.pi / GRID) ** 2
