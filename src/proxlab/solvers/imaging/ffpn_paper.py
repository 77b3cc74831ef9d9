"""F-FPN as published by Heaton, Wu Fung, Gibali and Yin (2021), and their unrolled network."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from proxlab.errors import require_choice
from proxlab.problems.tomography import Tomography
from proxlab.solvers.ct.projections import PROJECTIONS
from proxlab.solvers.imaging.fixed_point import FixedPoint, Step


class FFPNPaper(FixedPoint):
    """u ← P(R(u)). The layers are named as in the authors' files, so that those load as they are."""

    def __init__(
        self, *, depth: int, tol: float = 1e-5, regulariser: str = "ellipses", projection: str = "drop"
    ) -> None:
        super().__init__(depth=depth, tol=tol)
        require_choice("solver.regulariser", regulariser, REGULARISERS)
        require_choice("solver.projection", projection, PROJECTIONS)
        self.regulariser, self.projection = regulariser, projection
        blocks = REGULARISERS[regulariser]()
        self.convs = nn.ModuleList(blocks)
        for block in blocks:  # an untrained R is near the identity, so that the iteration is stable
            *_, weight, bias = block.parameters()
            weight.data *= 0.1
            bias.data *= 0

    def regularise(self, u: Tensor) -> Tensor:
        z = u[:, None]
        for i, conv in enumerate(self.convs):
            if self.regulariser == "ellipses":
                change = conv(z.roll(1, -1 - i % 2) - z)
            else:
                change = nn.functional.leaky_relu(conv(z), 0.1)
            z = z[:, : change.shape[1]] + change
        if self.regulariser == "identity":
            return u
        return z[:, 0].clamp(-10 if self.regulariser == "ellipses" else 0, 10)

    def step_for(self, problem: Tomography) -> Step:
        project = PROJECTIONS[self.projection](problem.operator, problem.x)
        return _Step(self.regularise, project, project.period)


class Unrolled(FFPNPaper):
    """The same step, exactly `depth` times."""

    def __init__(self, *, depth: int, regulariser: str = "ellipses", projection: str = "drop") -> None:
        super().__init__(depth=depth, tol=0.0, regulariser=regulariser, projection=projection)

    def summary(self) -> dict[str, float]:
        return {}  # it has no tolerance to converge to


@dataclass
class _Step:
    regularise: Callable[[Tensor], Tensor]
    project: Step
    period: int

    def __call__(self, u: Tensor, rows: Tensor | slice, k: int) -> Tensor:
        return self.project(self.regularise(u), rows, k)


def _ellipse_blocks() -> list[nn.Module]:
    return [
        nn.Sequential(
            nn.Conv2d(inputs, 42, 3, padding=1),
            nn.LeakyReLU(0.05, inplace=True),
            nn.Conv2d(42, outputs, 3, padding=1),
            nn.LeakyReLU(0.05, inplace=True),
        )
        for inputs, outputs in [(1, 42), (42, 42), (42, 42), (42, 1)]
    ]


def _lodopab_blocks() -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, 5, padding=2) for inputs, outputs in [(1, 44), (44, 44), (44, 44), (44, 1)]
    ]


REGULARISERS: dict[str, Callable[[], list[nn.Module]]] = {
    "ellipses": _ellipse_blocks,
    "lodopab": _lodopab_blocks,
    "identity": list,
}
