"""The Helsinki Tomography Challenge 2022: generated discs to train on, and measured ones to score."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import avg_pool2d

from proxlab.data.base import Split, Splits
from proxlab.data.imaging.base import TEST, VAL, require_counts
from proxlab.data.imaging.disc_readings import NOISE, readings_of
from proxlab.data.imaging.discs import images_of, random_depth
from proxlab.data.imaging.htc_files import DISCS, measured_discs
from proxlab.data.imaging.scanners import ManyScanners
from proxlab.errors import is_number, require, require_choice
from proxlab.ops.radon import Radon
from proxlab.problems.disc_frame import COARSER, binned, framed_scanner
from proxlab.problems.discs import PIXEL, SIZE, DiscScan, centred_arc, helsinki_scanner, linearised

ARCS = (
    (30, 30), (60, 60), (40, 40), (90, 90), (30, 30), (50, 50), (30, 40), (70, 80),
    (30, 30), (55, 70), (40, 40), (80, 100), (30, 30), (45, 55), (30, 45), (100, 420),
)  # fmt: skip
"""For each turn of training, the shortest and the longest arc, in degrees. Short arcs are the hard ones."""


class Helsinki(ManyScanners):
    """Training draws its own arcs and never reads `path`. Scored discs are turned with their arc, so that its
    middle is at 0° and all share one scanner."""

    poses = DiscScan
    settling = 0.01

    def __init__(
        self,
        *,
        path: str | None = None,
        discs: str = "others",
        arc: float = 60,
        start: float = 0,
        starts: int = 1,
        n_val: int = 8,
        n_test: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__(size=SIZE, noise=NOISE, seed=seed)
        require_counts(n_val, n_test, SIZE**2)
        require(is_number(arc) and 1 <= arc <= 360, f"data.arc={arc} must be from 1 to 360 degrees")
        require_choice("data.discs", discs, DISCS)
        require(is_number(start) and math.isfinite(start), f"data.start={start} must be an angle in degrees")
        require(isinstance(starts, int) and 1 <= starts <= 72, f"data.starts={starts} must be from 1 to 72")
        self.folder = None if path is None else Path(str(path)).expanduser()
        self.discs, self.arc = discs, arc
        self.starts = [start + 360 * k / starts for k in range(starts)]
        self.operator, self.n_val, self.n_test = helsinki_scanner(centred_arc(arc)), n_val, n_test

    def load(self) -> Splits:
        if self.folder is None:
            return Splits(None, self._generated(self.n_val, VAL), self._generated(self.n_test, TEST))
        val = self._measured(self.folder, "ta")
        return Splits(None, val, self._measured(self.folder, self.discs) if self.reads_test else val)

    def scanner(self, turn: int, rng: Generator) -> Radon:
        return framed_scanner(centred_arc(min(rng.uniform(*ARCS[turn]), 360)))

    def objects(self, scanner: Radon, n: int, rng: Generator) -> Tensor:
        """As coarse depths, which `measure` turns into images on its device."""
        return torch.from_numpy(np.stack([random_depth(rng) for _ in range(n)]))

    def measure(self, scanner: Radon, fine: Tensor, random: torch.Generator) -> Split:
        fine = images_of(fine)
        whole = replace(helsinki_scanner(torch.zeros(1)), angles=scanner.angles)
        return Split(binned(_scanned(whole, fine, random), scanner), avg_pool2d(fine, COARSER))

    def _measured(self, folder: Path, discs: str) -> Split:
        readings, truth = measured_discs(folder, discs, self.arc, self.starts)
        return Split(linearised(self.operator, readings), truth)

    def _generated(self, n: int, stream: int) -> Split:
        _, depths, seed = self.drawn(self.operator, n, self.random(stream))
        discs = images_of(depths)
        return Split(_scanned(self.operator, discs, torch.Generator().manual_seed(seed)), discs)


def _scanned(scanner: Radon, discs: Tensor, random: torch.Generator) -> DiscScan:
    return linearised(scanner, readings_of(PIXEL * scanner.by_strips(discs), random))
