"""Reading NIfTI and CIFTI files a few frames at a time, from disk or from inside a zip archive."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib
from nibabel import Cifti2Image, Nifti1Image, Nifti2Image
from nibabel.arrayproxy import ArrayProxy
from nibabel.spatialimages import HeaderDataError

from proxlab.errors import InputError, require


@dataclass(frozen=True)
class Member:
    """A file in a zip archive. Unlike `zipfile.Path` it keeps nothing open, so there may be thousands."""

    archive: Path
    name: str

    def __str__(self) -> str:
        return str(self.archive / self.name)

    def is_file(self) -> bool:
        return self.archive.is_file()

    def open(self, mode: str) -> IO[bytes]:
        with zipfile.ZipFile(self.archive) as archive:
            return archive.open(self.name)


File = Path | Member

BLOCK = 2**22
"""How many values are read or written at a time."""

DAMAGE: Any = (
    OSError,
    EOFError,
    ValueError,
    HeaderDataError,
    zipfile.BadZipFile,
    zlib.error,
    isal_zlib.error,
)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Name the file in whatever its readers raise."""
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is truncated, damaged or unreadable ({cause})") from error


@contextmanager
def opened(file: File, verify: bool = True) -> Iterator[Any]:
    """The nibabel image, its data still on disk. `verify` reads on to the checksum that ends a gzip file."""
    require(file.is_file(), f"the file {file} does not exist")
    with ExitStack() as stack:
        with reading(file):
            stream: Any = stack.enter_context(file.open("rb"))
            if file.name.lower().endswith(".gz"):
                stream = stack.enter_context(igzip.open(stream))
            start = stream.read(540)
            kinds: tuple[Any, ...] = (Cifti2Image, Nifti2Image, Nifti1Image)
            kind = next((kind for kind in kinds if kind.header_class.may_contain_header(start)), None)
            if kind is None:
                raise InputError(f"{file} is not a NIfTI or CIFTI file, or is truncated within its header")
            stream.seek(0)
            image = kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
        yield image
        if verify:
            with reading(file):
                stream.seek(0, 2)


def require_scan(image: Any, name: object) -> None:
    require(image.ndim == 4, f"{name} is a {image.ndim}-D image of shape {image.shape}, not a 4-D scan")
    require(image.get_data_dtype().kind in "fiu", f"{name} holds {image.get_data_dtype()}, not real numbers")


def frame_blocks(image: Any, name: object, n_frames: int) -> Iterator[tuple[slice, np.ndarray]]:
    """The first frames, as (frames, voxels) blocks. Voxels are counted in Fortran order, as stored."""
    step = max(1, BLOCK // int(np.prod(image.shape[:3])))
    data = image.dataobj
    if isinstance(data, ArrayProxy) and isinstance(data.file_like, str | Path):
        # As `nibabel.load` leaves it, a gzip file would be unpacked from its start for every block.
        storage = data.shape, data.dtype, data.offset, data.slope, data.inter
        data = ArrayProxy(data.file_like, storage, mmap=False, keep_file_open=True)
    for first in range(0, n_frames, step):
        frames = slice(first, min(first + step, n_frames))
        with reading(name):
            block = np.asarray(data[..., frames])
        yield frames, block.T.reshape(block.shape[3], -1)


def read_series(image: Any, name: object, mask: np.ndarray, n_frames: int) -> np.ndarray:
    """The masked voxels as float32, of shape (frames, voxels)."""
    voxels = np.flatnonzero(mask.T)
    series = np.empty((n_frames, len(voxels)), np.float32)
    for frames, block in frame_blocks(image, name, n_frames):
        series[frames] = block.take(voxels, axis=1)
    return series
