"""The projector for a user's scan."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import avg_pool1d

from proxlab.errors import require, require_choice
from proxlab.ops.radon import Radon
from proxlab.problems.tomography import Tomography

LARGEST_SIZE = 4096


def projector(degrees: np.ndarray, bins: int, size: int | None, detector: str) -> Radon:
    """With the axis in the detector's middle. By default a pixel is about as wide as a bin."""
    require_choice("detector", detector, ("width", "diagonal"))
    span = math.sqrt(2) if detector == "diagonal" else 1.0
    if size is None:
        size = bins if detector == "width" else max(8, int((bins - 1) / span))
    require(
        isinstance(size, int) and 8 <= size <= LARGEST_SIZE,
        f"size={size} must be a whole number from 8 to {LARGEST_SIZE}",
    )
    return Radon(size, torch.from_numpy(np.radians(degrees)), bins, size * span / bins, (bins - 1) / 2)


def binned(radon: Radon) -> tuple[Radon, int]:
    """The detector with its bins merged to nearly a pixel's width, and how many make one."""
    factor = max(1, int(1 / radon.bin_width + 1e-9))
    center = (radon.center + 0.5) / factor - 0.5
    merged = replace(radon, bins=radon.bins // factor, bin_width=radon.bin_width * factor, center=center)
    return (merged if factor > 1 else radon), factor


def coarse(problem: Tomography, size: int, views: int) -> Tomography:
    """The same scan for an image of side `size` at most, from about `views` of its views at most."""
    radon = problem.operator
    shrink = min(1.0, size / radon.size)
    kept = slice(None, None, math.ceil(radon.views / views))
    small = replace(
        radon, size=min(size, radon.size), angles=radon.angles[kept], bin_width=radon.bin_width * shrink
    )
    small, factor = binned(small)
    return Tomography(small, avg_pool1d(problem.x[:, kept], factor))
