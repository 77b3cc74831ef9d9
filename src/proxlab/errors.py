"""The two ways in which a job ends early without a fault in proxlab, and checks that raise the first."""

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TypeGuard


class InputError(ValueError):
    """Input that cannot be served. The message is one line that names the cause."""


class DivergedError(ArithmeticError):
    """A solver or its training produced NaN or infinity."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_choice(key: str, value: object, choices: Iterable[object]) -> None:
    options = list(choices)
    require(value in options, f"{key}={value} is not one of {', '.join(map(str, options))}")


def require_count(key: str, value: object) -> None:
    require(type(value) is int and value >= 1, f"{key}={value} must be a whole number from 1")


def require_seed(seed: object) -> None:
    require(type(seed) is int and 0 <= seed < 2**32, f"seed={seed} must be a whole number from 0 to 2³²−1")


def first_line(error: BaseException) -> str:
    """What a one-line message can say of an error in a user's code."""
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def first_few(items: Sequence[object], most: int) -> str:
    """For a line whose length must not grow with their number: "a, b and 7 more"."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def is_number(value: object) -> TypeGuard[float]:
    """Whether this is a finite real number, Python's or numpy's. True and False are not."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
