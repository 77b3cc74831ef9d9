"""Arrays from .npy, TIFF and Data Exchange HDF5 files, left on disk until they are indexed."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from proxlab.errors import InputError, require

TIFF = (".tif", ".tiff")
HDF5 = (".h5", ".hdf5", ".hdf", ".nxs")


class Source(NamedTuple):
    data: Any
    layout: str | None
    """What the format says is on the first of three axes."""
    flat: Any = None
    dark: Any = None
    angles: np.ndarray | None = None


def open_source(key: str, given: Any, stack: ExitStack) -> Source:
    """`given` is an array or a path. Files stay open until `stack` closes."""
    if isinstance(given, str | Path):
        path = Path(given).expanduser()
        require(path.exists(), f"{key}={path} does not exist")
        try:
            source = _open(path, stack)
        except InputError:
            raise
        except Exception as error:  # each library raises its own types
            raise InputError(f"{key}={path} cannot be read: {error}") from error
    else:
        source = Source(np.asarray(given.detach().cpu() if hasattr(given, "detach") else given), "sinograms")
    require(source.data.dtype.kind in "fiu", f"{key} must hold real numbers, not {source.data.dtype}")
    require(source.data.size, f"{key} is empty")
    return source


def _open(path: Path, stack: ExitStack) -> Source:
    ending = path.suffix.lower()
    if path.is_dir() or ending in TIFF:
        return Source(_tiff(path), None)
    if ending in HDF5:
        return _data_exchange(path, stack)
    require(ending == ".npy", f"{path} is not a .npy, TIFF or HDF5 file, nor a folder of TIFF files")
    return Source(np.lib.format.open_memmap(path, mode="r"), "sinograms")


def _tiff(path: Path) -> np.ndarray:
    import tifffile

    if path.is_dir():
        files = [str(file) for file in path.iterdir() if file.suffix.lower() in TIFF and file.name[0] != "."]
        require(files, f"{path} holds no TIFF file")
        return tifffile.TiffSequence(tifffile.natural_sorted(files)).asarray(out="memmap")
    with tifffile.TiffFile(path) as tiff:
        require(tiff.series[0].axes[-1] != "S" or tiff.series[0].shape[-1] > 4, f"{path} is a colour picture")
        # Pages that were appended one by one each count as a series.
        return tiff.asarray(key=slice(None) if len(tiff.series) > 1 else None, out="memmap")


def _data_exchange(path: Path, stack: ExitStack) -> Source:
    import h5py

    file = stack.enter_context(h5py.File(path, "r"))
    require("exchange/data" in file, f"{path} has no exchange/data, so it is not a Data Exchange file")
    data, flat, dark, theta = (
        file.get(f"exchange/{name}") for name in ("data", "data_white", "data_dark", "theta")
    )
    angles = None if theta is None else theta[()]
    if theta is not None and "rad" in str(theta.attrs.get("units", "")).lower():
        angles = np.degrees(theta[()])
    rows_first = str(np.asarray(data.attrs.get("axes", "")).astype(str).ravel()[0]).startswith("y")
    return Source(data, "sinograms" if rows_first else "projections", flat, dark, angles)
