"""From one command line to its jobs, each with a folder. Nothing is written."""

import re
import secrets
from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from proxlab.cli.command import Command, in_one_line, resolve
from proxlab.cli.folders import assign_folders, signature
from proxlab.cli.grid import Grid, key_of
from proxlab.errors import require
from proxlab.files import check_writable
from proxlab.runner import server
from proxlab.runner.spec import PLACEMENT, Job, Launch, settings_of


def plan(command: Command, grid: Grid, last_command: bool = False) -> tuple[list[Job], Launch, DictConfig]:
    """The jobs, what they share, and the `hydra` node that configures their launcher and sweeper.

    `last_command` says that this process will run no other, so that its fork server serves these jobs alone.
    """
    variants = grid.variants() if grid.sweeper else [grid.typed]
    sweep = command.arguments.multirun or len(variants) > 1
    if grid.sweeper:
        composed = command.compose_all(variants)
    else:  # if it has no config, composing it again says why
        composed = iter([(grid.typed, grid.config or command.compose(grid.typed))])
    first_overrides, first = next(composed)

    token = secrets.token_hex(4)
    out = Path(resolve(first)["out"] or f"outputs/{datetime.now():%Y-%m-%d_%H-%M-%S}_{token}").absolute()
    check_writable(out)
    jobs = _distinct(_jobs(command, variants, chain([(first_overrides, first)], composed), out))
    if sweep:
        _give_folders(jobs, out)
    modules = {server.EXECUTE, *(module for job in jobs for module in _shipped_modules(job))}
    # Many jobs share the wait for Lightning, and for the libraries that come with it.
    alone = last_command and len(jobs) == 1 and grid.sweeper != "optuna"
    if not alone or _may_use_lightning(jobs[0]):
        modules.add(server.TRAINING)
    return jobs, Launch(token, out, sweep, modules=tuple(sorted(modules))), _hydra_of(first)


def plan_trials(command: Command, grid: Grid, trials: list[list[str]], out: Path) -> list[Job]:
    """A job for the overrides of each of Optuna's trials."""
    # The examples go along, since a key needs to exist in only one job of the whole study.
    variants = [[*overrides, *grid.for_hydra] for overrides in trials] + grid.variants()
    jobs = _jobs(command, variants, command.compose_all(variants), out)[: len(trials)]
    _give_folders(_distinct(jobs), out)
    return jobs


def of_the_job(overrides: list[str]) -> list[str]:
    """The overrides, without those that say where results go or how jobs are launched."""
    return [text for text in overrides if re.split("[./]", key_of(text))[0] not in (*PLACEMENT, "hydra")]


def _jobs(
    command: Command, variants: list[list[str]], composed: Iterable[tuple[list[str], DictConfig]], out: Path
) -> list[Job]:
    """One for each variant. Overrides that give the same config, such as lam=0.1,0.10, give the same job."""
    common = set.intersection(*map(set, variants)) if len(variants) > 1 else set()
    jobs, by_settings = [], dict[str, Job]()
    # lam acts only through `${lam}`, so it is a mistake to set it if no job's config refers to it.
    idle_lam = "lam" in map(key_of, command.overrides)
    for overrides, tree in composed:
        idle_lam &= not any("${lam}" in str(tree.get(group)) for group in ("data", "solver", "probes"))
        config = resolve(tree)
        for group in ("data", "solver", "trainer", "logger", "probes"):
            require(isinstance(config.get(group), dict), f"{group} must name a config file, or hold options")
        config["out"] = str(out)
        names = {
            group: tree.hydra.runtime.choices.get(group) or command.names.get(group)
            for group in ("data", "solver", "experiment")
        }
        varying = [text for text in of_the_job(overrides) if text not in common]
        label = " ".join(varying) or f"solver={names['solver']}"
        jobs.append(
            by_settings.setdefault(signature(settings_of(config)), Job(label, config, names, overrides))
        )
    require(not idle_lam, "lam has no effect on this data set")
    return jobs


def _distinct(jobs: list[Job]) -> list[Job]:
    return list({id(job): job for job in jobs}.values())


def _give_folders(jobs: list[Job], out: Path) -> None:
    folders = assign_folders(out, [job.settings for job in jobs], [of_the_job(job.overrides) for job in jobs])
    for job, folder in zip(jobs, folders, strict=True):
        job.config["out"] = str(folder)


def _shipped_modules(job: Job) -> list[str]:
    targets = [str(value) for key, value in job.settings.items() if key.endswith("._target_")]
    return [target.rpartition(".")[0] for target in targets if target.startswith("proxlab.")]


def _may_use_lightning(job: Job) -> bool:
    """Probes, and a user's own data set, may count on the data being a LightningDataModule."""
    shipped_data = str(job.config["data"].get("_target_")).startswith("proxlab.")
    return job.learned or bool(job.config["probes"]) or not shipped_data


def _hydra_of(config: DictConfig) -> DictConfig:
    """The `hydra` node, with the launcher's options resolved while the `trainer` that they use is at hand.

    `submitit_folder` refers to the launch's own folder, which is not known yet.
    """
    OmegaConf.set_readonly(config.hydra, False)
    with in_one_line():
        for key in config.hydra.launcher.keys() - {"submitit_folder"}:
            config.hydra.launcher[key] = config.hydra.launcher[key]  # reading a value resolves it
    return config.hydra


def _gpus_for(accelerator: str, devices: Any) -> int | None:
    """The default of `hydra.launcher.gpus_per_node`: as many GPUs as the trainer uses."""
    return devices if accelerator in ("cuda", "gpu") and isinstance(devices, int) else None


OmegaConf.register_new_resolver("gpus_for", _gpus_for, replace=True)
