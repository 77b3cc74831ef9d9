"""A command line, and the configs that Hydra composes from it."""

import argparse
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, cast

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue
from omegaconf.errors import OmegaConfBaseException as OmegaConfError

from proxlab.cli.primary import OWN, PAIRING, find_primary, register_primary
from proxlab.cli.quoting import protect
from proxlab.errors import InputError, require
from proxlab.presets import CONF
from proxlab.runner.hydra_private import apply_override, is_config, is_group, start_hydra

OPEN_NODES = ("solver.regulariser", "solver.network", "data.operator")
"""These name a user's class, whose arguments proxlab cannot know: their keys need no `+`."""
ADDED_TO_HYDRA = ("hydra.sweeper.metric",)
"""Keys of proxlab's in a node whose schema is a plugin's. They need no `+` either."""
INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


class Parser(argparse.ArgumentParser):
    """Hydra's flags, where they apply."""

    def __init__(self, usage: str, sweeps: bool = False, add_help: bool = True) -> None:
        super().__init__(
            usage="%(prog)s [options] KEY=VALUE ...",
            description=usage,
            add_help=add_help,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.add_argument("overrides", nargs="*", help=argparse.SUPPRESS)
        self.set_defaults(multirun=False)
        if sweeps:
            self.add_argument("-m", "--multirun", action="store_true", help="sweep over values: KEY=A,B")
        self.add_argument("-cd", "--config-dir", metavar="DIR", help="your own YAML and Python files")
        self.add_argument("-cn", "--config-name", metavar="FILE", help="your own primary config, or a run's")
        self.add_argument("-cp", "--config-path", metavar="DIR", help="the folder of that file")
        self.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config and stop")
        self.add_argument("--resolve", action="store_true", help="with --cfg: fill in the interpolations")
        self.add_argument("-i", "--info", nargs="?", const="all", choices=INFO, help="print what Hydra finds")
        self.add_argument(
            "-sc",
            "--shell-completion",
            action="store_true",
            help='set up Tab: eval "$(%(prog)s -sc install=bash)"',
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")


class Command:
    """The arguments of one program, whose primary config is `conf/<name>.yaml`."""

    def __init__(self, name: str, arguments: argparse.Namespace, paths: Collection[str]) -> None:
        self.name = name
        self.arguments = arguments
        self.keys = set(yaml.safe_load((CONF / f"{name}.yaml").read_text(encoding="utf-8")))
        self.overrides = [protect(override, paths, arguments.multirun) for override in arguments.overrides]
        folders = [Path(folder) for folder in (arguments.config_path, arguments.config_dir) if folder]
        file = self._own_primary(folders)
        self.hydra = start_hydra(CONF, [_adopt(folder, own_primary=bool(file)) for folder in folders])
        self.primary = OWN if file else name
        self.names: dict[str, str] = {}
        """Of the data and the solver, if the primary config spells them out."""
        if file:
            typed = [override.partition("=")[0] for override in self.overrides]
            with in_one_line():
                self.names = register_primary(file, CONF / f"{name}.yaml", typed)

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The config with its `hydra` node. A key that the primary config lacks is refused, `+` or not."""
        with in_one_line():
            self._require_names(overrides)
            config = self.hydra.compose_config(self.primary, list(map(opened, overrides)), mode)
            self._require_pairing(config.hydra.runtime.choices)
            return self._checked(config)

    def compose_all(self, variants: Iterable[Sequence[str]]) -> Iterator[tuple[list[str], DictConfig]]:
        """Each config of a sweep, with the overrides that apply to it.

        A key needs to exist in only one of them: `solver.training.x` is ignored for untrained solvers.
        """
        bases: dict[tuple[str, ...], DictConfig] = {}  # composing takes 0.1 s, and copying far less
        unknown: dict[str, InputError] = {}
        known: set[str] = set()
        for overrides in variants:
            values = self._values(overrides)
            choices = tuple(text for text in overrides if text not in values)
            if choices not in bases:
                bases[choices] = self.compose(choices)
            config, applied = deepcopy(bases[choices]), list(overrides)
            for text, override in values.items():
                if (node := _open_node(text)) and OmegaConf.select(config, node) is None:
                    unknown.setdefault(override.key_or_group, InputError(f"unknown key {node}"))
                    applied.remove(text)
                    continue
                with in_one_line():
                    try:
                        apply_override(override, config)
                        known.add(override.key_or_group)
                    except HydraException as error:
                        if not isinstance(error.__cause__, ConfigAttributeError | ConfigKeyError):
                            raise
                        unknown.setdefault(override.key_or_group, InputError(_explain(error)))
                        applied.remove(text)
            yield applied, self._checked(config)
        for key in sorted(unknown.keys() - known):
            raise unknown[key]

    def _own_primary(self, folders: list[Path]) -> Path | None:
        """The file that --config-name or --config-path chooses, unless that is the shipped one."""
        name, path = self.arguments.config_name, self.arguments.config_path
        if not (name or path):
            return None
        # A stray config.yaml in the current folder does not replace the shipped one unasked.
        here = [Path()] if name not in (None, self.name) else []
        file = find_primary(name or self.name, folders + here)
        require(
            file or not here, f"--config-name {name}: no such file in {', '.join(map(str, folders + here))}"
        )
        return file

    def _values(self, overrides: Sequence[str]) -> dict[str, Override]:
        """The overrides that set a value, rather than choose a config file or configure Hydra."""
        with in_one_line():
            parsed = OverridesParser.create().parse_overrides(list(map(opened, overrides)))
        return {
            text: override
            for text, override in zip(overrides, parsed, strict=True)
            if not (override.is_hydra_override() or is_group(self.hydra, override.key_or_group))
        }

    def _require_names(self, overrides: Sequence[str]) -> None:
        """Hydra ends in a traceback if a group is given null, a number or a truth value."""
        for override in OverridesParser.create().parse_overrides(list(map(opened, overrides))):
            if is_group(self.hydra, override.key_or_group) and not override.is_delete():
                is_name = not isinstance(override.value(), float | int | None)
                require(is_name, f"{override.input_line} must name a config file")

    def _require_pairing(self, choices: DictConfig) -> None:
        """Most data sets and solvers have none, so the group is optional, and Hydra passes over any name."""
        name = choices.get(PAIRING)
        # Data that the primary config spells out have a name, but are no choice of Hydra's.
        usual = [f"{data}_{choices.get('solver')}" for data in (choices.get("data"), self.names.get("data"))]
        if name not in (None, *usual) and not is_config(self.hydra, f"{PAIRING}/{name}"):
            options = ", ".join(self.hydra.config_loader.get_group_options(PAIRING))
            raise InputError(f"{PAIRING}={name} is not one of {options}")

    def _checked(self, config: DictConfig) -> DictConfig:
        known = {*self.keys, *config.hydra.runtime.choices, "hydra"}
        for key in map(str, config):
            if key not in known:
                raise InputError(_unknown_key(key, known))
        return config


def resolve(config: DictConfig) -> dict[str, Any]:
    """The program's own keys as plain values."""
    HydraConfig.instance().set_config(config)
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    with in_one_line():
        return cast(dict[str, Any], OmegaConf.to_container(own, resolve=True, throw_on_missing=True))


def _open_node(override: str) -> str | None:
    return next((node for node in OPEN_NODES if override.lstrip("+").startswith(f"{node}.")), None)


def opened(override: str) -> str:
    """Hydra's `++` sets a key whether or not it is there, and turns a name above it into a node."""
    free = _open_node(override) or override.partition("=")[0] in ADDED_TO_HYDRA
    return "++" + override.lstrip("+") if free else override


def _unknown_key(key: str, known: Iterable[str]) -> str:
    parent, dot, leaf = key.rpartition(".")
    close = get_close_matches(leaf, list(known), n=1)
    return f"unknown key {key}" + (f": did you mean {parent}{dot}{close[0]}?" if close else "")


def _adopt(folder: Path, own_primary: bool) -> Path:
    """Make the Python files of a user's config folder importable, here and in every worker."""
    require(folder.is_dir(), f"the config folder {folder} is not a folder")
    # An own primary config is read by its path, so it may be called config.yaml.
    for name in (
        shipped.relative_to(CONF) for shipped in CONF.rglob("*/*.yaml" if own_primary else "*.yaml")
    ):
        shadowed = (folder / name).exists() and not (folder / name).samefile(CONF / name)
        require(
            not shadowed,
            f"{folder / name} has the name of a file that proxlab ships: rename it",
        )
    folder = folder.resolve()
    sys.path.append(str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    return folder


@contextmanager
def in_one_line() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfError, yaml.YAMLError) as error:
        raise InputError(_explain(error)) from error


def _explain(error: BaseException) -> str:
    """One line in proxlab's words for an error of Hydra, OmegaConf or YAML."""
    cause, first = error.__cause__, str(error).partition("\n")[0]
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key}= is required; see --help"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={option} is not one of {', '.join(error.options)}"
    if isinstance(cause, ConfigAttributeError | ConfigKeyError):
        return _unknown_key(str(cause.full_key), map(str, cast(DictConfig, cause.parent_node or {})))
    if sweep := re.match("(?:Ambiguous value for argument|Sweep parameters) '(.*)'", first):
        return f"{sweep[1]} has several values: write a list as [A,B]; `proxlab -m` sweeps over them"
    if isinstance(error, yaml.YAMLError):
        return " ".join(str(error).split())
    return ": ".join(filter(None, [first, _explain(cause) if cause else None]))
