"""An object that is wider than the image, made into one that fits.

Each view is continued past the detector's ends as a uniform cylinder would be, and so that all views hold
the same mass. That leaves one unknown, how far the object reaches. A wrong reach bends the image into a cup
or a dome, so the reach with the flattest image is taken. Held-out views cannot judge it: none sees out there.

What a sketch of the continued views has outside the image is then taken out of them. That leaves the whole
scan of an object that is barely wider than the image, which any solver can take.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from proxlab.apps.reconstruct.beam import merged_place
from proxlab.apps.reconstruct.sketch import MOST_VIEWS, Sketch, ends_of, spread
from proxlab.ops.radon import BandLimited, Radon
from proxlab.ops.radon.filters import filtered_back_projection, is_full_turn
from proxlab.ops.radon.noise import noise_variance
from proxlab.ops.radon.strips import NEAREST_SOURCE

REACHES = np.geomspace(0.02, 1.5, 25)
"""Those that are tried: how far the object goes past an end of the detector, in detector widths."""
CELLS, MOST_CELLS = 64, 128
"""A sketch has about this many cells across the detector, and at most this many across the whole object."""
FADE, MARGIN = 1.5, 4
"""In cells past the image's edge. The outside is taken out from the first on, so that its blur spares the
image. By the second nothing of it is left, and the solver's image ends there."""
BLUR = 0.7
"""In cells. This Gaussian interpolates between them without ripples, which a ramp filter would amplify."""
ONE_SIDED = 0.02
"""On a full turn with the axis this share of the detector off its middle, the near end is not continued:
opposite views have measured what lies past it."""


def open_ends(radon: Radon) -> tuple[bool, bool]:
    """For the detector's first bin and its last, whether the lines past it are unmeasured."""
    offset = radon.center / (radon.bins - 1) - 0.5
    if abs(offset) >= ONE_SIDED and is_full_turn(radon.angles):
        return offset > 0, offset < 0
    return True, True


class Outside:
    def __init__(self, radon: Radon, x: Tensor, usable: np.ndarray) -> None:
        """For the scan `radon`, of which x holds the `usable` views of a few slices."""
        self.measured = radon
        self.open_ends = open_ends(radon)
        self.reach = self._flattest_reach(x, radon.angles[usable])

        # The sketch's detector leaves room for views that reach further than the mean one.
        self.room = math.ceil(min(2 * self.reach + 0.1, REACHES[-1]) * radon.bins)
        self.factor = math.ceil(max(radon.bins / CELLS, (radon.bins + 2 * self.room) / MOST_CELLS))
        margin = math.ceil(MARGIN * self.factor * radon.bin_width)
        if radon.source_distance:
            margin = min(margin, int((radon.source_distance / NEAREST_SOURCE - radon.size) / 2))
        wider = replace(radon, size=radon.size + 2 * margin)
        shadow = wider.shadow_radius / radon.bin_width
        self.added = self._at_ends(shadow - radon.center, shadow - (radon.bins - 1 - radon.center))
        self.radon = replace(wider, bins=radon.bins + sum(self.added), center=radon.center + self.added[0])
        """The scan that `completed` gives."""
        self._sketched: Radon | None = None

    def completed(self, x: Tensor, angles: Tensor) -> Tensor:
        """Sinograms for `radon`, from measured ones at these of its angles."""
        views = spread(angles.numpy(), MOST_VIEWS)
        whole = self._continued(x, self.reach, self.added) - self._shadow_of_outside(x, angles, views)
        if all(self.open_ends) and self.radon.source_distance is None:
            # A slab may outrun the longest tails, and a beam may flicker. Either leaves a view's mass off.
            whole -= whole.mean(2, keepdim=True) - whole.mean((1, 2), keepdim=True)
        # Solvers read the noise from a view's roughness, so the added bins get that of the measured ones.
        noise = noise_variance(x[:, views])[..., [0, -1]].mean(1, keepdim=True).sqrt()
        generator = torch.Generator().manual_seed(0)
        left, right = (torch.randn(len(angles), count, generator=generator) for count in self.added)
        whole[..., : self.added[0]] += noise[..., :1] * left
        whole[..., whole.shape[-1] - self.added[1] :] += noise[..., 1:] * right
        return whole

    def _at_ends(self, left: float, right: float) -> tuple[int, int]:
        """These many bins, at the ends that are continued."""
        return max(0, math.ceil(left)) * self.open_ends[0], max(0, math.ceil(right)) * self.open_ends[1]

    def _continued(self, x: Tensor, reach: float, added: tuple[int, int]) -> Tensor:
        bins = x.shape[-1]
        ends = ends_of(x) * torch.tensor(self.open_ends)
        heights = ends.abs()
        # A tail is about a quarter of an ellipse, and a higher one is longer in proportion.
        missing = math.pi / 4 * reach * bins * heights.sum(2, keepdim=True).mean(1, keepdim=True)
        if all(self.open_ends):
            masses = x.sum(2, keepdim=True) * ends.sum((1, 2), keepdim=True).sign()
            missing = missing + masses.mean(1, keepdim=True) - masses
        lengths = missing * heights / (math.pi / 4 * heights.square().sum(2, keepdim=True)).clamp(min=1e-30)
        lengths = lengths.clamp(0.5, REACHES[-1] * bins)

        def tail(end: int) -> Tensor:
            past, length = torch.arange(1.0, added[end] + 1), lengths[..., end, None]
            fallen = past * (bins + past) / (length * (bins + length))
            return ends[..., end, None] * (1 - fallen).clamp(min=0).sqrt()

        return torch.cat([tail(0).flip(2), x, tail(1)], 2)

    def _flattest_reach(self, x: Tensor, angles: Tensor) -> float:
        views, factor = spread(angles.numpy(), MOST_VIEWS), math.ceil(x.shape[-1] / CELLS)
        x = avg_pool1d(x[:, views], factor)
        bins, center = x.shape[-1], merged_place(self.measured.center, factor)
        added = self._at_ends(*[REACHES[-1] * bins] * 2)
        sides = center + 0.5, bins - 0.5 - center
        radius = min(side for side, is_open in zip(sides, self.open_ends, strict=True) if is_open)
        size, source = max(4, int(2 * radius)), self._source(factor)
        size = min(size, int(source / NEAREST_SOURCE)) if source else size
        radon = BandLimited(size, angles[views], bins + sum(added), 1.0, center + added[0], source)
        images = filtered_back_projection(radon, torch.cat([self._continued(x, r, added) for r in REACHES]))
        slopes = images.diff(dim=1)[:, :, 1:].hypot(images.diff(dim=2)[:, 1:])
        place = torch.linspace(-1, 1, size - 1)
        roughness = slopes[:, place[:, None] ** 2 + place**2 < 1].reshape(len(REACHES), -1).mean(1)
        return float(REACHES[int(roughness.argmin())])

    def _source(self, factor: int) -> float | None:
        """Its distance in cells of this many bins."""
        distance = self.measured.source_distance
        return distance and distance / self.measured.bin_width / factor

    def _shadow_of_outside(self, x: Tensor, angles: Tensor, views: np.ndarray) -> Tensor:
        room, degrees = self._at_ends(self.room, self.room), np.degrees(angles[views].numpy())
        wide = self._continued(x[:, views], self.reach, room)
        sketch = Sketch(wide, degrees, math.ceil(wide.shape[-1] / self.factor), source=self._source(1))
        problem = sketch.problem(degrees, self.measured.center + room[0], beyond=1)
        if self._sketched is None or not self._sketched.equals(problem.operator):  # it keeps its matrix
            self._sketched = problem.operator
        images = sketch.image(replace(problem, operator=self._sketched), negative=bool(x.sum() < 0))

        size, cell = images.shape[-1], sketch.factor * self.measured.bin_width
        past_edge = (torch.arange(size) - (size - 1) / 2).abs() - self.measured.size / 2 / cell
        inside = (FADE + 0.5 - past_edge).clamp(0, 1)
        # The detector of this projection is that of `radon`, in cells, with some to spare at each end.
        places = (torch.arange(self.radon.bins) - self.radon.center) / sketch.factor
        first, last = math.floor(places[0]) - MARGIN, math.ceil(places[-1]) + MARGIN
        every_view = replace(self._sketched, angles=angles, bins=last - first + 1, center=-first)
        weights = (-0.5 * ((places - torch.arange(first, last + 1)[:, None]) / BLUR) ** 2).softmax(0)
        return every_view(images * (1 - inside[:, None] * inside)) @ weights
