"""A scan's sinograms after their corrections, and the few that stand for all of them."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.apps.reconstruct.cleaning import Cleaned, cleaned, freed_of_rings, holds_about, untouched
from proxlab.apps.reconstruct.scan import Scan
from proxlab.errors import require
from proxlab.solvers.imaging.fixed_point import CHUNK_PIXELS

MOST_PROBES = 4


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
        self.notes: list[tuple[np.ndarray, dict[str, Any]]] = []
        """The usable views and the corrections of each slice that is kept on disk."""

    def __iter__(self) -> Iterator[Cleaned]:
        if self.notes:
            self.file.seek(0)
            return (Cleaned(np.load(self.file), *note) for note in self.notes)
        return self.starting_at(0)

    def starting_at(self, first: int) -> Iterator[Cleaned]:
        if len(self.probed) == self.scan.slices:
            return map(self.__getitem__, self.probed[first:])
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

    def keep_on_disk(self, folder: Path | None, stack: ExitStack) -> None:
        """Clean the slices once for several passes, into a nameless file that lasts as long as `stack`.

        The file may take half of the free space in `folder`, or in the system's temporary one: the images
        need the other half. Where it cannot be written, each pass cleans the slices again.
        """
        if len(self.probed) == self.scan.slices:
            return
        size = 4 * self.scan.slices * self.scan.views * self.scan.bins  # float32
        with suppress(OSError), ExitStack() as writing:
            if 2 * size < shutil.disk_usage(folder or tempfile.gettempdir()).free:
                self.file, notes = writing.enter_context(tempfile.TemporaryFile(buffering=0, dir=folder)), []
                for x, usable, corrections in self:
                    np.save(self.file, x)
                    notes.append((usable, corrections))
                self.notes = notes
                stack.push(writing.pop_all())  # only a whole file stays open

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
    return full[(2 * np.arange(count) + 1) * len(full) // (2 * count)].tolist()
