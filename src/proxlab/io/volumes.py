"""Reading a scan a few frames at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.arrayproxy import ArrayProxy

from proxlab.errors import require
from proxlab.io.files import reading

BLOCK = 2**22
"""How many values are read or written at a time."""


def require_scan(image: Any, name: object) -> None:
    require(image.ndim == 4, f"{name} is a {image.ndim}-D image of shape {image.shape}, not a 4-D scan")
    require(image.get_data_dtype().kind in "fiu", f"{name} holds {image.get_data_dtype()}, not real numbers")


def frame_blocks(image: Any, name: object, n_frames: int) -> Iterator[tuple[slice, np.ndarray]]:
    """The first `n_frames`, a few at a time: which frames, and their values as (frames, voxels).

    Voxels are in the file's order, in which x changes fastest. A mask is put in that order by `mask.T`.
    """
    step = max(1, BLOCK // int(np.prod(image.shape[:3])))
    data = image.dataobj
    if type(data) is ArrayProxy and isinstance(data.file_like, str | Path):
        # `nibabel.load` reopens the file for each read, so gzip would unpack from the start for each block.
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
