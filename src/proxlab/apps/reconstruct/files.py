"""Arrays from .npy, TIFF and Data Exchange HDF5 files, left on disk until they are indexed."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from proxlab.errors import InputError, require
from proxlab.io import exchange
from proxlab.io.tiff_folders import TIFF, frame_files, is_pattern, missing_after
from proxlab.ops.arrays import masked_as_nan

HDF5 = (".h5", ".hdf5", ".hdf", ".nxs")


class Measurements(NamedTuple):
    data: Any
    layout: str | None
    """What the format says is on the first of three axes."""
    flat: Any = None
    dark: Any = None
    angles: np.ndarray | None = None
    missing_after: Path | None = None
    """The file of a folder after which the numbering skips."""


def open_measurements(key: str, given: Any, stack: ExitStack, fields: Collection[Any] = ()) -> Measurements:
    """`given` is an array or a path, for the key `sinogram`, `flat` or `dark`.

    Files stay open until `stack` closes. Those of `fields` that lie in a folder of frames are left out of it.
    """
    if isinstance(given, str | Path):
        path = Path(given).expanduser()
        require(path.exists() or is_pattern(path), f"{key}={path} does not exist")
        paths = [Path(field).expanduser() for field in fields if isinstance(field, str | Path)]
        try:
            found = _open(key, path, stack, paths)
        except InputError:
            raise
        except Exception as error:  # each library raises its own types
            raise InputError(f"{key}={path} cannot be read: {error}") from error
    else:
        array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else masked_as_nan(given))
        found = Measurements(array, "sinograms")
    require(found.data.dtype.kind in "fiu", f"{key} must hold real numbers, not {found.data.dtype}")
    require(found.data.size, f"{key} is empty")
    return found


def _open(key: str, path: Path, stack: ExitStack, fields: Collection[Path]) -> Measurements:
    ending = path.suffix.lower()
    if path.is_dir() or is_pattern(path):
        import tifffile

        files = frame_files(key, path, fields)
        data = tifffile.TiffSequence(list(map(str, files)), sort=False).asarray(out="memmap")
        return Measurements(data, None, missing_after=missing_after(files))
    if ending in TIFF:
        return Measurements(_tiff(path), None)
    if ending in HDF5:
        return _data_exchange(key, path, stack)
    require(ending == ".npy", f"{path} is not a .npy, TIFF or HDF5 file, nor a folder of TIFF files")
    return Measurements(np.lib.format.open_memmap(path, mode="r"), "sinograms")


def _tiff(path: Path) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        require(tiff.series[0].axes[-1] != "S" or tiff.series[0].shape[-1] > 4, f"{path} is a colour picture")
        # Pages that were appended one by one each count as a series.
        return tiff.asarray(key=slice(None) if len(tiff.series) > 1 else None, out="memmap")


def _data_exchange(key: str, path: Path, stack: ExitStack) -> Measurements:
    import h5py

    file = stack.enter_context(h5py.File(path, "r"))
    if key in exchange.FIELDS and (frames := exchange.field(file, key)) is not None:
        return Measurements(frames, None)
    require("exchange/data" in file, f"{path} has no exchange/data, so it is not a Data Exchange file")
    data = file["exchange/data"]
    layout = exchange.layout(data)
    views = data.shape[1] if layout == "sinograms" and data.ndim == 3 else len(data)
    angles = exchange.angles(file, views)
    # A file of flats or darks alone keeps them as its data. One with angles is a scan.
    require(key == "sinogram" or angles is None, f"{key}={path} is a scan that holds no {key} field")
    return Measurements(data, layout, exchange.field(file, "flat"), exchange.field(file, "dark"), angles)
