"""The frame in which discs are solved: coarser than the scan, and turned so that the arc's middle is at 0°.

The missing wedge then always points the same way, so a network need not learn each direction.
"""

import math
from dataclasses import replace

from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool1d, grid_sample

from proxlab.ops.radon import Radon
from proxlab.ops.radon.redundancy import TURN, view_gaps
from proxlab.problems.discs import BINS, SIZE, DiscScan, helsinki_scanner, pixel_size

COARSER = 4
MOST_VIEWS = 121
"""A longer arc is thinned to this many."""


def framed_scanner(degrees: Tensor) -> Radon:
    return helsinki_scanner(degrees[:: _stride(len(degrees))], SIZE // COARSER, BINS // COARSER)


def binned(scan: DiscScan, frame: Radon) -> DiscScan:
    """The scan of the same views on the frame's bins, and in its pixels."""
    x = avg_pool1d(scan.x, scan.operator.bins // frame.bins)
    return DiscScan(frame, x * (pixel_size(scan.operator) / pixel_size(frame)))


def framed(scan: DiscScan) -> tuple[DiscScan, float]:
    """The scan in the frame, and the angle of the arc's middle."""
    angles = scan.operator.angles.cpu()
    gaps, order = view_gaps(angles, TURN)
    middle = float(angles[order[gaps.argmax()]] + gaps.max() / 2 + math.pi)  # opposite the widest gap
    about_middle, order = ((angles - middle + math.pi) % TURN - math.pi).sort()
    frame = framed_scanner(about_middle.rad2deg()).to(scan.x.device)
    return binned(replace(scan, x=scan.x[:, order[:: _stride(len(order))]]), frame), middle


def resampled(images: Tensor, angle: float, size: int, field: float = 1.0) -> Tensor:
    """Turned by `angle` as views count it, on a grid of `size` that is `field` times as wide."""
    cos, sin = field * math.cos(angle), field * math.sin(angle)
    grid = affine_grid(images.new_tensor([[[cos, -sin, 0], [sin, cos, 0]]]), [1, 1, size, size], False)
    return grid_sample(images[None], grid, "bicubic", align_corners=False)[0].clamp(0, 1)


def _stride(views: int) -> int:
    return math.ceil(views / MOST_VIEWS)
