"""The arrays of a MATLAB file, with their axes in MATLAB's order."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from proxlab.io import hdf5
from proxlab.io.stacks import reversed_axes


def open_arrays(path: Path, stack: ExitStack) -> dict[str, Any]:
    """The arrays of real numbers, by paths such as /struct/field. Those of version 7.3 stay on disk."""
    if not h5py.is_hdf5(path):
        from scipy.io import loadmat

        return dict(_numbers(loadmat(path, simplify_cells=True), ""))
    return {
        name: reversed_axes(data)
        for name, data in hdf5.open_arrays(path, stack)[0].items()
        # Text is stored as numbers, and the contents of cells under /#refs#.
        if hdf5.attribute(data, "MATLAB_class") != "char" and not name.startswith("/#")
    }


def _numbers(struct: dict[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}/{name}")
        elif isinstance(value, np.ndarray | int | float) and not name.startswith("__"):
            array = np.asarray(value)
            if array.dtype.kind in "fiu" and array.size:
                yield f"{prefix}/{name}", array
