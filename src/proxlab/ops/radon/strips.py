"""A scanner's geometry: all that the projector's two implementations, in torch and in numba, need."""

import math
from dataclasses import dataclass

from torch import Tensor

from proxlab.errors import require
from proxlab.ops.linear import Operator


@dataclass(frozen=True, eq=False)
class Strips(Operator):
    size: int
    angles: Tensor
    """In radians, float64."""
    bins: int
    bin_width: float
    center: float
    """The bin, counted from 0, that the rotation axis projects to."""

    def __post_init__(self) -> None:
        require(min(self.size, self.views, self.bins) >= 1, "size, views and bins must each be at least 1")
        require(self.bin_width > 0, f"the bin width must be positive, not {self.bin_width}")
        require(math.isfinite(self.center + float(self.angles.sum())), "angles and center must be finite")

    @property
    def views(self) -> int:
        return len(self.angles)

    @property
    def taps(self) -> int:
        """The most bins that one pixel can touch in a view."""
        return math.ceil(math.sqrt(2) / self.bin_width) + 1
