"""What data sets share whose scanner changes from batch to batch, and whose objects are finer than pixels."""

import gc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from proxlab.data.base import Split
from proxlab.data.imaging.base import ImagingData
from proxlab.ops.device import send
from proxlab.ops.radon import Radon
from proxlab.ops.record import per_record
from proxlab.problems.tomography import Tomography
from proxlab.processes import die_with_parent

FINER = 2
"""Objects are drawn on a grid this many times finer than the images."""
SCANNERS = 16
"""An epoch draws this many, which take turns."""
MOST_PROCESSES = 12
"""That draw objects for one training process."""


class Objects(NamedTuple):
    """A batch before it is measured."""

    scanner: Radon
    fine: Tensor
    seed: int


class ManyScanners(ImagingData):
    """A subclass gives `scanner`, `objects` and `measure`. Objects are drawn on the CPU, and measured
    where the solver trains."""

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
        on_gpu = self.trainer is not None and self.trainer.lightning_module.on_gpu
        # Threads would compete with training for Python's lock. On the CPU, training needs most cores.
        processes = min(torch.get_num_threads() * (3 if on_gpu else 1) // 4, MOST_PROCESSES)
        drawings: DataLoader = DataLoader(
            _Drawings(self, scanners, n),
            batch_size=None,
            sampler=((turn, rng.spawn(1)[0]) for turn in cycle(range(SCANNERS))),
            collate_fn=tuple,
            num_workers=processes,
            multiprocessing_context="fork" if processes else None,
            worker_init_fn=_start_drawing,
            generator=torch.Generator(),  # or it would draw from the global one
        )
        for scanner, (fine, seed) in zip(cycle(scanners), drawings):
            yield Objects(scanner, torch.from_numpy(fine), seed)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Split:
        return super().transfer_batch_to_device(self.measured(batch, device), device, dataloader_idx)


@dataclass
class _Drawings(Dataset):
    """Gives arrays, since tensors would travel through shared memory, of which a container has little."""

    data: ManyScanners
    scanners: list[Radon]
    n: int

    def __getitem__(self, order: tuple[int, np.random.Generator]) -> tuple[np.ndarray, int]:
        turn, rng = order
        _, fine, seed = self.data.drawn(self.scanners[turn], self.n, rng)
        return fine.numpy(), seed


def _start_drawing(_: int) -> None:
    gc.freeze()  # a forked process must not free the GPU's tensors
    die_with_parent()  # torch's own watch would wait for ever on a full pipe


def line_integrals(scanner: Radon, fine: Tensor) -> Tensor:
    """What the scanner measures of objects on the finer grid, in the lengths of its own pixels."""
    return _finer(scanner).by_strips(fine) / FINER


@per_record  # a projector keeps its matrix
def _finer(scanner: Radon) -> Radon:
    source = scanner.source_distance and FINER * scanner.source_distance
    return replace(
        scanner, size=FINER * scanner.size, bin_width=FINER * scanner.bin_width, source_distance=source
    )
