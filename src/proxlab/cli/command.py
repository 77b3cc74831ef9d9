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

from proxlab.cli.quoting import protect
from proxlab.errors import InputError, require
from proxlab.runner.hydra_private import apply_override, is_group, start_hydra

CONF = (Path(__file__).parents[1] / "conf").resolve()
OPEN_NODES = ("solver.regulariser", "data.operator")
"""These name a user's class, whose arguments proxlab cannot know: their keys need no `+`."""


class Parser(argparse.ArgumentParser):
    """Hydra's flags, where they apply."""

    def __init__(self, usage: str, sweeps: bool = False) -> None:
        super().__init__(
            usage="%(prog)s [options] KEY=VALUE ...",
            description=usage,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.add_argument("overrides", nargs="*", help=argparse.SUPPRESS)
        self.set_defaults(multirun=False)
        if sweeps:
            self.add_argument("-m", "--multirun", action="store_true", help="sweep over values: KEY=A,B")
        self.add_argument("-cd", "--config-dir", metavar="DIR", help="your own YAML and Python files")
        self.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config and stop")
        self.add_argument("--resolve", action="store_true", help="with --cfg: fill in the interpolations")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")


class Command:
    """The arguments of one program, whose primary config is `conf/<name>.yaml`."""

    def __init__(self, name: str, arguments: argparse.Namespace, paths: Collection[str]) -> None:
        self.name = name
        self.arguments = arguments
        self.keys = set(yaml.safe_load((CONF / f"{name}.yaml").read_text(encoding="utf-8")))
        self.overrides = [protect(override, paths, arguments.multirun) for override in arguments.overrides]
        own = _adopt(Path(arguments.config_dir)) if arguments.config_dir else None
        self.hydra = start_hydra(CONF, own)

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The config with its `hydra` node. A key that the primary config lacks is refused, `+` or not."""
        with in_one_line():
            return self._checked(self.hydra.compose_config(self.name, list(map(_opened, overrides)), mode))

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

    def show(self) -> None:
        config, part = self.compose(self.overrides), self.arguments.cfg
        config.hydra.job.num, config.hydra.runtime.output_dir = 0, "."  # Hydra's defaults refer to these
        HydraConfig.instance().set_config(config)
        with in_one_line():
            tree = cast(dict[str, Any], OmegaConf.to_container(config, resolve=self.arguments.resolve))
        shown = {
            key: node for key, node in tree.items() if part in ("all", "hydra" if key == "hydra" else "job")
        }
        print(OmegaConf.to_yaml(shown), end="")

    def _values(self, overrides: Sequence[str]) -> dict[str, Override]:
        """The overrides that set a value, rather than choose a config file or configure Hydra."""
        with in_one_line():
            parsed = OverridesParser.create().parse_overrides(list(map(_opened, overrides)))
        return {
            text: override
            for text, override in zip(overrides, parsed, strict=True)
            if not (override.is_hydra_override() or is_group(self.hydra, override.key_or_group))
        }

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


def _opened(override: str) -> str:
    """Hydra's `++` sets a key whether or not it is there, and turns a name above it into a node."""
    return "++" + override.lstrip("+") if _open_node(override) else override


def _unknown_key(key: str, known: Iterable[str]) -> str:
    parent, dot, leaf = key.rpartition(".")
    close = get_close_matches(leaf, list(known), n=1)
    return f"unknown key {key}" + (f": did you mean {parent}{dot}{close[0]}?" if close else "")


def _adopt(folder: Path) -> Path:
    """Make the Python files of a user's config folder importable, here and in every worker."""
    require(folder.is_dir(), f"--config-dir {folder} is not a folder")
    for name in (shipped.relative_to(CONF) for shipped in CONF.rglob("*.yaml")):
        shadowed = (folder / name).exists() and not (folder / name).samefile(CONF / name)
        require(not shadowed, f"{folder / name} has the name of a file that proxlab ships: rename it")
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
