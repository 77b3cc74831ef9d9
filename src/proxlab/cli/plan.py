"""From one command line to its jobs, each with a folder. Nothing is written."""

import re
import secrets
from datetime import datetime
from itertools import chain, islice
from math import prod
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from proxlab.cli.command import Command, in_one_line, resolve
from proxlab.cli.folders import assign_folders, signature
from proxlab.errors import require
from proxlab.files import check_writable
from proxlab.runner.hydra_private import combinations
from proxlab.runner.spec import PLACEMENT, Job, Launch, settings_of

MAX_JOBS = 10_000


def plan(command: Command) -> tuple[list[Job], Launch, DictConfig]:
    """The jobs, what they share, and the `hydra` node that configures their launcher."""
    # With the empty default in config.yaml, `+experiment=NAME` would be an error.
    typed = [re.sub(r"^\+experiment=", "experiment=", override) for override in command.overrides]
    for key in map(_key, typed):
        require(not re.match(r"hydra\.(run|sweep)\.", key), f"{key} has no effect: name the folder with out=")
    variants = _expand(command, typed)
    sweep = command.arguments.multirun or len(variants or ()) > 1
    composed = command.compose_all(variants) if variants else iter([(typed, command.compose(typed))])
    first_overrides, first = next(composed)

    token = secrets.token_hex(4)
    out = Path(resolve(first)["out"] or f"outputs/{datetime.now():%Y-%m-%d_%H-%M-%S}_{token}").absolute()
    check_writable(out)
    common = set.intersection(*map(set, variants)) if variants and len(variants) > 1 else set()

    jobs: dict[str, Job] = {}
    # lam acts only through `${lam}`, so it is a mistake to set it if no job's config refers to it.
    idle_lam = "lam" in map(_key, typed)
    for overrides, tree in chain([(first_overrides, first)], composed):
        idle_lam &= not any("${lam}" in str(tree.get(group)) for group in ("data", "solver", "probes"))
        config = resolve(tree)
        for group in ("data", "solver", "trainer", "logger", "probes"):
            require(isinstance(config.get(group), dict), f"{group} must name a config file, or hold options")
        config["out"] = str(out)
        names = {group: tree.hydra.runtime.choices.get(group) for group in ("data", "solver", "experiment")}
        varying = [text for text in _of_the_job(overrides) if text not in common]
        label = " ".join(varying) or f"solver={names['solver']}"
        # Overrides that give the same config, such as lam=0.1,0.10, are one job.
        jobs.setdefault(signature(settings_of(config)), Job(label, config, names, overrides))
    require(not idle_lam, "lam has no effect on this data set")
    if sweep:
        settings = [job.settings for job in jobs.values()]
        folders = assign_folders(out, settings, [_of_the_job(job.overrides) for job in jobs.values()])
        for job, folder in zip(jobs.values(), folders, strict=True):
            job.config["out"] = str(folder)

    modules = {module for job in jobs.values() for module in _shipped_modules(job)}
    return list(jobs.values()), Launch(token, out, sweep, modules=tuple(sorted(modules))), _hydra_of(first)


def _of_the_job(overrides: list[str]) -> list[str]:
    """The overrides, without those that say where results go or how jobs are launched."""
    return [text for text in overrides if re.split("[./]", _key(text))[0] not in (*PLACEMENT, "hydra")]


def _expand(command: Command, typed: list[str]) -> list[list[str]] | None:
    """Each job's overrides: the experiment's grid, with the command line over it. None for a plain run."""
    # Leave out keys such as solver.x for now: the solver that has them may be chosen by the grid.
    outer = [text for text in typed if "." not in _key(text) or _key(text).startswith("hydra")]
    master = command.compose(outer, RunMode.MULTIRUN if command.arguments.multirun else RunMode.RUN)
    require(master.hydra.runtime.choices["hydra/sweeper"] == "basic", "only the basic sweeper is supported")
    with in_one_line():
        grid = [f"{key}={values}" for key, values in (master.hydra.sweeper.params or {}).items()]
        if not grid and not command.arguments.multirun:
            return None
        for_hydra = [override for override in typed if _key(override).startswith("hydra")]
        parser = OverridesParser.create(command.hydra.config_loader)
        parsed = parser.parse_overrides(grid + [override for override in typed if override not in for_hydra])
        axes = {override.get_key_element(): override for override in parsed}.values()
        several = any(axis.key_or_group == "experiment" and axis.is_sweep_override() for axis in axes)
        require(not several, "each experiment has a grid of its own: run one at a time")
        sweeps = [axis.sweep_iterator() for axis in axes if axis.is_discrete_sweep()]
        size = prod(len(list(islice(values, MAX_JOBS + 1))) for values in sweeps)
        require(size, "the sweep has no jobs: a range or a glob is empty")
        require(size <= MAX_JOBS, f"a sweep holds {MAX_JOBS:,} jobs at most")
        return [[*variant, *for_hydra] for variant in combinations(list(axes))]


def _shipped_modules(job: Job) -> list[str]:
    targets = [str(value) for key, value in job.settings.items() if key.endswith("._target_")]
    return [target.rpartition(".")[0] for target in targets if target.startswith("proxlab.")]


def _hydra_of(config: DictConfig) -> DictConfig:
    """The `hydra` node, with the launcher's options resolved while the `trainer` that they use is at hand.

    `submitit_folder` refers to the launch's own folder, which is not known yet.
    """
    OmegaConf.set_readonly(config.hydra, False)
    with in_one_line():
        for key in config.hydra.launcher.keys() - {"submitit_folder"}:
            config.hydra.launcher[key] = config.hydra.launcher[key]  # reading a value resolves it
    return config.hydra


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _gpus_for(accelerator: str, devices: Any) -> int | None:
    """The default of `hydra.launcher.gpus_per_node`: as many GPUs as the trainer uses."""
    return devices if accelerator in ("cuda", "gpu") and isinstance(devices, int) else None


OmegaConf.register_new_resolver("gpus_for", _gpus_for, replace=True)
