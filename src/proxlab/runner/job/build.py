"""From config nodes to objects, refusing what does not fit before any work."""

import inspect
import re
from collections.abc import Callable, Iterable
from pkgutil import resolve_name
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from proxlab import presets
from proxlab.data.base import ProblemData
from proxlab.errors import InputError, require
from proxlab.extras import import_deepinv, is_of_deepinv
from proxlab.runner.spec import Job
from proxlab.settings import flatten
from proxlab.solvers.base import Solver
from proxlab.targets import is_node, trust


def build_pair(job: Job) -> tuple[ProblemData, Solver]:
    data = build("data", job.config["data"])
    require(isinstance(data, ProblemData), f"{type(data).__name__} is not a ProblemData")
    target = str(job.config["solver"].get("_target_"))
    require(not is_of_deepinv(target), f"use solver=deepinv solver.network._target_={target}")
    node = {key: value for key, value in job.config["solver"].items() if key not in presets.NOT_ARGUMENTS}
    solver = build("solver", node)
    require(isinstance(solver, Solver), f"{type(solver).__name__} is not a Solver")
    if not issubclass(data.poses, solver.serves):
        able = ", ".join(_solvers_for(data, job.names["data"]))
        raise InputError(
            f"solver={job.names['solver']} cannot serve data={job.names['data']}; these can: {able}"
        )
    return data, solver


def build(key: str, node: dict[str, Any], **objects: Any) -> Any:
    """Call the node's `_target_` with its options, and with `objects` as they are."""
    factory = prepare(key, node)
    require_known(key, factory.func, factory.keywords)
    return factory(**objects)


def prepare(key: str, node: dict[str, Any]) -> Any:
    """The node's `_target_` with its options bound."""
    require(isinstance(node, dict) and "_target_" in node, f"{key} needs a _target_")
    parts = {name: node[name] for name in _named_parts(key, node) if is_node(node.get(name))}
    try:
        rest = {name: value for name, value in node.items() if name not in parts}
        factory = instantiate(_literal(rest), _partial_=True, _convert_="all")
        factory.keywords.update(parts)
        return factory
    except InstantiationException as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise InputError(f"cannot build {key} from {node['_target_']}: {cause}") from error


def _named_parts(key: str, node: dict[str, Any]) -> tuple[str, ...]:
    """The options that the target builds for itself, so that a checkpoint can name them."""
    names = getattr(_imported(key, node["_target_"]), "named_parts", ())
    for option, value in flatten({name: node.get(name) for name in names}).items():
        if option.endswith("._target_"):
            trust(value, _imported(f"{key}.{option.removesuffix('._target_')}", value))
    return names


def _imported(key: str, name: str) -> Any:
    if is_of_deepinv(name):
        import_deepinv()
    try:
        return resolve_name(name)
    except Exception as error:  # importing runs the user's module
        raise InputError(f"cannot build {key} from {name}: {error}") from error


def check_trainer(options: dict[str, Any]) -> None:
    if options.keys() - {"accelerator", "devices", "strategy"}:  # these need no Lightning to tell
        require_known("trainer", resolve_name("pytorch_lightning.Trainer"), options)
    strategy = str(options.get("strategy", "auto"))
    several = options.get("devices") != 1 and not re.fullmatch(r"\[\d+\]", str(options.get("devices")))
    spawns = strategy.startswith("ddp_spawn") or (strategy == "auto" and not several)
    require(spawns, "use trainer=ddp for several devices: other strategies would repeat the whole command")


def require_known(key: str, target: Callable, options: Iterable[str]) -> None:
    known = _keywords(target)
    for option in options:
        require(known is None or option in known, f"unknown key {key}.{option}")


def _keywords(target: Callable) -> set[str] | None:
    """The keywords that `target` takes, following `**options` to its base classes; None for any at all."""
    chain = [vars(base)["__init__"] for base in getattr(target, "__mro__", ()) if "__init__" in vars(base)]
    known: set[str] = set()
    for function in chain or [target]:
        parameters = inspect.signature(function).parameters
        known |= parameters.keys()
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
            return known
    return None


def _literal(value: Any) -> Any:
    """Escape each `${`. The config is resolved already, so any that is left is part of a file's name."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return value.replace("${", r"\${") if isinstance(value, str) else value


def _solvers_for(data: ProblemData, data_name: str | None) -> list[str]:
    targets = {name: presets.read(f"solver/{name}")["_target_"] for name in presets.names("solver")}
    for name in targets:
        if (pairing := f"{data_name}_{name}") in presets.names("pairing"):
            targets[name] = presets.read(f"pairing/{pairing}")["_target_"]
    return [name for name, target in targets.items() if issubclass(data.poses, get_object(target).serves)]
