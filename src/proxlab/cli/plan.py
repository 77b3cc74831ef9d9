"""From one command line to its jobs, each with a folder. Nothing is written."""

import hashlib
import re
import secrets
from datetime import datetime
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from proxlab.bench.folder import read_record
from proxlab.bench.spec import PLACEMENT, Job, Launch, finite, settings_of
from proxlab.cli.command import Command, in_one_line, resolve
from proxlab.errors import require

GROUPS = ("data", "solver", "experiment")
MAX_JOBS = 10_000
MAX_NAME = 150


def plan(command: Command) -> tuple[list[Job], Launch, DictConfig]:
    """The jobs, what they share, and the `hydra` node that configures their launcher."""
    # With the empty default in config.yaml, `+experiment=NAME` would be an error.
    typed = [re.sub(r"^\+experiment=", "experiment=", override) for override in command.overrides]
    for key in map(_key, typed):
        require(not re.match(r"hydra\.(run|sweep)\.", key), f"{key} has no effect: name the folder with out=")
    master = command.compose(typed, RunMode.MULTIRUN if command.arguments.multirun else RunMode.RUN)
    variants = _expand(command, master, typed)
    sweep = command.arguments.multirun or len(variants) > 1

    token = secrets.token_hex(4)
    with in_one_line():
        out = Path(master.out or f"outputs/{datetime.now():%Y-%m-%d_%H-%M-%S}_{token}").absolute()
    require(out.is_dir() or not out.exists(), f"out={out} is a file, not a folder")
    known = (
        {
            _signature(read_record(path).get("identity", {}).get("config", {})): path
            for path in sorted(out.glob("*/"))
        }
        if sweep
        else {}
    )

    common = set.intersection(*map(set, variants)) if len(variants) > 1 else set()
    jobs: dict[str, Job] = {}
    configs = command.compose_all(variants) if variants != [typed] or sweep else [master]
    for overrides, composed in zip(variants, configs, strict=True):
        require("lam" not in map(_key, typed) or _uses_lam(composed), "lam has no effect on this data set")
        config = resolve(composed)
        for group in ("data", "solver", "trainer", "logger", "probes"):
            require(isinstance(config.get(group), dict), f"{group} must name a config file, or hold options")
        own = [o for o in overrides if re.split("[./]", _key(o))[0] not in (*PLACEMENT, "hydra")]
        signature = _signature(settings_of(config))
        # A job keeps its folder when the sweep grows a new axis, or a value is spelt another way.
        config["out"] = str(known.get(signature, out / folder_name(own)) if sweep else out)
        names = {group: composed.hydra.runtime.choices.get(group) for group in GROUPS}
        label = (
            " ".join(override for override in own if override not in common) or f"solver={names['solver']}"
        )
        jobs.setdefault(signature, Job(label, config, names, overrides))

    targets = (
        value for job in jobs.values() for key, value in job.settings.items() if key.endswith("_target_")
    )
    modules = {str(target).rpartition(".")[0] for target in targets if str(target).startswith("proxlab.")}
    launch = Launch(token, out, sweep, modules=tuple(sorted(modules)))
    return list(jobs.values()), launch, _launcher_node(composed)


def folder_name(overrides: list[str]) -> str:
    """The sorted overrides. Where they must be cut or cleaned to make a name, a hash keeps it unique."""
    full = ",".join(sorted(override.lstrip("+") for override in overrides)) or "defaults"
    short = re.sub(r"='?[^=]*/", "=", full)
    short = re.sub(r"[^\w=,.+-]+", "_", short.replace("'", ""), flags=re.ASCII)[:MAX_NAME]
    return (
        full if short == full else f"{short}-{hashlib.sha256(full.encode(errors='replace')).hexdigest()[:8]}"
    )


def _expand(command: Command, master: DictConfig, typed: list[str]) -> list[list[str]]:
    """The grid of an experiment's parameters, narrowed by the command line."""
    require(
        master.hydra.runtime.choices["hydra/sweeper"] == "basic", "only Hydra's basic sweeper is supported"
    )
    with in_one_line():
        grid = [f"{key}={values}" for key, values in (master.hydra.sweeper.params or {}).items()]
        if not grid and not command.arguments.multirun:
            return [typed]
        own = [override for override in typed if not _key(override).startswith("hydra")]
        parsed = OverridesParser.create(command.hydra.config_loader).parse_overrides(grid + own)
        size = 1
        for override in {override.get_key_element(): override for override in parsed}.values():
            if override.is_discrete_sweep():
                size *= sum(1 for _ in zip(override.sweep_iterator(), range(MAX_JOBS + 1), strict=False))
        require(size, "the sweep has no jobs: a range or a glob is empty")
        require(size <= MAX_JOBS, f"a sweep holds {MAX_JOBS:,} jobs at most")
        shared = [override for override in typed if override not in own]
        return [[*variant, *shared] for variant in BasicSweeper.split_arguments(parsed, None)[0]]


def _launcher_node(job: DictConfig) -> DictConfig:
    """Resolved against a job, since a launcher may refer to `trainer`; but the board is not placed yet."""
    node: Any = job.hydra
    OmegaConf.set_readonly(node, False)
    with in_one_line():
        for key in node.launcher:
            if key != "submitit_folder":
                node.launcher[key] = node.launcher[key]
    return node


def _uses_lam(config: DictConfig) -> bool:
    return any("${lam}" in str(config.get(group)) for group in ("data", "solver", "probes"))


def _signature(settings: dict[str, Any]) -> str:
    return repr(sorted(finite(settings, str).items()))


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _gpus_for(accelerator: str, devices: Any) -> int | None:
    """What a trainer asks of a cluster, unless `hydra.launcher.gpus_per_node` says otherwise."""
    return devices if accelerator in ("cuda", "gpu") and isinstance(devices, int) else None


OmegaConf.register_new_resolver("gpus_for", _gpus_for, replace=True)
