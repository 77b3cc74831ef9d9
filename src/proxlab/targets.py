"""Building what a `_target_` names, without letting a file choose code to run.

A config is the user's own word, so the runner `trust`s its targets. A name from a checkpoint counts only if
it is a class of the expected kind, in a module that the user has imported already.
"""

import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from proxlab.errors import InputError, require

LIBRARIES = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]

_trusted: dict[str, Callable[..., Any]] = {}
_supplied: ContextVar[dict[str, Any]] = ContextVar("supplied")


def trust(name: str, target: Callable[..., Any]) -> None:
    _trusted[name] = target


@contextmanager
def supplying(ready: dict[str, Any]) -> Iterator[None]:
    """Within this, `build` gives what is ready for a key, whatever its node names."""
    token = _supplied.set(ready)
    try:
        yield
    finally:
        _supplied.reset(token)


def imported_class(name: str, is_expected: Callable[[type], bool]) -> Any:
    module, _, attribute = name.rpartition(".")
    require(module in sys.modules, f"the model needs {name}: import {module} before loading it")
    found = vars(sys.modules[module]).get(attribute)
    require(
        isinstance(found, type) and is_expected(found),
        f"the model names {name}, which is not a class that a checkpoint may build",
    )
    return found


def build(
    key: str,
    node: dict[str, Any],
    is_expected: Callable[[type], bool],
    defaults: dict[str, Any] | None = None,
) -> Any:
    """Call the node's `_target_` with its other keys. Those that are nodes themselves must be trusted.

    Each of `defaults` goes to every target that has such a parameter, unless its node gives it.
    """
    if key in _supplied.get({}):
        return _supplied.get()[key]
    require(isinstance(node.get("_target_"), str), f"{key} needs a _target_")
    name = node["_target_"]
    try:
        target = _trusted.get(name) or imported_class(name, lambda kind: is_expected(kind) and _is_own(kind))
    except InputError as error:
        raise InputError(f"{error}, or pass it as load(path, {key.split('.')[1]}=...)") from error
    options = {
        option: build(f"{key}.{option}", value, lambda _: False, defaults) if is_node(value) else value
        for option, value in node.items()
        if option != "_target_"
    }
    if defaults:
        takes = inspect.signature(target).parameters
        options = {option: value for option, value in defaults.items() if option in takes} | options
    try:
        return target(**options)
    except TypeError as error:
        raise InputError(f"cannot build {key} from {name}: {error}") from error


def _is_own(kind: type) -> bool:
    """A library's constructor may download or unpickle whatever its arguments say. Torch's layers do not."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_installed = file is not None and any(map(Path(file).is_relative_to, LIBRARIES))
    return kind.__module__.startswith("torch.nn.modules.") or not is_installed


def is_node(value: Any) -> bool:
    return isinstance(value, dict) and "_target_" in value
