"""What Optuna may choose: one axis for each override, in Hydra's grammar."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from hydra.core.override_parser.types import IntervalSweep, Override

from proxlab.errors import is_number, require
from proxlab.runner.hydra_private import combinations

if TYPE_CHECKING:
    from optuna import Trial

DIGITS = 4
"""Significant digits of a drawn number, so that it can be read in a folder's name and typed again."""


@dataclass(frozen=True)
class Interval:
    key: str
    low: float
    high: float
    log: bool

    def suggest(self, trial: "Trial") -> str:
        if isinstance(self.low, int):
            return self.override(trial.suggest_int(self.key, self.low, int(self.high), log=self.log))
        return self.override(trial.suggest_float(self.key, self.low, self.high, log=self.log))

    def examples(self) -> list[str]:
        return [self.override(value) for value in ((self.low + self.high) / 2, self.low, self.high)]

    def override(self, value: float) -> str:
        if isinstance(self.low, int):
            return f"{self.key}={round(value)}"
        # Digits that all of a narrow interval shares, as in (0.9990, 0.9999), do not count.
        shared = max(math.floor(math.log10(max(-self.low, self.high) / (self.high - self.low))), 0)
        rounded = float(f"{value:.{DIGITS + shared}g}")
        return f"{self.key}={min(max(rounded, self.low), self.high)}"


@dataclass(frozen=True)
class Choice:
    """A list of values, a range, or the one value of a key that is not searched."""

    key: str
    overrides: list[str]
    ordered: bool

    def suggest(self, trial: "Trial") -> str:
        if len(self.overrides) == 1:
            return self.overrides[0]
        if self.ordered:
            return self.overrides[trial.suggest_int(self.key, 0, len(self.overrides) - 1)]
        return str(trial.suggest_categorical(self.key, self.overrides))

    def examples(self) -> list[str]:
        return [self.overrides[0], self.overrides[-1]] if self.ordered else self.overrides


def axis_of(override: Override) -> Interval | Choice:
    key, sweep = override.get_key_element(), override.value()
    if not isinstance(sweep, IntervalSweep):
        return Choice(key, [text for [text] in combinations([override])], override.is_range_sweep())
    low, high, log = cast(float, sweep.start), cast(float, sweep.end), "log" in sweep.tags
    require(is_number(high - low) and low < high, f"{override.input_line} needs finite ends, the lower first")
    require(low > 0 or not log, f"{override.input_line} is on a log scale, so it must start above 0")
    return Interval(key, low, high, log)


def examples(axes: list[Override]) -> list[list[str]]:
    """The overrides of a typical job, then of jobs that differ from it in one key. None of them is run.

    Between them they have every key that a trial can have, so a command can be checked before it starts.
    """
    values = [axis_of(axis).examples() for axis in axes]
    typical = [first for first, *_ in values]
    return [typical] + [
        [*typical[:index], other, *typical[index + 1 :]]
        for index, (_, *others) in enumerate(values)
        for other in others
    ]
