"""A solver is a module that yields iterates."""

import inspect
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from proxlab.errors import is_number, require, require_count
from proxlab.ops.precision import full_precision
from proxlab.problems.base import Problem
from proxlab.solvers.tuning import search_on


class Solver(nn.Module):
    """Constructors take plain keyword values only, so that a checkpoint can rebuild the solver."""

    serves: ClassVar[tuple[type[Problem], ...]]
    """The kinds of problem that it solves."""

    free_options: ClassVar[tuple[str, ...]] = ("depth", "tol", "anderson")
    """The options that only say how far to iterate. Saved weights are taken to depend on all the others."""

    named_parts: ClassVar[tuple[str, ...]] = ()
    """The options that may be a node with a `_target_`. They arrive as plain values, for `targets.build`."""

    tunes_before_training: ClassVar[bool] = False
    """Whether its weights are learned around its settings, which must then stay as they are."""

    any_size: ClassVar[bool] = False
    """Whether its weights serve samples of any size. Its problems must then have a method `resized`."""

    options: dict[str, Any]
    """The constructor's arguments."""

    tunable: tuple[str, ...] = ()
    """The settings that were left at None."""

    kept_settings: tuple[str, ...] = ()
    """Those of them that `tune` leaves as they are."""

    def __new__(cls, **options: Any) -> Self:
        solver = super().__new__(cls)
        solver.options = options
        return solver

    def __init__(self, *, depth: int) -> None:
        super().__init__()
        require_count("depth", depth)
        self.depth = depth

    def setup(self, problem: Any) -> None:
        """Build coefficients or weights for this operator, or refuse it with an `InputError`.

        Called before anything else, and again if `tunes_by_setup`. The problem may hold no samples.
        """

    def setting(self, name: str, value: float | None, start: float) -> None:
        """Keep the positive option `name` as an attribute. None leaves it to `tune`, from `start`."""
        valid = value is None or (is_number(value) and value > 0)
        require(valid, f"solver.{name}={value} must be a positive number, or null to tune it")
        setattr(self, name, float(start if value is None else value))
        if value is None:
            self.tunable += (name,)

    @property
    def tunes_by_setup(self) -> bool:
        """Whether `setup` follows each change of a setting. Not where that would undo training."""
        return self.tunes_before_training or not list(self.parameters())

    def tune(self, problem: Any, truth: Tensor | None) -> dict[str, float]:
        """Choose settings on validation data, and return them by name. An override keeps them in buffers."""
        searched = self._search(self._unkept_settings(), problem, truth)
        return {name: getattr(self, name) for name in (self.tunable if searched else self.kept_settings)}

    def keep_settings(self, options: dict[str, Any]) -> None:
        """Take from a model's options the settings that were left at None. Call it before `setup`."""
        self.kept_settings = tuple(name for name in self.tunable if is_number(options.get(name)))
        for name in self.kept_settings:
            self._assign(name, options[name])

    def _unkept_settings(self) -> list[str]:
        return [name for name in self.tunable if name not in self.kept_settings]

    def _search(self, names: Sequence[str], problem: Problem, truth: Tensor | None) -> bool:
        """Give each of these settings its best value in turn. False if there is nothing to go by."""
        if not names or (search := search_on(problem, truth, self.depth)) is None:
            return False

        def change(name: str, value: float) -> None:
            self._assign(name, value)
            if self.tunes_by_setup:
                self.setup(problem.to("cpu"))
                self.to(problem.x.device)

        def trial(name: str, value: float, samples: Problem) -> Iterator[Tensor]:
            change(name, value)
            return islice(self.iterates(samples), self.depth)

        rounds = 2 if len(names) > 1 else 1  # the best value of one setting depends on the others
        with torch.no_grad(), full_precision():
            for name in [*names] * rounds:
                change(name, search(partial(trial, name), getattr(self, name)))
        return True

    def _assign(self, name: str, value: float) -> None:
        """Among the options too, so that a checkpoint rebuilds the solver with it."""
        self.options[name] = float(value)
        setattr(self, name, float(value))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Release 0.1.0 stored the settings of imaging solvers among their weights."""
        for name, value in list(vars(self).items()):
            if isinstance(value, float) and prefix + name in state_dict:
                stored = state_dict.pop(prefix + name)
                if name in self.tunable:
                    self._assign(name, stored)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def iterates(self, problem: Any) -> Iterator[Tensor]:
        """Yield the batch's estimate after each step, `depth` times at most."""
        raise NotImplementedError

    def warm_up_steps(self) -> int:
        """How many steps run all of its code once. A run takes them before it starts the clock."""
        return 2

    def summary(self) -> dict[str, float]:
        """Its own account of the batch that it has just solved; a run averages this over its batches."""
        return {}

    def diagnosis(self) -> dict[str, float]:
        """The same for what is costly to measure; a run asks after its first batch alone."""
        return {}

    def claim(self, problem: Any, u: Tensor) -> tuple[Any, Tensor]:
        """What a misfit compares: the measurements that it models, and the part of `u` that it trusts."""
        return problem, u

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
        for key in sorted((then | now).keys() - {*self.free_options, *self.tunable}):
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
