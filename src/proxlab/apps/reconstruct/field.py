"""The field of view: the image's grid, and the problem that a scan's sinograms pose on it."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from proxlab.apps.reconstruct.axis import shadow_of
from proxlab.apps.reconstruct.beam import merged_place
from proxlab.apps.reconstruct.geometry import Geometry
from proxlab.apps.reconstruct.outside import Outside, open_ends
from proxlab.apps.reconstruct.sketch import covers_detector, is_cut_off, is_limited
from proxlab.errors import require, require_choice
from proxlab.ops.radon import Radon
from proxlab.ops.radon.filters import is_full_turn
from proxlab.ops.radon.strips import NEAREST_SOURCE
from proxlab.problems.tomography import Tomography

LARGEST_SIZE = 4096
OFFSET = 0.1
"""An axis this share of the detector from its middle was put there on purpose, to widen the view."""


def require_options(size: int | None, detector: str) -> None:
    require_choice("detector", detector, ("width", "diagonal"))
    require(
        size is None or (isinstance(size, int) and 8 <= size <= LARGEST_SIZE),
        f"size={size} must be a whole number from 8 to {LARGEST_SIZE}",
    )


class Field:
    def __init__(
        self,
        x: Tensor,
        usable: np.ndarray,
        geometry: Geometry,
        size: int | None,
        detector: str,
        pixel_size: float | None,
        *,
        iterative: bool,
        may_widen: bool = True,
    ) -> None:
        """For sinograms like x, which hold the `usable` views. FBP is the solver that is not `iterative`.

        A model that was trained for one size cannot have the wider image that a wide object needs.
        """
        beam, degrees, center = geometry.beam, geometry.degrees, geometry.axis.center
        bins, angles = x.shape[-1], torch.from_numpy(np.radians(degrees))
        if detector == "diagonal":
            width, usual_size = bins / math.sqrt(2), max(8, int((bins - 1) / math.sqrt(2)))
        else:
            width = usual_size = _bins_across(x.mean(0).numpy(), angles, center)
        if pixel_size and beam.bin_at_axis:  # the two lengths set the resolution, so `size` sets the width
            self.bins_a_pixel = pixel_size / beam.bin_at_axis
            self.size = size or round(width / self.bins_a_pixel)
        else:
            self.size = size or usual_size
            self.bins_a_pixel = width / self.size
        require(
            8 <= self.size <= LARGEST_SIZE,
            f"the image would be {self.size} pixels wide, and must be 8 to {LARGEST_SIZE}: "
            "set size= or bin=, or check the unit of pixel_size=",
        )
        length = pixel_size or (beam.bin_at_axis and beam.bin_at_axis * self.bins_a_pixel)
        self.has_unit, self.pixel_size = length is not None, float(length or 1)

        source = beam.source and beam.source / self.bins_a_pixel
        require(
            source is None or source >= NEAREST_SOURCE * self.size,
            "the source would pass through the image: check that source_distance=, detector_distance= and "
            "bin_size= share one unit, and that bin_size= is the width of one bin",
        )
        # Bins are merged to nearly a pixel's width.
        self._merged = max(1, int(self.bins_a_pixel + 1e-9))
        center = merged_place(center, self._merged)
        self.radon = Radon(
            self.size, angles, bins // self._merged, self._merged / self.bins_a_pixel, center, source
        )
        x = self._merge(x)
        is_cropped = self.size * self.bins_a_pixel < width - 1
        self.lacks_level = is_limited(degrees[usable]) and covers_detector(x.mean(0))
        """Such a scan, like a tilt series, shows details but not where the object's bulk lies."""
        is_wider = self.lacks_level or _is_wider(x.mean(0), self.radon, usable, is_cropped, iterative)
        self.outside = Outside(self.radon, x, usable) if is_wider and may_widen else None
        self._solved = self.outside.radon if self.outside else self.radon
        self._usable, self._thinned = np.ones(len(degrees), bool), self._solved

    def problem(self, x: Tensor, usable: np.ndarray) -> Tomography:
        """For sinograms that hold the `usable` views only."""
        if not np.array_equal(usable, self._usable):  # a projector keeps its matrix, so it is reused
            self._usable, self._thinned = usable, replace(self._solved, angles=self.radon.angles[usable])
        x = self._merge(x)
        if self.outside:
            x = self.outside.completed(x, self._thinned.angles)
        return Tomography(self._thinned, x / self.pixel_size)

    def _merge(self, x: Tensor) -> Tensor:
        return avg_pool1d(x, self._merged) if self._merged > 1 else x

    def cropped(self, u: Tensor) -> Tensor:
        """The images that are saved, from solutions of `problem`."""
        margin = (u.shape[-1] - self.size) // 2
        return u[..., margin : margin + self.size, margin : margin + self.size]


def _is_wider(x: Tensor, radon: Radon, usable: np.ndarray, is_cropped: bool, iterative: bool) -> bool:
    """Whether the object reaches past the image, or for FBP past what the detector sweeps."""
    if is_cropped and _shadow_reach(x.numpy(), radon.center) * radon.bin_width > radon.size / 2:
        return True
    ends = open_ends(radon)
    if not is_cut_off(x, ends=ends):
        return False
    # An iterative solver can draw what reaches into the image's corners. Anything wider than the image is
    # also cut off in the views along its sides.
    angles = radon.angles[usable]
    along_sides = [int(angles.sin().abs().argmin()), int(angles.cos().abs().argmin())]
    return not iterative or is_cut_off(x, along_sides, ends)


def _shadow_reach(x: np.ndarray, center: float) -> float:
    """How far from the axis the object's shadow goes, in bins."""
    return float(np.abs(np.flatnonzero(shadow_of(x, margin=0).any(0)) - center).max(initial=0))


def _bins_across(x: np.ndarray, angles: Tensor, center: float) -> int:
    """The detector's width, or all that a full turn about an offset axis sees if the object needs it."""
    bins = x.shape[1]
    if not is_full_turn(angles) or abs(center - (bins - 1) / 2) < OFFSET * bins:
        return bins
    if _shadow_reach(x, center) <= bins / 2:
        return bins
    return 2 * math.ceil(max(center + 0.5, bins - 0.5 - center))
