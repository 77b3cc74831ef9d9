"""From what a user gives as sinogram=, flat=, dark= or angles= to the reader of its format."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.errors import InputError, require
from proxlab.io import tiff_folders
from proxlab.io.recording import Recording
from proxlab.io.stacks import size_of, unmapped
from proxlab.ops.arrays import masked_as_nan

PICTURES = (*tiff_folders.TIFF, *tiff_folders.PNG)
MRC = (".mrc", ".mrcs", ".st", ".ali", ".preali")
CONTAINERS = (".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".nx", ".nx5", ".mat")
"""Files that hold arrays by name."""
FILE_AND_NAME = re.compile(rf"(.+(?:{'|'.join(map(re.escape, CONTAINERS))})):(.+)", re.IGNORECASE)


def located(given: str | Path, scan: Any = None) -> tuple[Path, str | None]:
    """A file, and the name of an array in it: FILE, FILE:NAME, or a NAME in the file of the `scan`."""
    path = Path(given).expanduser()
    if os.path.exists(path):  # noqa: PTH110 (pathlib raises if the text is too long for a name)
        return path, None
    if parts := FILE_AND_NAME.fullmatch(str(given)):
        return Path(parts[1]).expanduser(), parts[2]
    if is_path(scan) and not path.suffix and is_container(own := located(scan)[0]):
        return own, str(given)
    return path, None


def is_path(given: Any) -> bool:
    return isinstance(given, str | Path)


def is_array(given: Any) -> bool:
    """Or a .npy file. Their axes are (slices, views, bins) unless layout= says otherwise."""
    return not is_path(given) or Path(given).suffix.lower() == ".npy"


def is_container(path: Path) -> bool:
    return path.suffix.lower() in CONTAINERS and path.is_file()


@contextmanager
def naming(key: str, given: Any) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library raises its own types
        raise InputError(
            f"{key}={given if is_path(given) else 'the array'} cannot be read: {error}"
        ) from error


def open_scan(
    given: Any, dataset: str | None, stack: ExitStack, skipped: Collection[Any], sought: Collection[str]
) -> Recording:
    """Files stay open until `stack` closes. Those of `skipped` that lie in a folder of frames are left out.

    `sought` are the fields to look for beside pictures.
    """
    path, name = located(given) if is_path(given) else (None, None)
    require(
        dataset is None or (isinstance(dataset, str) and not name and path and is_container(path)),
        f"dataset={dataset} must name an array, and sinogram= the HDF5 or MATLAB file that holds it",
    )
    if path is None:
        return _checked("sinogram", Recording(_array(given)))
    with naming("sinogram", given):
        found = _open(
            "sinogram", path, name or dataset, stack, [located(each)[0] for each in skipped if is_path(each)]
        )
        if len(found.data.shape) == 3 and (found.frames or path.suffix.lower() in PICTURES):
            frames = found.frames or [path]
            found.angles, found.fields_are_certain = _angles_beside(path, frames), False
            for role in sought:
                setattr(found, role, _pictures(tiff_folders.field_files(role, path, frames), stack))
        return _checked("sinogram", found)


def open_field(key: str, given: Any, scan: Any, stack: ExitStack) -> dict[str, Any]:
    """The frames that `flat` or `dark` gives, by where they are."""
    if not is_path(given):
        return {f"{key}=": _checked(key, Recording(_array(given))).data}
    path, name = located(given, scan)
    with naming(key, given):
        if is_container(path):
            from proxlab.io.containers import Container

            return _placed(path, Container(path, stack).field(name, key))
        if path.is_dir() or tiff_folders.is_pattern(path):
            return _pictures(tiff_folders.frame_files(key, path), stack)
        return {str(path): _checked(key, _open(key, path, name, stack)).data}


def _placed(path: Path, arrays: dict[str, Any]) -> dict[str, Any]:
    return {f"{path}:{name}": data for name, data in arrays.items()}


def _open(
    key: str, path: Path, name: str | None, stack: ExitStack, skipped: Collection[Path] = ()
) -> Recording:
    ending = path.suffix.lower()
    require(path.exists() or tiff_folders.is_pattern(path), f"{key}={path} does not exist")
    # Each reader's library is imported only for its own files.
    if not path.is_file():
        from proxlab.io.frames import open_lazily, open_series

        files = tiff_folders.frame_files(key, path, skipped)
        return Recording(open_series(files) if files[1:] else open_lazily(files[0], stack), frames=files)
    if ending in PICTURES:
        from proxlab.io.frames import open_picture

        return Recording(open_picture(path, stack))
    if ending in CONTAINERS:
        from proxlab.io.containers import Container

        found = Container(path, stack).scan(name)
        found.flat, found.dark, found.angles = (
            _placed(path, each) for each in (found.flat, found.dark, found.angles)
        )
        return found
    if ending in MRC:
        from proxlab.io.mrc import read_mrc

        return read_mrc(path)
    require(
        ending == ".npy", f"{path} is not a .npy, TIFF, PNG, HDF5, MRC or MATLAB file, nor a folder of frames"
    )
    return Recording(unmapped(np.lib.format.open_memmap(path, mode="r")))


def _array(given: Any) -> np.ndarray:
    return np.asarray(given.detach().cpu() if hasattr(given, "detach") else masked_as_nan(given))


def _checked(key: str, found: Recording) -> Recording:
    require(found.data.dtype.kind in "fiu", f"{key} must hold real numbers, not {found.data.dtype}")
    require(size_of(found.data), f"{key} is empty")
    return found


def _angles_beside(path: Path, frames: list[Path]) -> dict[str, Any]:
    if files := tiff_folders.angle_files(path, frames):
        return {str(file): file for file in files}
    named = tiff_folders.angles_in_names(frames, insist=False)
    return {} if named is None else {"the file names": named}


def _pictures(files: list[Path], stack: ExitStack) -> dict[str, Any]:
    from proxlab.io.frames import open_lazily

    return {str(file): open_lazily(file, stack) for file in files}
