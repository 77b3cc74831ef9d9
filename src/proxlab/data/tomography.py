"""What the CT data sets share: the simulated scanner and the stream of training batches."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import ProblemData, Split
from proxlab.errors import require
from proxlab.ops.radon import Radon
from proxlab.ops.record import fingerprint
from proxlab.problems.tomography import Tomography

LARGEST_SIZE = 2048
TRAIN, VAL, TEST = range(3)
"""Each split has random numbers of its own."""


class TomographyData(ProblemData):
    """Images of side `size`, measured from `views` directions as x = Au·(1 + noise·n), n standard normal."""

    poses = Tomography

    def __init__(self, *, size: int, views: int, noise: float, seed: int) -> None:
        super().__init__()
        require(
            isinstance(size, int) and 8 <= size <= LARGEST_SIZE, f"data.size={size} must be from 8 to 2048"
        )
        require(
            isinstance(views, int) and 1 <= views <= 10_000, f"data.views={views} must be from 1 to 10000"
        )
        require(0 <= noise <= 1, f"data.noise={noise} must be a fraction from 0 to 1")
        self.operator = Radon.standard(size, views)
        self.noise, self.seed = noise, seed

    def batches(self, n: int, rng: np.random.Generator) -> Iterator[Split]:
        """Endless batches of n random training samples."""
        raise NotImplementedError

    def measure(self, images: Tensor, rng: np.random.Generator) -> Split:
        return Split(simulate(self.operator, images, self.noise, rng), images)

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def train_dataloader(self) -> "_Stream":
        assert self.trainer is not None
        return _Stream(self, self.trainer.lightning_module)

    def transfer_batch_to_device(self, batch: Split, device: torch.device, dataloader_idx: int) -> Split:
        self.operator = self.operator.to(device)  # once, so that its matrix is built once
        return Split(replace(batch.problem, operator=self.operator), batch.truth).to(device)

    def fingerprint(self) -> str:
        return fingerprint(*self.splits, self.noise, self.seed)


class _Stream:
    """An epoch's batches. They depend on the seed, the epoch and the process alone, so a fit can resume."""

    def __init__(self, data: TomographyData, training: Any) -> None:
        self.data, self.training = data, training

    def __iter__(self) -> Iterator[Split]:
        rng = self.data.random(TRAIN, self.training.current_epoch, self.training.global_rank)
        yield from islice(self.data.batches(self.training.batch_size, rng), len(self))

    def __len__(self) -> int:
        # Without a length Lightning would fetch ahead, before a resumed fit knows its epoch.
        return self.training.steps


def simulate(
    radon: Radon, images: Tensor, noise: float, rng: np.random.Generator, even: bool = False
) -> Tomography:
    """Noise in proportion to each ray's value or, if `even`, to the mean of all rays."""
    clean = radon(images)
    level = clean.mean((1, 2), keepdim=True) if even else clean
    normal = torch.from_numpy(rng.standard_normal(clean.shape, np.float32)).to(clean)
    return Tomography(radon, clean + noise * level * normal)
