"""NXtomo: one stack of frames, and an `image_key` that tells projections from flat and dark fields."""

import numpy as np

from proxlab.errors import InputError
from proxlab.io.named_arrays import Arrays, angles_of, nearest, paths_of
from proxlab.io.recording import Recording
from proxlab.io.stacks import picked, size_of, whole

PROJECTION, FLAT, DARK = 0, 1, 2
KEYS = ("/image_key_control", "/image_key")
"""The first is the ESRF's. It marks views that check the alignment, which the second calls projections."""


def image_key(arrays: Arrays, name: str) -> np.ndarray | None:
    """The key of each frame of the array `name`, if it has one."""
    shape = arrays[name].shape
    keys = {path: data for path, data in arrays.items() if path.endswith(KEYS) and size_of(data) == shape[0]}
    if not keys or len(shape) != 3:
        return None
    near = nearest(arrays, name, keys)
    return whole(near[min(near, key=lambda path: not path.endswith(KEYS[0]))]).ravel()


def require_no_key(arrays: Arrays, name: str) -> None:
    """For an array that no key fits, as when a scan was cut short. Its fields would pass for views."""
    for path in paths_of(arrays, name):
        if (key := f"{path.parent}{KEYS[-1]}") in arrays:
            raise InputError(
                f"{key} has shape {arrays[key].shape}, but {name} has shape {arrays[name].shape}"
            )


def read_nxtomo(arrays: Arrays, name: str, key: np.ndarray) -> Recording:
    """Frames with any other key are invalid, and are left out."""
    data, is_view = arrays[name], key == PROJECTION
    flat, dark = (
        {name: picked(data, np.flatnonzero(key == kind))} if kind in key else {} for kind in (FLAT, DARK)
    )
    angles = angles_of(arrays, name, (len(key), int(is_view.sum())))
    views = picked(data, np.flatnonzero(is_view))
    return Recording(
        views, "projections", flat, dark, angles=angles, needs_angles=True, name=name, is_view=is_view
    )
