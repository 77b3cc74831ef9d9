"""What data sets share whose scanner changes from batch to batch, and whose objects are finer than pixels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import joblib
import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import Split
from proxlab.data.imaging.base import ImagingData, made_ahead
from proxlab.ops.device import send
from proxlab.ops.radon import Radon
from proxlab.ops.record import per_record
from proxlab.problems.tomography import Tomography

FINER = 2
"""Objects are drawn on a grid this many times finer than the images."""
SCANNERS = 16
"""An epoch draws this many, which take turns."""


class Objects(NamedTuple):
    """A batch before it is measured."""

    scanner: Radon
    fine: Tensor
    seed: int


class ManyScanners(ImagingData):
    """A subclass gives `scanner`, `objects` and `measure`. Objects are drawn by the CPU's threads, and
    measured where the solver trains."""

    poses = Tomography
    settling = 0.02

    def scanner(self, turn: int, rng: np.random.Generator) -> Radon:
        """A random one for this turn of `SCANNERS`, by which an epoch can cover every kind."""
        raise NotImplementedError

    def objects(self, scanner: Radon, n: int, rng: np.random.Generator) -> Tensor:
        """About n images, `FINER` times the scanner's size."""
        raise NotImplementedError

    def measure(self, scanner: Radon, fine: Tensor, random: torch.Generator) -> Split:
        """The objects' sinograms and true images, computed on their device."""
        raise NotImplementedError

    def drawn(self, scanner: Radon, n: int, rng: np.random.Generator) -> Objects:
        return Objects(scanner, self.objects(scanner, n, rng), int(rng.integers(2**62)))

    def measured(self, batch: Objects, device: torch.device | str = "cpu") -> Split:
        random = torch.Generator(device if torch.device(device).type == "cuda" else "cpu")
        random.manual_seed(batch.seed)
        where = random.device
        return self.measure(batch.scanner.to(where), send(batch.fine, where), random).to(device)

    def batches(self, n: int, rng: np.random.Generator) -> Iterator[Any]:
        scanners = [self.scanner(turn, rng) for turn in range(SCANNERS)]
        threads = max(joblib.cpu_count() // 2, 1)
        draws = (partial(self.drawn, scanner, n, rng.spawn(1)[0]) for scanner in cycle(scanners))
        return made_ahead(draws, threads, ahead=2 * (threads - 1))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Split:
        return super().transfer_batch_to_device(self.measured(batch, device), device, dataloader_idx)


def line_integrals(scanner: Radon, fine: Tensor) -> Tensor:
    """What the scanner measures of objects on the finer grid, in the lengths of its own pixels."""
    return _finer(scanner).by_strips(fine) / FINER


@per_record  # a projector keeps its matrix
def _finer(scanner: Radon) -> Radon:
    source = scanner.source_distance and FINER * scanner.source_distance
    return replace(
        scanner, size=FINER * scanner.size, bin_width=FINER * scanner.bin_width, source_distance=source
    )
