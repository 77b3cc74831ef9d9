"""Which columns of a table are series, and whether its times agree with the TR."""

import math
import re

import numpy as np
import pandas as pd

from proxlab.errors import require
from proxlab.io.tables import rises_evenly
from proxlab.io.timing import ROUNDING, same_tr

SECONDS_IN = (
    dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0)
    | dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 1e-3)
    | dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0)
)
TIMES = {"t", "time", "times", "timestamp", "timepoint", "timepoints", "onset", "elapsed"}
COUNTERS = {"tr", "trs", "frame", "frames", "volume", "volumes", "vol", "scan", "scans", "index", "unnamed"}
MOSTLY = 0.9
"""The share of steps in which a clock rises. Less than all, so that one that restarts is still noticed."""


def series_columns(table: pd.DataFrame, tr: float, name: str) -> np.ndarray:
    """The positions of the columns to deconvolve: numbers, other than times and indexes."""
    if table.index.name is not None and _is_clock(index := table.index.to_series(), tr):
        _require_agreement(index, tr, name)
    positions: list[int] = []
    for position, (_, column) in enumerate(table.items()):
        if _is_clock(column, tr, leading=not positions):
            _require_agreement(column, tr, name)
        elif pd.api.types.is_numeric_dtype(column) and not _restates(column, tr):
            positions.append(position)
    require(positions, f"{name} has no column of numbers to deconvolve")
    return np.array(positions)


def _is_clock(column: pd.Series, tr: float, leading: bool = False) -> bool:
    """A time or an index: a column that rises and is named as one, or rises evenly by the TR.

    One that is `leading`, with no series to its left, may also rise evenly by any step from near 0.
    """
    if not pd.api.types.is_numeric_dtype(column):
        return False
    if column.name == "" or _words(column) & (TIMES | COUNTERS | SECONDS_IN.keys()):
        values = column.to_numpy(float, na_value=np.nan)
        steps = np.diff(values[np.isfinite(values)])
        if len(steps) and (steps > 0).mean() >= MOSTLY:
            return True
    if not rises_evenly(column):
        return False
    first, last = column.iloc[0], column.iloc[-1]
    step = (last - first) / (len(column) - 1)
    by_tr = any(same_tr(step * SECONDS_IN[unit], tr) for unit in ("s", "ms"))
    return by_tr or (leading and 0 <= first <= last / 2)


def _require_agreement(clock: pd.Series, tr: float, name: str) -> None:
    words, label = _words(clock), f"{name}: the time or index column {str(clock.name)!r}"
    known = clock.to_numpy(float, na_value=np.nan)
    rows = np.flatnonzero(np.isfinite(known))
    steps = np.diff(known[rows]) / np.diff(rows)
    step = (known[rows[-1]] - known[rows[0]]) / (rows[-1] - rows[0])
    worst = np.abs(steps - np.median(steps)).argmax()
    require(
        abs(steps[worst] - np.median(steps)) < np.median(steps) / 2,
        f"{label} goes from {known[rows[worst]]:g} to {known[rows[worst + 1]]:g}, unlike its other steps; "
        "give one run, with a row of n/a for each missing frame",
    )
    units = [SECONDS_IN[word] for word in words & SECONDS_IN.keys()]
    whole = pd.api.types.is_integer_dtype(clock)
    if words & TIMES:
        counts_frames = step == 1 and (whole or bool(words & COUNTERS))
    else:
        counts_frames = step == 1 or (whole and bool(words & COUNTERS))
    if counts_frames and not units:
        return
    # The last time may be rounded by as much as the steps vary.
    slack = ROUNDING + np.ptp(steps) / (step * len(steps))
    require(
        any(math.isclose(step * unit, tr, rel_tol=slack) for unit in units or SECONDS_IN.values()),
        f"{label} advances by {step:g} a row, which contradicts a TR of {tr:g} s; correct tr= or the column",
    )


def _restates(column: pd.Series, tr: float) -> bool:
    """A column that gives the TR in every row."""
    return str(column.name).lower() == "tr" and bool((column == tr).all())


def _words(column: pd.Series) -> set[str]:
    """`Time [ms]`, `time_ms` and `timeMs` all give time and ms."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(column.name))}
