"""The forms that a scan comes in. Each takes results of shape (frames, series) back to its own form."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from isal import igzip
from nibabel import Cifti2Image, Nifti1Image, io_orientation
from nibabel.cifti2 import BrainModelAxis, ScalarAxis, SeriesAxis
from pandas.api.types import is_numeric_dtype

from proxlab.files import no_formula
from proxlab.io.timing import Timing, units_of
from proxlab.io.volumes import BLOCK
from proxlab.ops.arrays import evenly, in_parts

SLICES, MOST_SHOWN = 8, 5000
"""The report draws this many slices of a volume, and up to this many series of any other layout."""

Frames = Callable[[slice], np.ndarray]
"""Gives a result (frames, series) for a range of frames, so that all of it need not be in memory at once."""


@dataclass(frozen=True)
class Layout(ABC):
    n_frames: int
    timing: Timing

    series_ending: ClassVar[str]
    map_ending: ClassVar[str]
    """The endings of the files for `series` and for `map`."""

    @abstractmethod
    def series(self, frames: Frames) -> Any:
        """A result with a value at each frame, in the form of the scan."""

    @abstractmethod
    def map(self, values: np.ndarray, name: str) -> Any:
        """A result with one value a series, in the form of one frame of the scan."""

    @abstractmethod
    def label(self, column: int) -> str:
        """The name of a series in the report."""

    @abstractmethod
    def write(self, result: Any, path: Path) -> None: ...

    def shown(self, solved: np.ndarray) -> np.ndarray:
        """Those of the solved columns that the report draws."""
        return evenly(solved, MOST_SHOWN)

    def write_series(self, frames: Frames, path: Path) -> None:
        self.write(self.series(frames), path)

    def fill(self, out: np.ndarray, frames: Frames, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Put a result into `columns` of `out`, which has one row a frame, a few frames at a time."""
        for block in in_parts(self.n_frames, BLOCK // out.shape[1]):
            out[block, columns] = frames(block)
        return out


@dataclass(frozen=True)
class Array(Layout):
    """Time is the last axis. The series are the entries of `mask`, in the order of a NIfTI file.

    In that order the first axis changes fastest, which is numpy's own order for `mask.T`.
    """

    mask: np.ndarray
    dtype: np.dtype

    series_ending = map_ending = ".npy"

    def series(self, frames: Frames) -> Any:
        full = np.zeros((self.n_frames, self.mask.size), self.dtype)
        self.fill(full, frames, np.flatnonzero(self.mask.T))
        return full.reshape(-1, *self.mask.T.shape).T

    def map(self, values: np.ndarray, name: str) -> Any:
        full = np.zeros(self.mask.T.shape, values.dtype)
        full[self.mask.T] = values
        return full.T

    def label(self, column: int) -> str:
        index = np.argwhere(self.mask.T)[column][::-1]
        return f"({', '.join(map(str, index))})"

    def write(self, result: Any, path: Path) -> None:
        np.save(path, result)


@dataclass(frozen=True)
class Volume(Array):
    """NIfTI. Results keep the scan's affine, space and TR."""

    scan: Nifti1Image

    series_ending = map_ending = ".nii.gz"

    def series(self, frames: Frames) -> Nifti1Image:
        return self._image(super().series(frames))

    def map(self, values: np.ndarray, name: str) -> Nifti1Image:
        return self._image(super().map(values.astype(np.float32), name))

    def shown(self, solved: np.ndarray) -> np.ndarray:
        """Whole axial slices, evenly spread, whichever axis of the array points upward in the head."""
        upward = np.argmax(io_orientation(self.scan.header.get_best_affine())[:, 0] == 2)
        heights = np.nonzero(self.mask.T)[::-1][upward][solved]
        levels = np.unique(heights)
        middles = ((np.arange(SLICES) + 0.5) * len(levels) / SLICES).astype(int)
        return solved[np.isin(heights, levels[middles])] if len(solved) else solved

    def write(self, result: Nifti1Image, path: Path) -> None:
        result.to_filename(path)

    def write_series(self, frames: Frames, path: Path) -> None:
        """A few frames at a time. nibabel writes only whole images, so it just makes the header."""
        stand_in = np.broadcast_to(np.float32(0), (*self.mask.shape, self.n_frames))  # takes no memory
        header = self._image(stand_in).header
        header.set_slope_inter(1, 0)  # values are stored unscaled
        voxels = np.flatnonzero(self.mask.T)
        with igzip.open(path, "wb", compresslevel=1) as file:
            header.write_to(file)
            for block in in_parts(self.n_frames, BLOCK // self.mask.size):
                full = np.zeros((block.stop - block.start, self.mask.size), header.get_data_dtype())
                full[:, voxels] = frames(block)
                file.write(full.data.cast("B"))

    def _image(self, values: np.ndarray) -> Nifti1Image:
        header: Any = self.scan.header.as_byteswapped("=")
        # Extensions, the display range and the intent describe the scan's values, not a result's.
        header.extensions.clear()
        header["cal_min"] = header["cal_max"] = 0
        header.set_intent("none")
        header.set_data_dtype(np.float32)
        header.set_xyzt_units(units_of(header)[0], "sec")
        header["pixdim"][4], header["toffset"] = self.timing.tr, self.timing.start
        return type(self.scan)(values, self.scan.affine, header)


@dataclass(frozen=True)
class Surface(Layout):
    """CIFTI. Each series is a grayordinate: a vertex of the cortex, or a voxel beneath it."""

    brain: BrainModelAxis

    series_ending, map_ending = ".dtseries.nii", ".dscalar.nii"

    def series(self, frames: Frames) -> Cifti2Image:
        values = self.fill(np.empty((self.n_frames, len(self.brain)), np.float32, order="F"), frames)
        time = SeriesAxis(self.timing.start, self.timing.tr, self.n_frames)
        return self._image(values, time, "ConnDenseSeries")

    def map(self, values: np.ndarray, name: str) -> Cifti2Image:
        return self._image(values[None].astype(np.float32), ScalarAxis([name]), "ConnDenseScalar")

    def label(self, column: int) -> str:
        return f"grayordinate {column}"

    def write(self, result: Cifti2Image, path: Path) -> None:
        result.to_filename(path)

    def _image(self, values: np.ndarray, axis: Any, intent: str) -> Cifti2Image:
        image = Cifti2Image(values, (axis, self.brain))
        image.nifti_header.set_intent(intent)
        return image


@dataclass(frozen=True)
class Table(Layout):
    """One row a frame. Columns that are not series, such as times and remarks, pass through."""

    table: pd.DataFrame
    columns: np.ndarray
    """The positions of the series."""

    series_ending = map_ending = ".tsv"

    def series(self, frames: Frames) -> pd.DataFrame:
        # Columns go by position until the end, since their names may repeat.
        found = pd.DataFrame(frames(slice(0, self.n_frames)), self.table.index, self.columns)
        others = self.table.set_axis(range(self.table.shape[1]), axis=1).drop(columns=self.columns)
        return pd.concat([found, others], axis=1).sort_index(axis=1).set_axis(self.table.columns, axis=1)

    def map(self, values: np.ndarray, name: str) -> pd.DataFrame:
        return pd.DataFrame(values[None], [name], self.table.columns[self.columns])

    def label(self, column: int) -> str:
        return str(self.table.columns[self.columns[column]])

    def write(self, result: pd.DataFrame, path: Path) -> None:
        result = result.rename(columns=no_formula)
        values = result.to_numpy()
        if values.dtype == object:
            result = result.apply(lambda cells: cells if is_numeric_dtype(cells) else cells.map(no_formula))
        # Plain numbers are left to numpy, which formats a row at once where pandas takes each cell in turn.
        plain = values.dtype.kind == "f" and not np.isnan(values).any()
        by_pandas = result[:0] if plain else result
        with path.open("w", encoding="utf-8", newline="") as file:
            by_pandas.to_csv(file, sep="\t", index=False, float_format="%.10g", na_rep="n/a")
            if plain:
                np.savetxt(file, values, "%.10g", "\t")
