"""Which arrays of an HDF5 or MATLAB file are the scan, its fields and its angles.

`arrays` maps paths, such as /entry/data, to arrays. One array may stand under several paths.
"""

import re
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from proxlab.errors import first_few, require
from proxlab.io.hdf5 import attribute
from proxlab.io.recording import ANGLES, LAYOUT_WORDS, Recording, fields_named, in_degrees, words
from proxlab.io.stacks import size_of, whole

Arrays = dict[str, Any]
MEASUREMENTS = re.compile("|".join(LAYOUT_WORDS.values()))
MOST_LISTED = 6
NEARLY = 0.25
"""A list of angles nearly fits an axis if its length is off by no more than this share."""
SAME_ANGLES = 0.1
"""In degrees. A motor's set and measured angles agree to within this."""


def path_of(arrays: Arrays, name: str) -> str | None:
    """For a name as a user gives it: the first slash may be left out, and dots part a struct's fields."""
    paths = ("/" + spelling.lstrip("/") for spelling in (name, name.replace(".", "/")))
    return next((path for path in paths if path in arrays), None)


def listed(arrays: Arrays) -> str:
    """The largest arrays, with their shapes."""
    names = sorted(distinct(arrays), key=lambda name: -size_of(arrays[name]))
    return first_few([f"{name} {arrays[name].shape}" for name in names], MOST_LISTED) or "no numbers"


def candidates(arrays: Arrays) -> Arrays:
    """The arrays that may be the measurements. Those whose names say so rule out the others."""
    fields = fields_of(arrays, "flat") | fields_of(arrays, "dark")
    found = {
        name: data
        for name, data in arrays.items()
        if len(data.shape) in (2, 3)
        and sorted(data.shape)[-2] > 1
        and max(data.shape) >= 8
        and name not in fields
    }
    return distinct({name: data for name, data in found.items() if MEASUREMENTS.search(_last(name))} or found)


def recording_of(arrays: Arrays, name: str) -> Recording:
    data = arrays[name]
    flat, dark = (nearest(arrays, name, fields_of(arrays, role)) for role in ("flat", "dark"))
    angles = angles_of(arrays, name, data.shape)
    return Recording(data, flat=flat, dark=dark, fields_are_certain=False, angles=angles, name=name)


def fields_of(arrays: Arrays, role: str) -> Arrays:
    """Those that are called a flat or dark field and nothing more, as /flats and /dark/data are."""
    return {
        name: data
        for name, data in arrays.items()
        if fields_named(_last(name), abbreviated=size_of(data) not in (1, *data.shape)).get(role) == ""
    }


def angles_of(arrays: Arrays, name: str, counts: tuple[int, ...]) -> dict[str, Any]:
    """The differing lists of angles that go with the array `name`, of those with one of these lengths.

    If there is none, those that nearly fit are given, so that the default does not replace them unsaid.
    """
    misses = {
        path: min(abs(size_of(arrays[path]) / n - 1) for n in counts if n) for path in angle_lists(arrays)
    }
    allowed = NEARLY if all(misses.values()) else 0
    lists = {path: arrays[path] for path, miss in misses.items() if miss <= allowed}
    standard = {path: data for path, data in lists.items() if path.endswith("/rotation_angle")}
    found: dict[str, Any] = {}
    for path in nearest(arrays, name, standard or lists):
        angles = degrees_of(arrays, path)
        is_copy = any(
            len(angles) == len(other) and np.ptp(angles - other) < SAME_ANGLES for other in found.values()
        )
        if np.ptp(angles) != 0 and not is_copy:
            found[path] = angles
    return found


def angle_lists(arrays: Arrays) -> Arrays:
    return {
        name: data
        for name, data in arrays.items()
        if ANGLES.search(_last(name)) and size_of(data) > 1 and size_of(data) in data.shape
    }


def degrees_of(arrays: Arrays, name: str) -> np.ndarray:
    data = arrays[name]
    require(size_of(data) in data.shape, f"{name} has shape {data.shape}, so it is not a list of angles")
    return in_degrees(whole(data).ravel(), f"{attribute(data, 'units')} {_last(name)}")


def nearest(arrays: Arrays, name: str, among: Arrays) -> Arrays:
    """Those of `among` that share the most groups with the array `name`, under any of its paths."""
    groups = {group for path in paths_of(arrays, name) for group in path.parents}
    shared = {path: len(groups.intersection(PurePosixPath(path).parents)) for path in among}
    return distinct({path: among[path] for path in among if shared[path] == max(shared.values())})


def paths_of(arrays: Arrays, name: str) -> list[PurePosixPath]:
    """Every path under which the array `name` stands."""
    return [PurePosixPath(path) for path in arrays if _identity(arrays[path]) == _identity(arrays[name])]


def _last(path: str) -> str:
    """The words that name an array: its group's, if its own name says nothing."""
    *_, group, name = words(path).split("/")
    return group if name in ("value", "data") and group else name


def distinct(arrays: Arrays) -> Arrays:
    """Each under its first path."""
    first: dict[Any, str] = {}
    for name, data in arrays.items():
        first.setdefault(_identity(data), name)
    return {name: arrays[name] for name in first.values()}


def _identity(data: Any) -> Any:
    return getattr(data, "id", id(data))  # h5py's is the same through every link
