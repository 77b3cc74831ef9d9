"""Networks whose deep layers keep the optimum as their fixed point, and adapt to each signal.

A plain layer learns what suits the signals on average. That is a leap at first, but it moves the optimum too,
so a stack of them stops gaining at about seven.
"""

from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from proxlab.errors import require_choice
from proxlab.problems.tv import Regression, per_sample
from proxlab.solvers.network import MAX_DEPTH, Network
from proxlab.solvers.regression import FirstOrder
from proxlab.solvers.tv.weights import GradientStep, zeros

PLAIN_DEPTH = 7


class DeepLayer(nn.Module):
    """A few numbers, whose meaning is the network's."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.numbers = zeros(count)
        self.is_trained = nn.Buffer(torch.tensor(False))


class Adaptive(Network):
    """With layers="adaptive", those past `PLAIN_DEPTH` are deep layers, whose rule a subclass writes.

    Until they are trained they take the algorithm's steps, as every untrained layer does.
    """

    deep_starts: ClassVar[tuple[tuple[float, ...], ...]]
    """The numbers of a deep layer that training may start from."""

    def __init__(self, *, layers: str = "plain", **options: Any) -> None:
        super().__init__(**options)
        require_choice("solver.layers", layers, ("adaptive", "plain"))
        self.plain_depth = PLAIN_DEPTH if layers == "adaptive" else MAX_DEPTH

    def build(self, problem: Regression) -> None:
        FirstOrder.build(self, problem)
        super().build(problem)

    def new_layer(self, index: int) -> nn.Module:
        return super().new_layer(index) if index < self.plain_depth else DeepLayer(len(self.deep_starts[0]))

    def kept_layers(self, below: int) -> int:
        return below if self.depth > self.plain_depth else 0

    @torch.no_grad()
    def fillers(self, stack: list[nn.Module]) -> list[nn.Module]:
        if len(stack) < self.plain_depth:
            return super().fillers(stack)
        fillers = [DeepLayer(len(numbers)) for numbers in self.deep_starts]
        for layer, numbers in zip(fillers, self.deep_starts, strict=True):
            layer.numbers.copy_(torch.tensor(numbers))
            layer.is_trained.fill_(True)
        return fillers + stack[self.plain_depth :][-1:]

    def deep_layers(self) -> list[DeepLayer]:
        """Those that are in use."""
        deep: list[Any] = list(self.layers)[self.plain_depth :]
        return deep if deep and deep[0].is_trained else []

    def warm_up_steps(self) -> int:
        return super().warm_up_steps() + (self.plain_depth if self.deep_layers() else 0)

    def steps(self, problem: Regression) -> Iterator[GradientStep]:
        """Of all the layers before `deep_layers`."""
        untrained = self.depth - self.plain_depth - len(self.deep_layers())
        plain = islice(super().steps(problem), self.plain_depth)
        if untrained <= 0:
            return plain
        return chain(plain, repeat(self.layer(self.operator_for(problem), problem.x), untrained))

    def best_once_deep(self, problem: Regression, estimates: Iterator[Tensor]) -> Iterator[Tensor]:
        """For a rule that does not always descend: a deep layer gives each signal's best estimate so far."""
        plain = self.depth - len(self.deep_layers())
        for best in islice(estimates, plain):
            yield best
        if plain == self.depth:
            return
        least = problem.objective(best)
        for u in estimates:
            objective = problem.objective(u)
            best = torch.where(per_sample(objective <= least + problem.rounding(), u), u, best)
            least = torch.minimum(least, objective)
            yield best
