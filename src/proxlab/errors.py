"""The two ways in which a job ends early without a fault in proxlab."""

from collections.abc import Iterable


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
