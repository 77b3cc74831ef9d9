"""What the imaging data sets share: an endless, repeatable stream of training batches."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import torch

from proxlab.data.base import ProblemData, Split
from proxlab.errors import is_number, require
from proxlab.ops.record import fingerprint

LARGEST_SIZE = 2048
TRAIN, VAL, TEST = range(3)
"""Each split has random numbers of its own."""
PREFETCHED = 8
"""Batches that are kept ready for a GPU."""


class ImagingData(ProblemData):
    """Square images of side `size`, with their noisy measurements."""

    settling = 0.04
    """The weight of a fixed-point network's last move in its training loss. Charging for the move makes the
    step contract faster, which matters most where much of an image is not measured. Four times as much
    teaches the network on MRI to stand still instead."""

    def __init__(self, *, size: int, noise: float, seed: int) -> None:
        super().__init__()
        require(
            isinstance(size, int) and 8 <= size <= LARGEST_SIZE, f"data.size={size} must be from 8 to 2048"
        )
        require(is_number(noise) and 0 <= noise <= 1, f"data.noise={noise} must be a fraction from 0 to 1")
        self.noise, self.seed = noise, seed

    def batches(self, n: int, rng: np.random.Generator) -> Iterator[Split]:
        """Endless batches of n random training samples."""
        while True:
            yield self.draw(n, rng)

    def draw(self, n: int, rng: np.random.Generator) -> Split:
        raise NotImplementedError

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def train_dataloader(self) -> "_Stream":
        assert self.trainer is not None
        return _Stream(self, self.trainer.lightning_module)

    def transfer_batch_to_device(self, batch: Split, device: torch.device, dataloader_idx: int) -> Split:
        self.batch_on_cpu = batch  # `varied` works where the batch was made
        return batch.to(device)

    def fingerprint(self) -> str:
        return fingerprint(*self.splits, self.noise, self.seed)


class _Stream:
    """An epoch's batches. They depend on the seed, the epoch and the process alone, so a fit can resume."""

    def __init__(self, data: ImagingData, training: Any) -> None:
        self.data, self.training = data, training

    def __iter__(self) -> Iterator[Split]:
        rng = self.data.random(TRAIN, self.training.current_epoch, self.training.global_rank)
        batches = islice(self.data.batches(self.training.batch_size, rng), len(self))
        # On the CPU, a second thread would only take a core from training.
        yield from batches if self.training.device.type == "cpu" else _prefetched(batches)

    def __len__(self) -> int:
        # Without a length Lightning would fetch ahead, before a resumed fit knows its epoch.
        return self.training.steps


def _prefetched(batches: Iterator[Split]) -> Iterator[Split]:
    """The same batches, made by another thread while the earlier ones are in use."""
    with ThreadPoolExecutor(1) as maker:
        pending = deque(maker.submit(next, batches, None) for _ in range(PREFETCHED))
        while (batch := pending.popleft().result()) is not None:
            pending.append(maker.submit(next, batches, None))
            yield batch


def require_views(views: int) -> None:
    require(isinstance(views, int) and 1 <= views <= 10_000, f"data.views={views} must be from 1 to 10000")


def require_counts(n_val: int, n_test: int, pixels: int) -> None:
    counts = (n_val, n_test)
    require(
        all(isinstance(n, int) and n >= 1 for n in counts),
        "data.n_val and data.n_test must each be at least 1",
    )
    require(sum(counts) * pixels <= 2**29, "data.n_val and data.n_test ask for over 2 GB of images")
