"""What the CT data sets share: the simulated scanner and the stream of training batches."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import ProblemData, Split
from proxlab.errors import is_number, require
from proxlab.ops.radon import Radon, even_angles
from proxlab.ops.record import fingerprint
from proxlab.problems.tomography import Tomography

LARGEST_SIZE = 2048
TRAIN, VAL, TEST = range(3)
"""Each split has random numbers of its own."""

NOISE_FACTORS = (0.2, 3.0)
"""A varied batch has between these times the data set's noise, evenly on a logarithmic scale."""
EVEN_NOISE_SHARE = 0.25
"""This share of the varied batches has the same noise on every ray."""
PREFETCHED = 8
"""Batches that are kept ready for a GPU."""


class TomographyData(ProblemData):
    """Images of side `size`, measured from `views` directions as x = Au·(1 + noise·n), n standard normal.

    For other physics, a subclass replaces `operator` or overrides `measure`. Training follows both.
    """

    poses = Tomography
    even_noise = False

    def __init__(self, *, size: int, views: int, noise: float, seed: int) -> None:
        super().__init__()
        require(
            isinstance(size, int) and 8 <= size <= LARGEST_SIZE, f"data.size={size} must be from 8 to 2048"
        )
        require(
            isinstance(views, int) and 1 <= views <= 10_000, f"data.views={views} must be from 1 to 10000"
        )
        require(is_number(noise) and 0 <= noise <= 1, f"data.noise={noise} must be a fraction from 0 to 1")
        self.operator = Radon.standard(size, views)
        self.noise, self.seed = noise, seed

    def batches(self, n: int, rng: np.random.Generator) -> Iterator[Split]:
        """Endless batches of n random training samples."""
        raise NotImplementedError

    def measure(self, images: Tensor, rng: np.random.Generator) -> Split:
        return Split(simulate(self.operator, images, self.noise, rng, self.even_noise), images)

    def varied(self, batch: Split, factor: float, rng: np.random.Generator) -> Split:
        """A training batch as `measure` sees it from `factor` times the views, with another noise level.

        Sinograms that `measure` did not make have physics that it does not know, and stay as they are.
        """
        if not self._measures_its_batches:
            return batch
        if factor not in self._scanners:
            angles = resampled(self.operator.angles, max(1, round(factor * self.operator.views)))
            self._scanners[factor] = replace(self.operator, angles=angles)
        variant = copy(self)
        variant.operator = self._scanners[factor]
        variant.noise = self.noise * np.exp(rng.uniform(*np.log(NOISE_FACTORS)))
        variant.even_noise = rng.random() < EVEN_NOISE_SHARE or self.even_noise
        assert batch.truth is not None
        return variant.measure(batch.truth, rng)

    @cached_property
    def _scanners(self) -> dict[float, Radon]:
        return {}

    @cached_property
    def _measures_its_batches(self) -> bool:
        """Tried on a copy whose `measure` gives a constant, which must reach the batch unchanged."""

        def constant(images: Tensor, rng: np.random.Generator) -> Split:
            x = torch.full((len(images), self.operator.views, self.operator.bins), math.pi)
            return Split(Tomography(self.operator, x), images)

        trial = copy(self)
        trial.measure = constant  # type: ignore[method-assign]
        return bool((next(trial.batches(1, self.random(TRAIN))).problem.x == math.pi).all())

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def train_dataloader(self) -> "_Stream":
        assert self.trainer is not None
        return _Stream(self, self.trainer.lightning_module)

    def transfer_batch_to_device(self, batch: Split, device: torch.device, dataloader_idx: int) -> Split:
        return batch.to(device)

    def fingerprint(self) -> str:
        return fingerprint(*self.splits, self.noise, self.seed)


class _Stream:
    """An epoch's batches. They depend on the seed, the epoch and the process alone, so a fit can resume."""

    def __init__(self, data: TomographyData, training: Any) -> None:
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
        ahead = deque(maker.submit(next, batches, None) for _ in range(PREFETCHED))
        while (batch := ahead.popleft().result()) is not None:
            ahead.append(maker.submit(next, batches, None))
            yield batch


def resampled(angles: Tensor, views: int) -> Tensor:
    """Another number of views over the same directions: none falls outside the arc, or into a gap in it."""
    if torch.allclose(angles, even_angles(len(angles)).to(angles)):
        return even_angles(views)
    given = angles.sort().values
    places = torch.linspace(0, len(given) - 1, views, dtype=given.dtype)
    below, above = given[places.floor().long()], given[places.ceil().long()]
    in_gap = above - below > 2 * given.diff().median()
    return torch.where(in_gap, given[places.round().long()], below.lerp(above, places.frac()))


def simulate(
    radon: Radon, images: Tensor, noise: float, rng: np.random.Generator, even: bool = False
) -> Tomography:
    """Noise in proportion to each ray's value or, if `even`, to the mean of all rays."""
    clean = radon(images)
    level = clean.mean((1, 2), keepdim=True) if even else clean
    normal = torch.from_numpy(rng.standard_normal(clean.shape, np.float32)).to(clean)
    return Tomography(radon, clean + noise * level * normal)
