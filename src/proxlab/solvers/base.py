"""A solver is a module that yields iterates."""

import inspect
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from proxlab.errors import require
from proxlab.ops.precision import full_precision
from proxlab.problems.base import Problem


class Solver(nn.Module):
    """Constructors take plain keyword values only, so that a checkpoint can rebuild the solver."""

    serves: ClassVar[tuple[type[Problem], ...]]
    """The kinds of problem that it solves."""

    free_options: ClassVar[tuple[str, ...]] = ("depth", "tol", "anderson")
    """The options that only say how far to iterate. Saved weights are taken to depend on all the others."""

    named_parts: ClassVar[tuple[str, ...]] = ()
    """The options that may be a node with a `_target_`. They arrive as plain values, for `targets.build`."""

    options: dict[str, Any]
    """The constructor's arguments."""

    def __new__(cls, **options: Any) -> Self:
        solver = super().__new__(cls)
        solver.options = options
        return solver

    def __init__(self, *, depth: int) -> None:
        super().__init__()
        require(isinstance(depth, int) and depth >= 1, f"depth={depth} must be a whole number from 1")
        self.depth = depth

    def setup(self, problem: Any) -> None:
        """Build coefficients or weights for this operator, or refuse it with an `InputError`.

        Called once, before anything else. The problem may hold no samples.
        """

    def tune(self, problem: Any, truth: Tensor | None) -> dict[str, float]:
        """Choose free settings on validation data, keep them in buffers, and return them by name."""
        return {}

    def iterates(self, problem: Any) -> Iterator[Tensor]:
        """Yield the batch's estimate after each step, `depth` times at most."""
        raise NotImplementedError

    def summary(self) -> dict[str, float]:
        """Its own account of the batch that it has just solved; a run averages this over its batches."""
        return {}

    def diagnosis(self) -> dict[str, float]:
        """The same for what is costly to measure; a run asks after its first batch alone."""
        return {}

    def rungs(self) -> Sequence["Solver"]:
        """What the benchmark traces: a grown network has one solver for each depth it was trained for."""
        return [self]

    def require_trained_for(self, problem: Any, trained_on: Any) -> None:
        """Refuse a problem that weights trained on `trained_on` cannot serve."""
        require(problem.operator.equals(trained_on.operator), "the model was trained for another operator")

    def require_same_options(self, saved: dict[str, Any], will_train: bool) -> None:
        """Refuse weights that were trained with other options. One that is not given has its default."""
        if not self.state_dict():
            return
        defaults = _default_options(type(self))
        then, now = defaults | saved, defaults | self.options
        for key in sorted((then | now).keys() - set(self.free_options)):
            require(
                then.get(key) == now.get(key),
                f"the model was trained with solver.{key}={then.get(key)}, not {now.get(key)}",
            )

    def forward(self, problem: Any) -> Tensor:
        with full_precision():
            return last(self.iterates(problem))


def _default_options(kind: type[Solver]) -> dict[str, Any]:
    """From the constructors of a class and its bases; a subclass's default wins."""
    return {
        name: parameter.default
        for base in reversed(kind.__mro__)
        if issubclass(base, Solver)
        for name, parameter in inspect.signature(base.__init__).parameters.items()
        if parameter.default is not parameter.empty
    }


def last(iterates: Iterator[Tensor]) -> Tensor:
    return deque(iterates, maxlen=1)[0]
