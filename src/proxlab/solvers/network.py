"""Unrolling: the same update rule, with its own learned layer for each step."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from proxlab.errors import require
from proxlab.problems.tv import Regression, require_lam
from proxlab.solvers.regression import FirstOrder
from proxlab.solvers.weights import Blend, Step, layer_class

RUNGS = (1, 2, 3, 5, 7, 11, 17, 26, 40)
MAX_DEPTH = 1000
MAX_PARAMETERS = 10**8
KNOTS = 4


def ladder(depth: int) -> list[int]:
    """The depths through which a network grows."""
    depths = list(RUNGS)
    while depths[-1] < depth:
        depths.append(depths[-1] * 3 // 2)
    return [rung for rung in depths if rung < depth] + [depth]


class Network(FirstOrder):
    """Put this before an algorithm among the bases, and the class is that algorithm's network.

    It keeps one stack of layers for each rung, and runs the deepest. With `lam_range` it serves
    every lam between the two ends, by layers that vary smoothly with log(lam).
    """

    trained_options: ClassVar[tuple[str, ...]] = ("weights", "start", "lam_range")

    def __init__(
        self, *, weights: str = "auto", lam_range: Sequence[float] | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        require(self.depth <= MAX_DEPTH, f"depth={self.depth} is over a network's limit of {MAX_DEPTH}")
        if lam_range is not None:
            pair = isinstance(lam_range, list | tuple) and len(lam_range) == 2
            require(pair, f"solver.lam_range={lam_range} must be [low,high]")
            for end in lam_range:
                require_lam(end)
            require(lam_range[0] < lam_range[1], f"solver.lam_range={lam_range} must rise")
        self.weights, self.lam_range = weights, lam_range

    def new_layer(self, index: int) -> nn.Module:
        """The layer at `index` in a stack, taking the algorithm's step."""
        kind = layer_class(self.weights, self._design)
        if self.lam_range is None:
            return kind(self._design, self.tau, self.gains)
        return Blend([kind(self._design, self.tau, self.gains) for _ in range(KNOTS)])

    def build(self, problem: Regression) -> None:
        self._require_in_range(problem)
        depths = ladder(self.depth)
        size = sum(depths) * sum(weight.numel() for weight in self.new_layer(0).parameters())
        require(size <= MAX_PARAMETERS, f"{size:,} weights are too many: use solver.weights=step")
        self.stacks = nn.ModuleDict(
            {str(depth): nn.ModuleList(map(self.new_layer, range(depth))) for depth in depths}
        )

    @property
    def layers(self) -> nn.ModuleList:
        return self.stacks[str(self.depth)]  # type: ignore[return-value]

    def rungs(self) -> list[Self]:
        """Views that share this network's weights, each holding one stack."""
        views = []
        for depth, stack in self.stacks.items():
            view = copy(self)
            view._modules = {**self._modules, "stacks": nn.ModuleDict({depth: stack})}
            view.depth = int(depth)
            views.append(view)
        return views

    def steps(self, problem: Regression) -> Iterator[Step]:
        operator, position = self.operator_for(problem), self._position(problem)
        return (layer(operator, problem.x, position) for layer in self.layers)

    def _position(self, problem: Regression) -> Tensor | None:
        """Where each signal's lam lies in the range, from 0 to 1."""
        if self.lam_range is None:
            return None
        low, high = self.lam_range
        return ((problem.fractions / low).log() / math.log(high / low)).clamp(0, 1)

    def _require_in_range(self, problem: Regression) -> None:
        if self.lam_range is not None and problem.lam is not None:
            low, high = self.lam_range
            require(
                low <= problem.lam <= high, f"the model serves lam from {low} to {high}, not {problem.lam}"
            )

    def require_trained_for(self, problem: Regression, trained_on: Regression) -> None:
        super().require_trained_for(problem, trained_on)
        self._require_in_range(problem)
        if self.lam_range is None and problem.lam is not None and trained_on.lam is not None:
            same = math.isclose(problem.lam, trained_on.lam)
            require(same, f"the model was trained for lam={trained_on.lam}, not {problem.lam}")
        scale = "signal" if trained_on.scale is None else "dataset"
        require(
            (problem.scale is None) == (trained_on.scale is None),
            f"the model was trained with data.lam_scale={scale}",
        )
