"""The data sets of an HDF5 file by their paths, wherever its links lead."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (importing it registers Blosc, LZ4, Zstandard, bitshuffle and others)
import numpy as np

from proxlab.errors import require


def open_arrays(path: Path, stack: ExitStack) -> tuple[dict[str, Any], list[str]]:
    """The data sets of numbers, and the files that links name but that do not give what they should.

    A data set with several links appears under each. The file stays open until `stack` closes.
    """
    arrays, missing = {}, []
    for name, item in _walk(stack.enter_context(h5py.File(path, "r")), "", set()):
        if isinstance(item, h5py.ExternalLink):
            missing.append(item.filename)
        elif isinstance(item, h5py.Dataset) and item.dtype.kind in "fiu" and item.size:
            arrays[name] = item
    return arrays, sorted(set(missing))


def attribute(data: Any, key: str) -> str:
    """As text, whether it is stored as text, bytes or an array of either. Empty if there is none."""
    values = np.ravel(getattr(data, "attrs", {}).get(key, ""))
    return ":".join(
        value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values
    )


def require_sources(data: Any) -> None:
    """HDF5 reads a virtual data set whose source is gone as zeros, without a word."""
    if not getattr(data, "is_virtual", False):
        return
    own = Path(data.file.filename)
    for name, inside in {(source.file_name, source.dset_name) for source in data.virtual_sources()}:
        if "%b" in name + inside:  # a series of sources, which ends with the last that exists
            continue
        places = [own] if name == "." else [own.parent / name, own.parent / Path(name).name, Path(name)]
        found = next((place for place in places if place.is_file()), None)
        require(found, f"{own} keeps the values of {data.name} in {name}, which is missing")
        with h5py.File(found, "r") as file:
            source = file.get(inside)
            require(
                source is not None, f"{own} keeps the values of {data.name} in {name}, which lacks {inside}"
            )
            require_sources(source)


def _walk(group: h5py.Group, prefix: str, seen: set[h5py.Group]) -> Iterator[tuple[str, Any]]:
    """h5py's own visitors do not follow external links. A link that leads nowhere is yielded itself."""
    seen.add(group)
    for name in group:
        item = group.get(name)
        if not isinstance(item, h5py.Group):
            yield f"{prefix}/{name}", group.get(name, getlink=True) if item is None else item
        elif item not in seen:
            yield from _walk(item, f"{prefix}/{name}", seen)
