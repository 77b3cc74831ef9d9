"""The values that a command gives to each key: those of its experiment, with the command line over them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from math import prod

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig

from proxlab.cli.command import Command, in_one_line
from proxlab.errors import InputError, require, require_choice
from proxlab.runner.hydra_private import combinations
from proxlab.runner.sweep.space import examples

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Grid:
    typed: list[str]
    """The command line's overrides."""
    for_hydra: list[str]
    """Those of them that configure Hydra itself."""
    axes: list[Override]
    """One for each other key, with one value or many."""
    sweeper: str | None
    """None for a plain run."""
    config: DictConfig | None = None
    """A plain run's, which is composed already."""

    def variants(self) -> list[list[str]]:
        """Each job's overrides. Optuna chooses its jobs as it goes, so for it these are examples."""
        with in_one_line():
            jobs = examples(self.axes) if self.sweeper == "optuna" else combinations(self.axes)
        return [[*overrides, *self.for_hydra] for overrides in jobs]


def read_grid(command: Command) -> Grid:
    # With the empty default in config.yaml, `+experiment=NAME` would be an error.
    typed = [re.sub(r"^\+experiment=", "experiment=", override) for override in command.overrides]
    for key in map(key_of, typed):
        require(not re.match(r"hydra\.(run|sweep)\.", key), f"{key} has no effect: name the folder with out=")
    for_hydra = [text for text in typed if key_of(text).startswith("hydra")]
    whole = None
    if not command.arguments.multirun:
        with suppress(InputError):
            whole = command.compose(typed)
    # Or else leave out keys such as solver.x for now: the solver that has them may be chosen by the grid.
    outer = [text for text in typed if "." not in key_of(text) or text in for_hydra]
    master = whole or command.compose(outer, RunMode.MULTIRUN if command.arguments.multirun else RunMode.RUN)
    sweeper = master.hydra.runtime.choices["hydra/sweeper"]
    require_choice("hydra/sweeper", sweeper, ("basic", "optuna"))
    optuna = sweeper == "optuna"
    require(optuna or "metric" not in master.hydra.sweeper, "hydra.sweeper.metric needs hydra/sweeper=optuna")
    with in_one_line():
        grid = [f"{key}={values}" for key, values in (master.hydra.sweeper.params or {}).items()]
        if not grid and not command.arguments.multirun:
            require(not optuna, "hydra/sweeper=optuna needs -m")
            return Grid(typed, for_hydra, [], None, whole)
        own = [text for text in typed if text not in for_hydra]
        parsed = OverridesParser.create(command.hydra.config_loader).parse_overrides(
            ["split=val"] * optuna + grid + own
        )
        axes = list({override.get_key_element(): override for override in parsed}.values())
        _check(axes, optuna)
    return Grid(typed, for_hydra, axes, sweeper)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _check(axes: list[Override], optuna: bool) -> None:
    for axis in axes:
        key, several = axis.key_or_group, axis.is_sweep_override()
        require(
            not (key == "experiment" and several), "each experiment has a grid of its own: run one at a time"
        )
        require(optuna or not axis.is_interval_sweep(), f"{axis.input_line} needs hydra/sweeper=optuna")
        if optuna and key == "split":
            require(axis.value() == "val", f"Optuna tunes on validation data alone: remove {axis.input_line}")
        if optuna and key.rpartition(".")[2] == "seed":
            require(not several, f"Optuna would pick the luckiest of {axis.input_line}: give {key} one value")
    sweeps = [axis.sweep_iterator() for axis in axes if axis.is_discrete_sweep()]
    sizes = [len(list(islice(values, MAX_JOBS + 1))) for values in sweeps]
    require(all(sizes), "the sweep has no jobs: a range or a glob is empty")
    if optuna:
        require(
            max(sizes, default=0) <= MAX_JOBS, f"a range holds {MAX_JOBS:,} values at most: use an interval"
        )
    else:
        require(prod(sizes) <= MAX_JOBS, f"a sweep holds {MAX_JOBS:,} jobs at most")
