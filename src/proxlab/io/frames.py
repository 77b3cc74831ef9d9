"""The measured values of TIFF and PNG files: one frame, a stack of pages, or a file for each frame."""

from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from proxlab.errors import require
from proxlab.io.files import reading
from proxlab.io.stacks import of_frames, unmapped, whole

MOST_CHANNELS = 4


def open_picture(path: Path, stack: ExitStack) -> Any:
    """A stack of pages stays on disk, and its file open until `stack` closes."""
    if path.suffix.lower() == ".png":
        return _png(path)
    tiff = stack.enter_context(tifffile.TiffFile(path))
    # A reduced page is a thumbnail.
    series, *others = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
    require(series.axes[-1] != "S" or series.shape[-1] > MOST_CHANNELS, f"{path} is a colour picture")
    appended = bool(others)  # pages that were written one by one each count as a series
    if not appended and series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(tiff.byteorder)
        return unmapped(np.memmap(path, dtype, "r", series.dataoffset, series.shape))
    pages: Any = [page for page in tiff.pages if not page.aspage().is_reduced] if appended else series.pages
    if len(pages) == 1 or series.keyframe.ndim != 2 or series.ndim not in (2, 3):
        return tiff.asarray(key=slice(None)) if appended else series.asarray()
    shape = (len(pages), *series.keyframe.shape)
    return of_frames(
        shape, series.dtype, lambda number, rows: _alike(pages[number].asarray(), shape[1:], path)[rows]
    )


def open_lazily(path: Path, stack: ExitStack) -> Any:
    """As a stack, even of one frame, so that hundreds of files take neither memory nor file handles."""
    with ExitStack() as file, reading(path, Exception):
        is_stack = len(_open_frame(path, file).shape) == 3
    return open_picture(path, stack) if is_stack else open_series([path])


def open_series(files: list[Path]) -> Any:
    """One file a frame."""
    with ExitStack() as file:
        shape, dtype = attrgetter("shape", "dtype")(_open_frame(files[0], file))
    require(len(shape) <= 2, f"{files[0]} holds several frames, but a folder must have one in each file")

    def read(number: int, rows: slice) -> np.ndarray:
        with ExitStack() as file, reading(files[number], Exception):  # each codec raises its own types
            frame = _alike(_open_frame(files[number], file), shape, files[number])
            require(
                np.can_cast(frame.dtype, dtype),
                f"{files[number]} holds {frame.dtype}, but the frames before it {dtype}",
            )
            return np.array(frame[rows])

    if len(shape) == 1:
        return np.stack([read(number, slice(None)) for number in range(len(files))])
    return of_frames((len(files), *shape), dtype, read)


def _open_frame(path: Path, stack: ExitStack) -> Any:
    """Some programs save a frame as a stack of one, or with one channel."""
    data = open_picture(path, stack)
    lone = [axis for axis in (0, 2) if len(data.shape) == 3 and data.shape[axis] == 1]
    return whole(data).squeeze(lone[0]) if lone else data


def _alike(frame: Any, shape: tuple[int, ...], path: Path) -> Any:
    require(frame.shape == shape, f"{path} has a frame of shape {frame.shape} among those of shape {shape}")
    return frame


def _png(path: Path) -> np.ndarray:
    from imagecodecs import png_decode  # Pillow would cut 16 bits to 8 where there are several channels

    values = png_decode(path.read_bytes())
    if values.ndim == 2:
        return values
    colours = values[..., : 3 if values.shape[2] >= 3 else 1]  # the last of two or four is opacity
    require((colours == colours[..., :1]).all(), f"{path} is a colour picture")
    return values[..., 0]
