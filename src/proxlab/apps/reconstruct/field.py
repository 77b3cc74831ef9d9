"""The field of view: the image's grid, and the problem that a scan's sinograms pose on it."""

import math
from dataclasses import replace
from functools import partial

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

SMALLEST_SIZE, LARGEST_SIZE = 8, 4096
OFFSET = 0.1
"""An axis this share of the detector from its middle was put there on purpose, to widen the view."""
EDGE = 2
"""An object is past the image's edge if its shadow still shows this many bins further out."""
MANY_VIEWS, SMEAR = 360, 0.25
"""Of more views than this, neighbours are averaged if the image's rim turns by only this many pixels."""


def require_options(size: int | None, detector: str) -> None:
    require_choice("detector", detector, ("width", "diagonal"))
    require(
        size is None or (isinstance(size, int) and SMALLEST_SIZE <= size <= LARGEST_SIZE),
        f"size={size} must be a whole number from {SMALLEST_SIZE} to {LARGEST_SIZE}",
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

        A model that was trained for one size cannot have the wider image that a wide object needs, and
        it keeps its views as they are.
        """
        beam, degrees, center = geometry.beam, geometry.degrees, geometry.axis.center
        bins, angles = x.shape[-1], torch.from_numpy(np.radians(degrees))
        if detector == "diagonal":
            width, usual_size = bins / math.sqrt(2), max(SMALLEST_SIZE, int((bins - 1) / math.sqrt(2)))
        else:
            width = usual_size = _bins_across(x.mean(0), angles, center)
        if pixel_size and beam.bin_at_axis:  # the two lengths set the resolution, so `size` sets the width
            self.bins_a_pixel = pixel_size / beam.bin_at_axis
            self.size = size or round(width / self.bins_a_pixel)
        else:
            self.size = size or usual_size
            self.bins_a_pixel = width / self.size
        require(
            SMALLEST_SIZE <= self.size <= LARGEST_SIZE,
            f"the image would be {self.size} pixels wide, and must be {SMALLEST_SIZE} to {LARGEST_SIZE}: "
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
        self._may_merge_views = iterative and may_widen
        self._use(usable)

    def problem(self, x: Tensor, usable: np.ndarray) -> Tomography:
        """For sinograms that hold the `usable` views only."""
        if not np.array_equal(usable, self._usable):  # a projector keeps its matrix, so it is reused
            self._use(usable)
        x = self._merge(x)
        if self._groups is not None:
            x = _group_means(x, self._groups, 1)
        if self.outside:
            x = self.outside.completed(x, self._thinned.angles)
        return Tomography(self._thinned, x / self.pixel_size)

    def _use(self, usable: np.ndarray) -> None:
        angles = self.radon.angles[usable]
        self._groups = _view_groups(angles, self._solved.size) if self._may_merge_views else None
        if self._groups is not None:
            angles = _group_means(angles, self._groups, 0)
        self._usable, self._thinned = usable, replace(self._solved, angles=angles)

    def _merge(self, x: Tensor) -> Tensor:
        return avg_pool1d(x, self._merged) if self._merged > 1 else x

    def cropped(self, u: Tensor) -> Tensor:
        """The images that are saved, from solutions of `problem`."""
        margin = (u.shape[-1] - self.size) // 2
        return u[..., margin : margin + self.size, margin : margin + self.size]


def _view_groups(angles: Tensor, size: int) -> Tensor | None:
    """Each view's group of neighbours, if there are far more views than an image of this size can use.

    Groups differ by one view at most, so that their noise is alike.
    """
    if len(angles) <= MANY_VIEWS:
        return None
    rising, order = angles.sort(stable=True)
    widest = SMEAR / (size / 2)
    count = max(math.ceil(float(rising[-1] - rising[0]) / widest), MANY_VIEWS // 2)
    groups = (torch.arange(len(angles)) * count // len(angles))[order.argsort()]
    if 2 * count > len(angles):
        return None
    is_tight = (angles - _group_means(angles, groups, 0)[groups]).abs().max() <= widest
    return groups if is_tight else None  # uneven views may put a gap inside a group


def _group_means(values: Tensor, groups: Tensor, axis: int) -> Tensor:
    values, counts = values.movedim(axis, -1), groups.bincount()
    sums = values.new_zeros(*values.shape[:-1], len(counts)).index_add_(-1, groups, values)
    return (sums / counts).movedim(-1, axis).contiguous()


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


def _bins_across(x: Tensor, angles: Tensor, center: float) -> int:
    """The detector's width, or twice the way from an offset axis to its far end if the object needs it."""
    bins = x.shape[1]
    if center > (bins - 1) / 2:  # so that the far end is the last
        x, center = x.flip(1), bins - 1 - center
    if is_full_turn(angles) and (bins - 1) / 2 - center >= OFFSET * bins:
        needs_it = _shadow_reach(x.numpy(), center) > bins / 2
    else:  # an object that passes the far end too would not fit the wider image either
        at_far_end = partial(is_cut_off, ends=(False, True))
        needs_it = at_far_end(x[:, : math.ceil(center + bins / 2) + EDGE]) and not at_far_end(x)
    return 2 * math.ceil(bins - 0.5 - center) if needs_it else bins
