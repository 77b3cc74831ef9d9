"""The shipped model `general` on a user's scan: with negative values, and with `tv` to fall back on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from proxlab.errors import DivergedError
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import last
from proxlab.solvers.imaging.stopping import Stopping
from proxlab.solvers.imaging.tv import TV

HEADROOM = 1.5
"""An image with negative values is raised by this many times the depth of its smooth first estimate."""


@dataclass(frozen=True, eq=False)
class _Noisier(Tomography):
    factor: float

    def variance(self, scale: Tensor) -> Tensor:
        return self.factor**2 * super().variance(scale)


class General(Stopping):
    """A slice that the network does not bring to rest is solved by `fallback` instead, if there is one."""

    fell_back: Tensor
    """For each slice of the last problem."""

    def __init__(
        self, *, network: Stopping, negative: bool, noise_factor: float = 1.0, fallback: TV | None = None
    ) -> None:
        """The network is told of `noise_factor` times the noise that the views' roughness shows."""
        super().__init__(depth=network.depth, tol=network.tol)
        self.network, self.negative, self.noise_factor = network, negative, noise_factor
        self.fallback = fallback
        self.options |= {"network": network.options, "fallback": fallback and fallback.options}

    def posed(self, problem: Tomography) -> tuple[Tomography, Tensor | float]:
        """The network's problem, and the level by which its images are raised: it gives no values below 0."""
        if not self.negative:
            return _Noisier(problem.operator, problem.x, self.noise_factor), 0.0
        level = HEADROOM * (-problem.start()).amax((1, 2), keepdim=True).clamp(min=0)
        raised = problem.x + level * problem.operator.chords
        return _Noisier(problem.operator, raised, self.noise_factor), level

    def iterates(self, problem: Tomography) -> Iterator[Tensor]:
        raised, level = self.posed(problem)
        u = problem.blank()
        try:
            for raised_u in self.network.iterates(raised):
                yield (u := raised_u - level)
            self.converged = self.network.converged
        except DivergedError:
            if self.fallback is None:
                raise
            self.converged = torch.zeros(len(problem), dtype=torch.bool)
        self.fell_back = ~self.converged & (self.fallback is not None)
        if self.fallback is not None and self.fell_back.any():
            rows = self.fell_back.nonzero()[:, 0]
            u = u.index_copy(0, rows, last(self.fallback.iterates(problem[rows])))
            self.converged = self.converged.index_copy(0, rows, self.fallback.converged)
            yield u

    def outcomes(self) -> dict[str, list[Any]]:
        solvers = ["tv" if fell_back else "ffpn" for fell_back in self.fell_back.tolist()]
        return super().outcomes() | ({"solver": solvers} if self.fallback else {})
