"""A scanner's geometry: all that the projector's implementations need.

A pixel's shadow on the detector is a trapezoid: the convolution of the shadows of its two sides. Its area is
the hypotenuse of their widths. In a fan beam, the rays through one pixel are taken to be parallel.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from proxlab.errors import require
from proxlab.ops.linear import Operator

NEAREST_SOURCE = 0.75
"""In image widths from the axis. The corners are at 0.71, and a shadow grows without bound on the way."""


@dataclass(frozen=True, eq=False)
class Strips(Operator):
    size: int
    angles: Tensor
    """In radians, float64."""
    bins: int
    bin_width: float
    """In pixels. For a fan beam it is measured at the rotation axis."""
    center: float
    """The bin, counted from 0, that the rotation axis projects to."""
    source_distance: float | None = None
    """From the source of a flat fan beam to the axis, in pixels. None is a parallel beam."""

    depth_weighted: ClassVar[bool] = False
    """A fan's entries grow with a pixel's magnification. With this they grow with its square, for FBP."""

    def __post_init__(self) -> None:
        require(min(self.size, self.views, self.bins) >= 1, "size, views and bins must each be at least 1")
        require(self.bin_width > 0, f"the bin width must be positive, not {self.bin_width}")
        # Reading the angles on a GPU would wait for all of its work. They come from the CPU, checked.
        total = float(self.angles.sum()) if self.angles.is_cpu else 0
        require(math.isfinite(self.center + total), "angles and center must be finite")
        if self.source_distance is not None:
            widths = self.source_distance / self.size
            require(
                NEAREST_SOURCE <= widths < math.inf,
                f"source_distance must be finite and at least {NEAREST_SOURCE} image widths, so that the "
                f"source clears the image's corners, but it is {widths:.3g}",
            )

    def contents(self) -> dict[str, Any]:
        """A parallel beam has no `source_distance`, and so keeps the fingerprint that 0.1.0 gave it."""
        return {name: value for name, value in super().contents().items() if value is not None}

    @property
    def views(self) -> int:
        return len(self.angles)

    @property
    def vergence(self) -> float:
        """1/source_distance, with which one formula serves both beams."""
        return 0.0 if self.source_distance is None else 1 / self.source_distance

    @property
    def shadow_radius(self) -> float:
        """How far from the axis a point of the image can fall on the detector, in pixels."""
        corner = self.size / math.sqrt(2)
        return corner / math.sqrt(1 - (corner * self.vergence) ** 2)

    @property
    def taps(self) -> int:
        """The most bins that one pixel can touch in a view."""
        # In units of the source's distance, a shadow grows by distance/depth², both from the source.
        # This is its largest value on the circle through the corner pixels.
        radius = (self.size - 1) / math.sqrt(2) * self.vergence
        depth = max(1 - radius, 2 * (1 - radius**2) / 3)
        growth = math.sqrt(2 * depth - 1 + radius**2) / depth**2
        return math.ceil(growth * math.sqrt(2) / self.bin_width) + 1
