"""A scan's sinograms after their corrections, and the few that stand for all of them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from proxlab.apps.reconstruct.cleaning import Cleaned, cleaned, untouched
from proxlab.apps.reconstruct.scan import Scan
from proxlab.errors import require
from proxlab.solvers.imaging.fixed_point import CHUNK_PIXELS

MOST_PROBES = 4


class Slices:
    def __init__(self, scan: Scan, center: float | None, corrections: bool) -> None:
        self.scan, self.corrections = scan, corrections
        self.center = (scan.bins - 1) / 2 if center is None else center

    def __len__(self) -> int:
        return self.scan.slices

    def __iter__(self) -> Iterator[Cleaned]:
        return map(self._cleaned, self.scan)

    def probes(self) -> tuple[Tensor, np.ndarray]:
        """Sinograms spread over the slices that hold the object, and the mask of the views that they keep."""
        contrast = self.scan.contrast
        full = np.flatnonzero(contrast >= contrast.max() / 2)
        count = min(len(full), MOST_PROBES, max(1, CHUNK_PIXELS // self.scan.bins**2))
        picked = full[(2 * np.arange(count) + 1) * len(full) // (2 * count)]
        probes = [self._cleaned(self.scan[int(index)]) for index in picked]
        usable = np.all([probe.usable for probe in probes], 0)
        require(
            usable.sum() >= max(2, len(usable) / 2),
            f"{np.sum(~usable)} of {len(usable)} views seem blocked: check layout=, flat= and dark=, "
            "or set corrections=false to keep them",
        )
        return torch.from_numpy(np.stack([probe.x[usable] for probe in probes])), usable

    def _cleaned(self, x: np.ndarray) -> Cleaned:
        if not self.corrections:
            return untouched(x)
        return cleaned(x, self.scan.angles, self.center, float(self.scan.contrast.max()))
