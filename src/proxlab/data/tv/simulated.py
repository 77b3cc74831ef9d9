"""The TV paper's simulation: piecewise-constant signals seen through a Gaussian matrix."""

import math

import torch

from proxlab.data.base import Splits
from proxlab.data.regression import RegressionData
from proxlab.errors import require
from proxlab.ops.linear import Dense

MAX_ENTRIES = 2 * 10**8


class Simulated(RegressionData):
    """x = ALz + noise, scaled to λmax = 1. A is (m, k) with unit columns; z has `nonzeros` normal entries.

    Half of the n signals test. `test_snr` and `test_nonzeros` move that half away from the training set.
    """

    def __init__(
        self,
        *,
        lam: float,
        lam_scale: str = "signal",
        n: int = 2000,
        k: int = 8,
        m: int = 5,
        nonzeros: int = 2,
        snr: float = 1.0,
        test_nonzeros: int | None = None,
        test_snr: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(lam=lam, lam_scale=lam_scale)
        self.n, self.k, self.m, self.seed = n, k, m, seed
        self.nonzeros = nonzeros, nonzeros if test_nonzeros is None else test_nonzeros
        self.snr = snr, snr if test_snr is None else test_snr
        for key, size in {"n": n, "k": k, "m": m}.items():
            require(isinstance(size, int) and size >= 2, f"data.{key}={size} must be a whole number from 2")
        require(max(n * k, n * m, m * k) <= MAX_ENTRIES, f"an array would pass {MAX_ENTRIES:,} entries")
        for count in self.nonzeros:
            require(count in range(1, k + 1), f"data.nonzeros={count} must be from 1 to data.k={k}")
        for ratio in self.snr:
            require(isinstance(ratio, int | float) and ratio > -math.inf, f"data.snr={ratio} must be in dB")

    def load(self) -> Splits:
        generator = torch.Generator().manual_seed(self.seed)

        def normal(*shape: int) -> torch.Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float64)

        def by_half(values: tuple[float, float]) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.float64)[(torch.arange(self.n) >= n_train).long(), None]

        n_train = self.n // 2
        operator = Dense(torch.nn.functional.normalize(normal(self.m, self.k), dim=0))
        support = normal(self.n, self.k).argsort() < by_half(self.nonzeros)
        u = (normal(self.n, self.k) * support).cumsum(1)
        clean = operator(u)
        noise = torch.nn.functional.normalize(normal(self.n, self.m))
        x = clean + noise * clean.norm(dim=1, keepdim=True) * 10 ** (-by_half(self.snr) / 20)
        scale = self.poses.pose(operator, x, 1.0).mu[:, None]
        scale = torch.where(scale > 0, scale, 1.0)
        return self.split(operator, x / scale, n_train, u / scale)
