"""A scan's angles: read from wherever they are, and checked for the usual mistakes."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from proxlab.apps.reconstruct.files import is_container, is_path, located, naming
from proxlab.errors import InputError, require
from proxlab.io.recording import FULL_TURN, Recording, in_degrees
from proxlab.io.tiff_folders import angles_in_names

SPAN = re.compile(r"([-+]?[\d.]+):([-+]?[\d.]+)")
AT_REST = 0.01
"""A stage that moves by less than this share of its usual step stands still."""


class Angles(NamedTuple):
    """As they are stated, before the number of views is known."""

    values: np.ndarray | tuple[float, float] | None
    """Degrees; the two ends of an even spread; or None for the default."""
    source: str
    """The default, the file, or angles=."""
    file: str | None = None

    def counts(self) -> set[int]:
        """The numbers of views that a list of them fits."""
        return (
            {len(self.values), len(_while_moving(self.values))}
            if isinstance(self.values, np.ndarray)
            else set()
        )

    def of_views(self, views: int) -> np.ndarray:
        if self.values is None:
            return (np.arange(views) + 0.5) * 180 / views
        angles = np.linspace(*self.values, views) if isinstance(self.values, tuple) else self.values
        if len(angles) != views:
            angles = _while_moving(angles)
        span = float(np.ptp(angles))
        require(span > 0, "all the angles are the same")
        require(span > FULL_TURN, f"the angles span only {span:.3g}, like radians: give angles= in degrees")
        turns = np.trunc(angles[np.abs(angles).argmin()] / 360)  # a stage that spins on counts them all
        return angles - 360 * turns


def angles_for(scan: Recording, given: Any, sinogram: Any) -> Angles:
    """Those that the user gives, or else the file's."""
    if isinstance(given, str) and given == "names":
        named = angles_in_names(scan.frames, insist=True) if scan.frames else None
        require(
            named is not None, "angles=names needs a file for each view, with one changing number in its name"
        )
        return Angles(named, "angles=", "the file names")
    if given is not None:
        values, source = read_angles(given, sinogram), "angles="
        file = str(given) if is_path(given) and isinstance(values, np.ndarray) else None
    elif scan.angles:
        require(len(scan.angles) == 1, f"the angles may be {' or '.join(scan.angles)}: give one as angles=")
        [(file, stored)] = scan.angles.items()
        values, source = read_angles(stored), "the file"
    else:
        require(
            not scan.needs_angles, f"{sinogram} has no angles in it, nor a tilt file beside it: give angles="
        )
        return Angles(None, "the default")
    if scan.is_view is not None and isinstance(values, np.ndarray) and len(values) == len(scan.is_view):
        values = values[scan.is_view]
    require(np.isfinite(values).all(), f"angles={file or ''} holds an empty cell, NaN or infinity")
    return Angles(values, source, file)


def read_angles(given: Any, sinogram: Any = None) -> np.ndarray | tuple[float, float]:
    """Degrees from a list, an array or a file; or, from FIRST:LAST, the two ends of an even spread."""
    require(
        not isinstance(given, int | float), f"angles={given} is one number: in YAML, put FIRST:LAST in quotes"
    )
    try:
        if isinstance(given, str) and (ends := SPAN.fullmatch(given)):
            return float(ends[1]), float(ends[2])
        if is_path(given):
            given = _read(*located(given, sinogram))
        angles = np.atleast_1d(np.asarray(given, float).squeeze())
    except InputError:
        raise
    except (ValueError, TypeError, EOFError, OSError) as error:
        raise InputError(f"angles= must be numbers, one a view: {error}") from error
    require(angles.ndim == 1, f"angles= must be one number a view, not an array of shape {angles.shape}")
    return angles


def _read(path: Path, name: str | None) -> Any:
    require(path.is_file(), f"angles={path} is neither a file, a list such as [0,6,12], nor FIRST:LAST")
    if is_container(path):
        from proxlab.io.containers import Container

        with ExitStack() as stack, naming("angles", path):
            return Container(path, stack).angles(name)
    if path.suffix.lower() == ".npy":
        return in_degrees(np.load(path, allow_pickle=False))
    from proxlab.io.tables import read_numbers  # pandas is slow to import

    try:
        return in_degrees(read_numbers(path))
    except InputError as error:
        raise InputError(f"angles={error}") from None


def _while_moving(angles: np.ndarray) -> np.ndarray:
    """Without the repeats at either end, which a stage logs while the flat and dark fields are taken."""
    steps = np.abs(np.diff(angles))
    moves = np.flatnonzero(steps * len(steps) > AT_REST * steps.sum())
    return angles[moves[0] : moves[-1] + 2] if len(moves) else angles
