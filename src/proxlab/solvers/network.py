"""Unrolling: the same update rule, with its own learned layer for each step."""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any, ClassVar, Self

from torch import nn

from proxlab.errors import require
from proxlab.problems.tv import Regression, require_lam
from proxlab.solvers.regression import FirstOrder
from proxlab.solvers.tv.weight_kinds import layer_class
from proxlab.solvers.tv.weights import GradientStep

RUNGS = (1, 2, 3, 5, 7, 11, 17, 26, 40)
MAX_DEPTH = 1000
MAX_PARAMETERS = 10**8


def ladder(depth: int) -> list[int]:
    """The depths through which a network grows."""
    depths = list(RUNGS)
    while depths[-1] < depth:
        depths.append(depths[-1] * 3 // 2)
    return [rung for rung in depths if rung < depth] + [depth]


class Network(FirstOrder):
    """Put this before an algorithm among the bases, and the class is that algorithm's network.

    It keeps one stack of layers for each rung, and runs the deepest. A layer learns a multiple of mu, so
    the same weights can serve every lam in `lam_range` if they are trained on all of them.

    A subclass may add parameters and modules of its own. They are the deepest rung's, and each shallower
    rung has a copy, so that training one rung leaves the others as they were.
    """

    tunes_before_training = True

    deep_share: ClassVar[float] = 1.0
    """Of the gradients that a rung may compute, for one that has `kept_layers`."""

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

    def setup(self, problem: Regression) -> None:
        super().setup(problem)
        if len(problem):
            # Each trial of the search calls `setup`, which must then find nothing left to tune.
            untuned, self.kept_settings = self._unkept_settings(), self.tunable
            self._search(untuned, problem, None)

    def new_layer(self, index: int) -> nn.Module:
        """The layer at `index` in a stack, taking the algorithm's step."""
        return layer_class(self.weights, self._design)(self._design, self.tau, self.gains)

    def fillers(self, stack: list[nn.Module]) -> list[nn.Module]:
        """Layers with which training may deepen `stack`."""
        return [self.new_layer(len(stack)), *stack[-1:]]

    def grow_from(self, below: Self) -> None:
        """Give this untrained rung a start made from the rung below, which training tries beside its own."""

    def kept_layers(self, below: int) -> int:
        """How many of the `below` layers that it takes from the rung below stay as they are in training."""
        return 0

    def build(self, problem: Regression) -> None:
        self._require_in_range(problem)
        depths = ladder(self.depth)
        size = sum(depths) * sum(weight.numel() for weight in self.new_layer(0).parameters())
        require(size <= MAX_PARAMETERS, f"{size:,} weights are too many: use solver.weights=step")
        self.stacks = nn.ModuleDict(
            {str(depth): nn.ModuleList(map(self.new_layer, range(depth))) for depth in depths}
        )
        self.rung_copies = nn.ModuleDict()

    @property
    def layers(self) -> nn.ModuleList:
        return self.stacks[str(self.depth)]  # type: ignore[return-value]

    def own_weights(self) -> nn.Module:
        """One module that holds a subclass's parameters and learned modules, under their names."""
        layers = set(self.stacks.parameters())
        own = nn.Module()
        for name, parameter in self.named_parameters(recurse=False):
            if parameter not in layers:
                own.register_parameter(name, parameter)
        for name, module in self.named_children():
            if module is not self.rung_copies and not layers.issuperset(module.parameters()):
                own.add_module(name, module)
        return own

    def separate_rungs(self) -> None:
        """Give the shallower rungs their copies. `build` cannot, as a subclass may add weights after it."""
        own = self.own_weights()
        if list(own.parameters()) and not self.rung_copies:
            self.rung_copies.update({depth: deepcopy(own) for depth in list(self.stacks)[:-1]})

    def rungs(self) -> list[Self]:
        """Views that share this network's weights, each holding one rung's."""
        views = []
        for depth, stack in self.stacks.items():
            view = copy(self)
            view._parameters, view._modules = dict(self._parameters), dict(self._modules)
            view.stacks, view.rung_copies = nn.ModuleDict({depth: stack}), nn.ModuleDict()
            if depth in self.rung_copies:
                view._parameters.update(self.rung_copies[depth]._parameters)
                view._modules.update(self.rung_copies[depth]._modules)
            view.depth = int(depth)
            views.append(view)
        return views

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Weights of another depth fit: a missing rung is the next one below it, then the algorithm."""
        saved = {int(name.split(".")[1]) for name in state_dict if name.startswith("stacks.")}
        if not saved:
            return super().load_state_dict(state_dict, *args, **kwargs)

        def source(depth: str | int) -> int:
            return max((rung for rung in saved if rung <= int(depth)), default=min(saved))

        def own_weight(name: str, depth: str | int) -> Any:
            return state_dict.get(f"rung_copies.{source(depth)}.{name}", state_dict.get(name))

        self.separate_rungs()
        state = self.state_dict()
        for name in state:
            if name.startswith("stacks."):
                _, depth, index, rest = name.split(".", 3)
                if int(index) < source(depth):
                    state[name] = state_dict.get(f"stacks.{source(depth)}.{index}.{rest}")
            elif name.startswith("rung_copies."):
                _, depth, rest = name.split(".", 2)
                state[name] = own_weight(rest, depth)
            else:
                state[name] = own_weight(name, self.depth)
        return super().load_state_dict({k: v for k, v in state.items() if v is not None}, *args, **kwargs)

    def steps(self, problem: Regression) -> Iterator[GradientStep]:
        operator = self.operator_for(problem)
        return (layer(operator, problem.x) for layer in self.layers)

    def _require_in_range(self, problem: Regression) -> None:
        if self.lam_range is not None and problem.lam is not None:
            low, high = self.lam_range
            require(
                low <= problem.lam <= high, f"the model serves lam from {low} to {high}, not {problem.lam}"
            )

    def require_same_options(self, saved: dict[str, Any], will_train: bool) -> None:
        super().require_same_options(saved, will_train)
        require(
            will_train or self.depth in ladder(saved["depth"]),
            f"the model was not trained for depth={self.depth}: set depth={saved['depth']}, or train it on",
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
