"""F-FPN as published by Heaton, Wu Fung, Gibali and Yin (2021), and their unrolled network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from proxlab.errors import require, require_choice
from proxlab.ops.sampling import as_channels
from proxlab.problems.imaging import Imaging, Rows, Step
from proxlab.problems.tomography import Tomography
from proxlab.solvers.ct.projections import PROJECTIONS
from proxlab.solvers.imaging.fixed_point import FixedPoint
from proxlab.solvers.imaging.own_regulariser import TYPICAL, OwnRegulariser

BOUND = 10.0
"""The authors clamp their regularisers' output here."""
DAMPINGS = {"drop": 0.01, "block": 0.5}
"""Without rays, both are the problem's data step, damped by this share of ‖A‖²: one nearly projects."""


class FFPNPaper(FixedPoint):
    """u ← P(R(u)). The layers are named as in the authors' files, so that those load as they are."""

    named_parts = ("regulariser",)

    def __init__(
        self,
        *,
        depth: int,
        tol: float = 1e-5,
        regulariser: str | dict[str, Any] = "ellipses",
        projection: str = "drop",
    ) -> None:
        super().__init__(depth=depth, tol=tol)
        require_choice("solver.projection", projection, PROJECTIONS)
        self.regulariser, self.projection, self.lowest = regulariser, projection, 0.0
        self.own = OwnRegulariser(regulariser) if isinstance(regulariser, dict) else None
        self.convs = nn.ModuleList() if self.own else self._blocks(colours=1)

    def setup(self, problem: Imaging) -> None:
        require(
            isinstance(problem, Tomography) or self.projection in DAMPINGS,
            f"solver.projection={self.projection} needs the rays of CT: set drop or block",
        )
        self.lowest = max(problem.lowest, -BOUND)
        if self.own:
            self.own.require_serves(as_channels(torch.ones(1, *problem.image_shape)))
        elif problem.channels > 1:
            self.convs = self._blocks(problem.channels)

    def regularise(self, u: Tensor) -> Tensor:
        z = as_channels(u)
        if self.own:
            return (TYPICAL * self.own(z / TYPICAL)).reshape(u.shape)
        if self.regulariser == "identity":
            return u
        for i, conv in enumerate(self.convs):
            if self.regulariser == "ellipses":
                change = conv(z.roll(1, -1 - i % 2) - z)
            else:
                change = nn.functional.leaky_relu(conv(z), 0.1)
            z = _with_channels(z, change.shape[1]) + change
        return z.clamp(-BOUND if self.regulariser == "ellipses" else self.lowest, BOUND).reshape(u.shape)

    def step_for(self, problem: Imaging) -> Step:
        if isinstance(problem, Tomography):
            project = PROJECTIONS[self.projection](problem.operator, problem.x)
        else:
            damping = DAMPINGS[self.projection] * problem.operator.squared_norm
            project = problem.data_step(problem.x.new_full((len(problem), 1), damping))
        return _PublishedStep(self.regularise, project, project.period)

    def _blocks(self, colours: int) -> nn.ModuleList:
        require_choice("solver.regulariser", self.regulariser, REGULARISERS)
        blocks = REGULARISERS[str(self.regulariser)](colours)
        for block in blocks:  # an untrained R is near the identity, so that the iteration is stable
            *_, weight, bias = block.parameters()
            weight.data *= 0.1
            bias.data *= 0
        return nn.ModuleList(blocks)


class Unrolled(FFPNPaper):
    """The same step, exactly `depth` times."""

    def __init__(
        self, *, depth: int, regulariser: str | dict[str, Any] = "ellipses", projection: str = "drop"
    ) -> None:
        super().__init__(depth=depth, tol=0.0, regulariser=regulariser, projection=projection)

    def summary(self) -> dict[str, float]:
        return {}  # it has no tolerance to converge to


@dataclass
class _PublishedStep:
    regularise: Callable[[Tensor], Tensor]
    project: Step
    period: int

    def __call__(self, u: Tensor, rows: Rows, k: int) -> Tensor:
        return self.project(self.regularise(u), rows, k)


def _with_channels(z: Tensor, count: int) -> Tensor:
    """The skip path: the first channels where a block narrows, and all of them in turn where it widens."""
    if 1 < z.shape[1] < count:
        z = z.repeat(1, -(-count // z.shape[1]), 1, 1)
    return z[:, :count]


def _ellipse_blocks(colours: int) -> list[nn.Module]:
    return [
        nn.Sequential(
            nn.Conv2d(inputs, 42, 3, padding=1),
            nn.LeakyReLU(0.05, inplace=True),
            nn.Conv2d(42, outputs, 3, padding=1),
            nn.LeakyReLU(0.05, inplace=True),
        )
        for inputs, outputs in [(colours, 42), (42, 42), (42, 42), (42, colours)]
    ]


def _lodopab_blocks(colours: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, 5, padding=2)
        for inputs, outputs in [(colours, 44), (44, 44), (44, 44), (44, colours)]
    ]


REGULARISERS: dict[str, Callable[[int], list[nn.Module]]] = {
    "ellipses": _ellipse_blocks,
    "lodopab": _lodopab_blocks,
    "identity": lambda colours: [],
}
