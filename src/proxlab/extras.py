"""deepinv, which is an optional extra."""

from importlib import import_module
from typing import Any

from proxlab.errors import InputError


def is_of_deepinv(target: str) -> bool:
    return target.startswith("deepinv.")


def import_deepinv() -> Any:
    try:
        return import_module("deepinv")
    except ImportError as error:
        raise InputError(f"this needs deepinv, which pip install '.[deepinv]' adds: {error}") from error
