"""The shipped model `general` on a user's scan: with negative values, and with `tv` to fall back on."""

from collections.abc import Iterator
from dataclasses import replace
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


class General(Stopping):
    """A slice that the network does not bring to rest is solved by `fallback` instead, if there is one."""

    fell_back: Tensor
    """For each slice of the last problem."""

    def __init__(self, *, network: Stopping, negative: bool, fallback: TV | None = None) -> None:
        super().__init__(depth=network.depth, tol=network.tol)
        self.network, self.negative, self.fallback = network, negative, fallback
        self.options = network.options | {"negative": negative, "fallback": fallback and fallback.options}

    def iterates(self, problem: Tomography) -> Iterator[Tensor]:
        raised, level = lifted(problem, self.negative)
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


def lifted(problem: Tomography, negative: bool) -> tuple[Tomography, Tensor | float]:
    """The scan of each image plus a level, and that level: the network gives no values below 0."""
    if not negative:
        return problem, 0.0
    level = HEADROOM * (-problem.start()).amax((1, 2), keepdim=True).clamp(min=0)
    return replace(problem, x=problem.x + level * problem.operator.chords), level
