"""The projector for a user's scan."""

import math
from dataclasses import replace

import numpy as np
import torch

from proxlab.apps.reconstruct.axis import shadow_of
from proxlab.errors import require, require_choice
from proxlab.ops.radon import Radon
from proxlab.ops.radon.filters import is_full_turn

LARGEST_SIZE = 4096
OFFSET = 0.1
"""An axis this share of the detector from its middle was put there on purpose, to widen the view."""


def require_options(size: int | None, detector: str) -> None:
    require_choice("detector", detector, ("width", "diagonal"))
    require(
        size is None or (isinstance(size, int) and 8 <= size <= LARGEST_SIZE),
        f"size={size} must be a whole number from 8 to {LARGEST_SIZE}",
    )


def projector(x: np.ndarray, degrees: np.ndarray, center: float, size: int | None, detector: str) -> Radon:
    """For a sinogram like x. By default a pixel is about as wide as a bin."""
    bins, angles = x.shape[1], torch.from_numpy(np.radians(degrees))
    if detector == "diagonal":
        width, usual_size = bins / math.sqrt(2), max(8, int((bins - 1) / math.sqrt(2)))
    else:
        width = usual_size = _bins_across(x, angles, center)
    size = usual_size if size is None else size
    require_options(size, detector)
    return Radon(size, angles, bins, size / width, center)


def _bins_across(x: np.ndarray, angles: torch.Tensor, center: float) -> int:
    """The detector's width, or all that a full turn about an offset axis sees if the object needs it."""
    bins = x.shape[1]
    if not is_full_turn(angles) or abs(center - (bins - 1) / 2) < OFFSET * bins:
        return bins
    shadow = np.flatnonzero(shadow_of(x, margin=0).any(0))
    if np.abs(shadow - center).max(initial=0) <= bins / 2:
        return bins
    return 2 * math.ceil(max(center + 0.5, bins - 0.5 - center))


def binned(radon: Radon) -> tuple[Radon, int]:
    """The detector with its bins merged to nearly a pixel's width, and how many make one."""
    factor = max(1, int(1 / radon.bin_width + 1e-9))
    center = (radon.center + 0.5) / factor - 0.5
    merged = replace(radon, bins=radon.bins // factor, bin_width=radon.bin_width * factor, center=center)
    return (merged if factor > 1 else radon), factor
