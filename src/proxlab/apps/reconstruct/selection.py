"""The part of a scan that rows=, drop= and bin= leave."""

import re
from typing import Any

import numpy as np

from proxlab.errors import require

RANGE = re.compile(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*")
IN_YAML = "in a YAML file, put A:B in quotes"
"""Or YAML reads 10:20 as 620, in base 60. That is why neither key takes a bare number."""


def rows_of(given: Any, count: int) -> range:
    if given is None:
        return range(count)
    rows = _range(given, count)
    require(rows, f"rows={given} must be A:B, from A up to but without B, within 0:{count}; {IN_YAML}")
    return rows


def kept_views(drop: Any, count: int) -> np.ndarray:
    """For each view, whether it stays."""
    kept = np.ones(count, bool)
    for part in [] if drop is None else drop if isinstance(drop, list | tuple | np.ndarray) else [drop]:
        is_view = part is not drop and isinstance(part, int | np.integer) and not isinstance(part, bool)
        views = _range(slice(part, part + 1 or None) if is_view else part, count)
        require(
            views, f"drop={drop} must be a list of views such as [0,7,20:25], within 0:{count}; {IN_YAML}"
        )
        kept[views] = False
    return kept


def binned(x: np.ndarray, rows: int, bins: int) -> np.ndarray:
    """(slices, …, bins) in float32, as means of groups of slices and bins. What fills no group is cut."""
    if rows == bins == 1:
        return np.array(x, np.float32, order="C")
    x = x[: len(x) // rows * rows, ..., : x.shape[-1] // bins * bins]
    total = np.zeros_like(x[::rows, ..., ::bins], np.float32, order="C")
    counts = np.zeros_like(total)
    for row, column in np.ndindex(rows, bins):
        part = x[row::rows, ..., column::bins]
        known = np.isfinite(part)
        np.add(total, part, out=total, where=known)
        counts += known
    with np.errstate(invalid="ignore"):
        return total / counts


def _range(given: Any, count: int) -> range:
    """Empty unless `given` is A:B, a slice or a range that lies within `count`. Ends below 0 count back."""
    if isinstance(given, str) and (match := RANGE.fullmatch(given)):
        given = slice(*(None if end is None else int(end) for end in match.groups()))
    if not isinstance(given, slice | range) or given.step not in (None, 1):
        return range(0)
    inside = all(abs(end or 0) <= count for end in (given.start, given.stop))
    return range(count)[given.start : given.stop] if inside else range(0)
