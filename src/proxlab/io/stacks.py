"""Stacks of frames that stay on disk. Each is indexed with three slices, as an HDF5 data set is."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Region = tuple[slice, ...]


@dataclass
class Stack:
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    """The shape of the least that can be read."""
    read: Callable[[Region], np.ndarray]

    def __getitem__(self, region: Region) -> np.ndarray:
        return self.read(region)


def whole(data: Any) -> np.ndarray:
    return np.asarray(data[(slice(None),) * len(data.shape)])


def chunks_of(data: Any) -> tuple[int, ...]:
    if isinstance(data, np.ndarray):
        return (1,) * data.ndim
    if getattr(data, "is_virtual", False):  # its sources are nearly always chunked by frames
        return (1, *data.shape[1:])
    return data.chunks or (*[1] * (len(data.shape) - 1), data.shape[-1])


def of_frames(
    shape: tuple[int, ...], dtype: np.dtype, read: Callable[[int, slice], np.ndarray], by_rows: bool = False
) -> Stack:
    """`read` gives some rows of a frame; `by_rows` says that this is quicker than reading all of them."""

    def read_region(region: Region) -> np.ndarray:
        frames, rows, columns = region
        block = np.empty([len(range(size)[part]) for size, part in zip(shape, region, strict=True)], dtype)
        for place, number in enumerate(range(shape[0])[frames]):
            block[place] = read(number, rows)[:, columns]
        return block

    return Stack(shape, dtype, (1, 1 if by_rows else shape[1], shape[2]), read_region)


def unmapped(mapped: np.memmap) -> Any:
    """The same values by plain reads, since the pages of a mapped file stay in the process's memory."""
    if mapped.ndim != 3:
        return mapped
    if not mapped.flags.c_contiguous:
        return reversed_axes(unmapped(mapped.T))
    _, height, width = mapped.shape

    def read(number: int, rows: slice) -> np.ndarray:
        wanted = range(height)[rows]
        offset = mapped.offset + (number * height + wanted.start) * width * mapped.itemsize
        values = np.fromfile(str(mapped.filename), mapped.dtype, len(wanted) * width, offset=offset)
        return values.reshape(len(wanted), width)

    return of_frames(mapped.shape, mapped.dtype, read, by_rows=True)


def reversed_axes(data: Any) -> Stack:
    return Stack(data.shape[::-1], data.dtype, chunks_of(data)[::-1], lambda region: data[region[::-1]].T)


def picked(data: Any, numbers: np.ndarray) -> Stack:
    """Only these frames. Neighbours are read together, as they may share a chunk."""

    def read(region: Region) -> np.ndarray:
        wanted = numbers[region[0]]
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
        return np.concatenate([data[slice(run[0], run[-1] + 1), *region[1:]] for run in runs])

    return Stack((len(numbers), *data.shape[1:]), data.dtype, chunks_of(data), read)


def size_of(data: Any) -> int:
    return math.prod(data.shape)
