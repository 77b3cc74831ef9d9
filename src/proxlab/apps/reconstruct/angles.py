"""A user's angles: read, and checked for the usual mistakes."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.errors import InputError, require

SPAN = re.compile(r"(-?[\d.]+):(-?[\d.]+)")


def read_angles(given: Any) -> np.ndarray | tuple[float, float]:
    """Degrees from a list, an array or a file; or, from FIRST:LAST, the two ends of an even spread."""
    try:
        if isinstance(given, str) and (ends := SPAN.fullmatch(given)):
            return float(ends[1]), float(ends[2])
        if isinstance(given, str | Path):
            given = _read(Path(given).expanduser())
        angles = np.atleast_1d(np.asarray(given, float).squeeze())
    except InputError:
        raise
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(f"angles= must be numbers, one a view: {error}") from error
    require(angles.ndim == 1, f"angles= must be one number a view, not an array of shape {angles.shape}")
    return angles


def require_degrees(angles: np.ndarray) -> None:
    require(np.isfinite(angles).all(), "angles= holds an empty cell, NaN or infinity")
    span = float(np.ptp(angles))
    require(span > 0, "all the angles are the same")
    require(span > 2 * np.pi + 0.1, f"the angles span only {span:.3g}, like radians: give angles= in degrees")


def _read(path: Path) -> Any:
    require(path.is_file(), f"angles={path} is neither a file, a list such as [0,6,12], nor FIRST:LAST")
    if path.suffix.lower() == ".npy":
        return np.load(path, allow_pickle=False)
    from proxlab.io.tables import read_numbers  # pandas is slow to import

    try:
        return read_numbers(path)
    except InputError as error:
        raise InputError(f"angles={error}") from None
