"""Random ellipses, the phantoms of the F-FPN paper."""

import math

import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import Split, Splits
from proxlab.data.imaging.base import TEST, VAL, require_counts
from proxlab.data.imaging.tomography import TomographyData
from proxlab.ops.jit import jit


class Ellipses(TomographyData):
    """Training images are never repeated."""

    def __init__(
        self,
        *,
        size: int = 128,
        views: int = 30,
        noise: float = 0.015,
        arc: float | None = None,
        photons: float | None = None,
        source_distance: float | None = None,
        n_val: int = 16,
        n_test: int = 16,
        seed: int = 0,
    ) -> None:
        super().__init__(
            size=size,
            views=views,
            noise=noise,
            seed=seed,
            arc=arc,
            photons=photons,
            source_distance=source_distance,
        )
        require_counts(n_val, n_test, size**2)
        self.n_val, self.n_test = n_val, n_test

    def draw(self, n: int, rng: np.random.Generator) -> Split:
        return self.measure(random_ellipses(n, self.operator.size, rng), rng)

    def load(self) -> Splits:
        val = self.draw(self.n_val, self.random(VAL))
        return Splits(None, val, self.draw(self.n_test, self.random(TEST)) if self.reads_test else val)


def random_ellipses(n: int, size: int, rng: np.random.Generator) -> Tensor:
    """Sums of Poisson(100) ellipses on [−1, 1]², each image scaled to [0, 1]."""
    images = np.zeros((n, size, size), np.float32)
    for image in images:
        count = rng.poisson(100)
        values = (rng.random(count) - 0.5) * rng.exponential(0.4, count)
        axes, centres = rng.exponential(0.2, (count, 2)), rng.uniform(-0.5, 0.5, (count, 2))
        _paint(image, values, axes, centres, rng.uniform(0, 2 * math.pi, count))
        image -= image.min()
        image /= image.max() or 1
    return torch.from_numpy(images)


@jit(nogil=True)
def _paint(
    image: np.ndarray, values: np.ndarray, axes: np.ndarray, centres: np.ndarray, turns: np.ndarray
) -> None:
    half = (len(image) - 1) / 2
    for e in range(len(values)):
        cos, sin = math.cos(turns[e]), math.sin(turns[e])
        a, b = axes[e, 0] ** 2, axes[e, 1] ** 2
        reach = a * cos**2 + b * sin**2  # the squared half-extent along x
        for i in range(len(image)):
            x = i / half - 1 - centres[e, 0]
            if x * x < reach:
                middle = centres[e, 1] + x * (a - b) * cos * sin / reach
                chord = math.sqrt(a * b * (reach - x * x)) / reach
                first, last = math.ceil((middle - chord + 1) * half), math.floor((middle + chord + 1) * half)
                image[i, max(first, 0) : max(last + 1, 0)] += values[e]
