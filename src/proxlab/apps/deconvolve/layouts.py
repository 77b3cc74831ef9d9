"""The forms that a scan comes in. Each takes results of shape (frames, series) back to its own form."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from isal import igzip
from nibabel import Cifti2Image, GiftiImage, Nifti1Image, io_orientation
from nibabel.cifti2 import BrainModelAxis, ParcelsAxis, ScalarAxis, SeriesAxis
from nibabel.gifti import GiftiDataArray, GiftiMetaData
from pandas.api.types import is_numeric_dtype

from proxlab.files import no_formula
from proxlab.io.gifti import STRUCTURE
from proxlab.io.timing import Timing, units_of
from proxlab.io.volumes import BLOCK
from proxlab.ops.arrays import evenly, in_parts

FEWEST_SLICES, MOST_SLICES, IN_SLICES = 4, 8, 12_000
"""The report solves each voxel that it draws again, so it draws slices with about this many in all."""
MOST_SHOWN = 5000
"""Series, of any layout but a volume."""

Frames = Callable[[slice], np.ndarray]
"""Gives a result (frames, series) for a range of frames, so that all of it need not be in memory at once."""


def dtype_of(frames: Frames) -> np.dtype:
    return frames(slice(0, 1)).dtype


@dataclass(frozen=True)
class Layout(ABC):
    n_frames: int
    timing: Timing

    series_ending: ClassVar[str]
    map_ending: ClassVar[str]
    """The endings of the files for `series` and for `map`."""
    streams: ClassVar[bool] = False
    """Whether `write_series` holds only a few frames, so that several results can be written at once."""

    @abstractmethod
    def series(self, frames: Frames) -> Any:
        """A result with a value at each frame, in the form of the scan."""

    @abstractmethod
    def map(self, values: np.ndarray, name: str) -> Any:
        """A result with one value a series, in the form of one frame of the scan."""

    @abstractmethod
    def label(self, column: int) -> str:
        """The name of a series in the report."""

    def write(self, result: Any, path: Path) -> None:
        result.to_filename(path)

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

    series_ending = map_ending = ".npy"

    def series(self, frames: Frames) -> Any:
        full = np.zeros((self.n_frames, self.mask.size), dtype_of(frames))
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
    streams = True

    def series(self, frames: Frames) -> Nifti1Image:
        return self._image(super().series(frames))

    def map(self, values: np.ndarray, name: str) -> Nifti1Image:
        return self._image(super().map(values.astype(np.float32), name))

    def shown(self, solved: np.ndarray) -> np.ndarray:
        """Whole axial slices, evenly spread, whichever axis of the array points upward in the head."""
        upward = np.argmax(io_orientation(self.scan.header.get_best_affine())[:, 0] == 2)
        heights = np.nonzero(self.mask.T)[::-1][upward][solved]
        levels = np.unique(heights)
        count = np.clip(IN_SLICES * len(levels) // max(len(solved), 1), FEWEST_SLICES, MOST_SLICES)
        middles = ((np.arange(count) + 0.5) * len(levels) / count).astype(int)
        return solved[np.isin(heights, levels[middles])] if len(solved) else solved

    def write(self, result: Nifti1Image, path: Path) -> None:
        result.to_filename(path)

    def write_series(self, frames: Frames, path: Path) -> None:
        """A few frames at a time. nibabel writes only whole images, so it just makes the header."""
        inside, volume = self.mask.T.ravel(), np.zeros(self.mask.size, dtype_of(frames))
        stand_in = np.broadcast_to(volume[0], (*self.mask.shape, self.n_frames))  # takes no memory
        header = self._image(stand_in).header
        header.set_slope_inter(1, 0)  # values are stored unscaled
        # Without a name or a time in gzip's own header, which would be the draft's.
        with path.open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as file:
            header.write_to(file)
            for block in in_parts(self.n_frames, BLOCK // self.mask.size):
                for frame in frames(block):
                    volume[inside] = frame
                    file.write(volume.data.cast("B"))

    def _image(self, values: np.ndarray) -> Nifti1Image:
        header: Any = self.scan.header.as_byteswapped("=")
        # Extensions, the display range and the intent describe the scan's values, not a result's.
        header.extensions.clear()
        header["cal_min"] = header["cal_max"] = 0
        header.set_intent("none")
        header.set_data_dtype(values.dtype)
        header.set_xyzt_units(units_of(header)[0], "sec")
        header["pixdim"][4], header["toffset"] = self.timing.tr, self.timing.start
        return type(self.scan)(values, self.scan.affine, header)


@dataclass(frozen=True)
class Surface(Layout):
    """CIFTI. Each series is a grayordinate: a vertex of the cortex, or a voxel beneath it."""

    brain: BrainModelAxis | ParcelsAxis

    series_ending, map_ending = ".dtseries.nii", ".dscalar.nii"
    series_intent, map_intent = "ConnDenseSeries", "ConnDenseScalar"

    def series(self, frames: Frames) -> Cifti2Image:
        values = self.fill(np.empty((self.n_frames, len(self.brain)), dtype_of(frames), order="F"), frames)
        time = SeriesAxis(self.timing.start, self.timing.tr, self.n_frames)
        return self._image(values, time, self.series_intent)

    def map(self, values: np.ndarray, name: str) -> Cifti2Image:
        return self._image(values[None].astype(np.float32), ScalarAxis([name]), self.map_intent)

    def label(self, column: int) -> str:
        return f"grayordinate {column}"

    def _image(self, values: np.ndarray, axis: Any, intent: str) -> Cifti2Image:
        image = Cifti2Image(values, (axis, self.brain))
        image.nifti_header.set_intent(intent)
        return image


@dataclass(frozen=True)
class Parcels(Surface):
    """CIFTI whose series are those of named regions."""

    series_ending, map_ending = ".ptseries.nii", ".pscalar.nii"
    series_intent, map_intent = "ConnParcelSries", "ConnParcelScalr"

    def label(self, column: int) -> str:
        return str(self.brain.name[column])


@dataclass(frozen=True)
class Mesh(Layout):
    """GIFTI. Each series is a vertex of one surface."""

    n_vertices: int
    structure: str
    """Such as CortexLeft; empty if unknown."""
    time_step: float
    """The TR, as the files give it."""

    series_ending, map_ending = ".func.gii", ".shape.gii"

    def series(self, frames: Frames) -> GiftiImage:
        return self._image(frames(slice(0, self.n_frames)), "time series", TimeStep=f"{self.time_step:.9g}")

    def map(self, values: np.ndarray, name: str) -> GiftiImage:
        return self._image(values[None], "shape", Name=name)

    def label(self, column: int) -> str:
        return f"vertex {column}"

    def _image(self, values: np.ndarray, intent: str, **notes: str) -> GiftiImage:
        # GIFTI has no other signed types.
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int32, copy=False)
        meta = GiftiMetaData({STRUCTURE: self.structure} if self.structure else {})
        return GiftiImage(meta=meta, darrays=[GiftiDataArray(row, intent, meta=notes) for row in values])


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
