"""Images through a linear operator, with Gaussian noise. A subclass gives the operator."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from proxlab.data.base import Split, Splits
from proxlab.data.imaging.base import TEST, TRAIN, VAL, ImagingData, require_counts
from proxlab.data.imaging.pictures import Generated, Stored
from proxlab.errors import require
from proxlab.ops.linear import Operator
from proxlab.ops.record import fingerprint
from proxlab.ops.sampling import to_channels
from proxlab.problems.imaging import GaussianImaging

MOST_CHANNELS = 32
PHASE_KNOTS = 3
"""A real image is made complex by a phase that is smooth between this many random values a side."""


class LinearImaging(ImagingData):
    """x = Au + noise·‖A‖·n, with n standard normal, for images u within [0, 1]."""

    poses = GaussianImaging

    def __init__(
        self,
        *,
        path: str | None = None,
        size: int = 128,
        channels: int = 1,
        complex: bool = False,
        noise: float = 0.01,
        n_val: int = 16,
        n_test: int = 16,
        seed: int = 0,
    ) -> None:
        super().__init__(size=size, noise=noise, seed=seed)
        require(
            type(channels) is int and 1 <= channels <= MOST_CHANNELS,
            f"data.channels={channels} must be a whole number from 1 to {MOST_CHANNELS}",
        )
        require(isinstance(complex, bool), f"data.complex={complex} must be true or false")
        require_counts(n_val, n_test, channels * size**2)
        self.path = None if path is None else Path(path).expanduser()
        require(self.path is None or self.path.exists(), f"data.path={path} does not exist")
        self.size, self.channels, self.is_complex = size, channels, complex
        self.n_val, self.n_test = n_val, n_test
        self.private = path is not None  # type: ignore[misc]

    def build_operator(self) -> Operator:
        raise NotImplementedError

    @cached_property
    def operator(self) -> Operator:
        return self.build_operator()

    @cached_property
    def images(self) -> Generated | Stored:
        if self.path is None:
            return Generated(self.channels, self.size)
        images = Stored(self.path, self.channels, self.size, self.reads_test)
        require(self.is_complex or not images.is_complex, f"{self.path} is complex: set data.complex=true")
        return images

    @property
    def shape(self) -> tuple[int, ...]:
        channels = self.channels * (2 if self.is_complex else 1)
        return (self.size, self.size) if channels == 1 else (channels, self.size, self.size)

    def load(self) -> Splits:
        val = self._drawn(VAL, self.n_val, self.random(VAL))
        test = self._drawn(TEST, self.n_test, self.random(TEST)) if self.reads_test else val
        return Splits(None, val, test)

    def draw(self, n: int, rng: np.random.Generator) -> Split:
        return self._drawn(TRAIN, n, rng)

    def measure(self, images: Tensor, rng: np.random.Generator) -> Split:
        clean, sigma = self.operator(images), self.noise * self.operator.squared_norm**0.5
        x = clean + sigma * self.observed(torch.from_numpy(rng.standard_normal(clean.shape, np.float32)))
        signed = self.images.signed
        problem = GaussianImaging(self.operator, x, self.shape, sigma, signed, self.is_complex)
        return Split(problem, images)

    def observed(self, noise: Tensor) -> Tensor:
        """The noise, without what falls on entries of x that measure nothing."""
        return noise

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), self.images.fingerprint())

    def _drawn(self, part: int, n: int, rng: np.random.Generator) -> Split:
        images = self.images.draw(part, n, rng)
        if self.is_complex:
            images = to_channels(images if images.is_complex() else _with_phase(images, rng))
        return self.measure(images.reshape(n, *self.shape), rng)


def _with_phase(images: Tensor, rng: np.random.Generator) -> Tensor:
    n, size = len(images), images.shape[-1]
    knots = rng.uniform(-math.pi, math.pi, (n, 1, 1, 1)) + rng.normal(
        0, 0.5, (n, 1, PHASE_KNOTS, PHASE_KNOTS)
    )
    phase = interpolate(torch.from_numpy(knots).float(), size, mode="bicubic", align_corners=True)
    return images * torch.polar(torch.ones_like(phase), phase)
