"""A scan's sinograms after their corrections, and the few that stand for all of them."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from proxlab.apps.reconstruct.cleaning import Cleaned, cleaned, freed_of_rings, holds_about, untouched
from proxlab.apps.reconstruct.scan import Scan
from proxlab.errors import require
from proxlab.solvers.imaging.fixed_point import CHUNK_PIXELS

MOST_PROBES = 4
SAMPLED_VALUES = 2**25
"""In a sample of the slices: 9 sinograms of a beamline, or 700 of 512 bins and 90 views."""


class Slices:
    """The probes are cleaned once and remembered. Only their rings are found again once the axis is known."""

    def __init__(self, scan: Scan, center: float | None, corrections: bool, rings: bool = True) -> None:
        self.scan, self.corrections, self.rings = scan, corrections, corrections and rings
        self.center = math.nan if center is None else center
        self.probed = _spread_over_object(scan)
        self.shown = max(self.probed, key=lambda index: scan.contrast[index])
        """The slice that the preview and the page show."""
        self.shown_as_read = scan[self.shown]
        self.with_rings: dict[int, Cleaned] = {}
        self.finished: dict[int, Cleaned] = {}

    def starting_at(self, first: int) -> Iterator[Cleaned]:
        if len(self.finished) == self.scan.slices:
            return (self.finished[index] for index in range(first, self.scan.slices))
        later = islice(enumerate(self.scan), first, None)
        return (self.finished.get(index) or self._finish(self._clean(x)) for index, x in later)

    def __getitem__(self, index: int) -> Cleaned:
        if index not in self.probed:
            return self._finish(self._clean(self.scan[index]))
        if index not in self.with_rings:
            x = self.shown_as_read if index == self.shown else self.scan[index]
            self.with_rings[index] = self._clean(x)
        if index not in self.finished:
            self.finished[index] = self._finish(self.with_rings[index])
        return self.finished[index]

    def set_axis(self, center: float) -> None:
        """What stays in its bins may be the object's if it is centred on the axis."""
        if self.corrections and center != self.center:
            self.center, self.finished = center, {}
            self.with_rings = {
                index: piece
                for index, piece in self.with_rings.items()
                if holds_about(piece, self.scan.angles, center)
            }

    def sample(self) -> list[Cleaned]:
        """All slices of a small stack, or the probes and some more. They are remembered for the solve."""
        slices = self.scan.slices
        count = min(slices, SAMPLED_VALUES // (self.scan.views * self.scan.bins))
        chosen = sorted({*self.probed, *_middles(slices, count).tolist()})
        self.finished |= {index: self[index] for index in chosen}
        return [self.finished[index] for index in chosen]

    def probes(self) -> tuple[Tensor, np.ndarray]:
        """Sinograms spread over the slices that hold the object, and the mask of the views that they keep."""
        probes = [self[index] for index in self.probed]
        usable = np.all([probe.usable for probe in probes], 0)
        require(
            usable.sum() >= max(2, len(usable) / 2),
            f"{np.sum(~usable)} of {len(usable)} views seem blocked: check layout=, flat= and dark=, "
            "or set corrections=false to keep them",
        )
        return torch.from_numpy(np.stack([probe.x[usable] for probe in probes])), usable

    def _clean(self, x: np.ndarray) -> Cleaned:
        if not self.corrections:
            return untouched(x)
        axis = (self.scan.bins - 1) / 2 if math.isnan(self.center) else self.center
        return cleaned(x, self.scan.angles, axis, float(self.scan.contrast.max()))

    def _finish(self, piece: Cleaned) -> Cleaned:
        return freed_of_rings(piece, self.scan.angles, self.center) if self.rings else piece


def _spread_over_object(scan: Scan) -> list[int]:
    full = np.flatnonzero(scan.contrast >= scan.contrast.max() / 2)
    count = min(len(full), MOST_PROBES, max(1, CHUNK_PIXELS // scan.bins**2))
    return full[_middles(len(full), count)].tolist()


def _middles(length: int, parts: int) -> np.ndarray:
    return (2 * np.arange(parts) + 1) * length // (2 * parts)
