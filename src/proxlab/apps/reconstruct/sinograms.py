"""Stored values as sinograms, a block at a time, whatever the order of the file's axes and chunks."""

import logging
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from tqdm import tqdm

from proxlab.io.stacks import chunks_of
from proxlab.ops.arrays import in_parts

log = logging.getLogger(__name__)

BLOCK_VALUES = 2**25
"""How many values are read at a time."""


def progress_bar(items: Iterable[Any], count: int, task: str, shown: bool) -> tqdm:
    """It appears only once the task has taken a second."""
    return tqdm(items, task, count, leave=False, disable=not shown, delay=1)


class Sinograms:
    """The `rows` of `data`, whose `axes` count slices, views and bins."""

    def __init__(
        self,
        data: Any,
        axes: tuple[int, ...],
        rows: range,
        stack: ExitStack,
        folder: Path | None,
        progress: bool = False,
    ) -> None:
        self.data, self.axes, self.rows = data, axes, rows
        _, self.views, self.bins = (data.shape[axis] for axis in axes)
        self.at_a_time = max(1, BLOCK_VALUES // (self.views * self.bins))
        self.held: np.ndarray | None = None
        self.copy: IO[bytes] | None = None
        if len(rows) <= self.at_a_time:
            self.held = self._stored(slice(None), slice(None))
        elif chunks_of(data)[axes[0]] > self.at_a_time:
            self._sort_into_copy(stack, folder, progress)

    def __getitem__(self, slices: slice) -> np.ndarray:
        """(slices, views, bins)."""
        if self.held is not None:
            return self.held[slices]
        if self.copy is None:
            return self._stored(slices, slice(None))
        self.copy.seek(self._offset(slices.start, 0))
        count = len(self.rows[slices]) * self.views * self.bins
        return np.fromfile(self.copy, self.data.dtype, count).reshape(-1, self.views, self.bins)

    def _stored(self, slices: slice, views: slice) -> np.ndarray:
        rows = self.rows[slices]
        region = dict(zip(self.axes, (slice(rows.start, rows.stop), views, slice(None)), strict=True))
        return self.data[region[0], region[1], region[2]].transpose(self.axes)

    def _sort_into_copy(self, stack: ExitStack, folder: Path | None, progress: bool) -> None:
        """Unpack each chunk once, rather than once a block, into a nameless file of sinograms."""
        size, place = self._offset(len(self.rows), 0), folder or tempfile.gettempdir()
        if 2 * size > shutil.disk_usage(place).free:
            log.warning(
                f"{place} has no room to sort {size / 1e9:.1f} GB into sinograms, so reading will be slow"
            )
            return
        self.copy = stack.enter_context(tempfile.TemporaryFile(dir=place))  # noqa: SIM115
        tiles = list(self._tiles())
        for slices, views in progress_bar(tiles, len(tiles), "Reading", progress):
            for index, part in enumerate(self._stored(slices, views), slices.start):
                self.copy.seek(self._offset(index, views.start))
                self.copy.write(part.tobytes())

    def _tiles(self) -> Iterator[tuple[slice, slice]]:
        """Slices and views that span whole chunks, and about a block's values."""
        chunk_rows, chunk_views, _ = (chunks_of(self.data)[axis] for axis in self.axes)
        views = chunk_views * max(1, BLOCK_VALUES // (chunk_views * len(self.rows) * self.bins))
        rows = chunk_rows * max(1, BLOCK_VALUES // (chunk_rows * views * self.bins))
        for part in in_parts(self.views, views):
            yield from ((slices, part) for slices in in_parts(len(self.rows), rows))

    def _offset(self, index: int, view: int) -> int:
        return (index * self.views + view) * self.bins * self.data.dtype.itemsize
