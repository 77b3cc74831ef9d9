"""From whatever the user has to series of shape (frames, series), with the layout that leads back."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel import Cifti2Image, Nifti1Image, Nifti1Pair
from nibabel.cifti2 import BrainModelAxis, SeriesAxis
from nibabel.spatialimages import SpatialImage

from proxlab.apps.deconvolve.layouts import Array, Layout, Surface, Table, Volume
from proxlab.apps.deconvolve.tables import series_columns
from proxlab.errors import require
from proxlab.io import bids
from proxlab.io.files import reading
from proxlab.io.masks import computed_mask, given_mask, neighbouring_mask
from proxlab.io.nifti import opened
from proxlab.io.tables import read_table
from proxlab.io.timing import timing_of
from proxlab.io.volumes import BLOCK, read_series, require_scan
from proxlab.ops.arrays import as_array, in_parts, masked_as_nan

MOST_FRAMES = 6000
READABLE = re.compile(r"\.(nii|csv|tsv|txt|1d)(\.gz)?$", re.IGNORECASE)


class LoadedBold(NamedTuple):
    series: np.ndarray
    """A copy, free to be overwritten."""
    layout: Layout
    mask: str | None
    """Its file, or how it came about."""
    masked_out: int = 0


def read_source(
    bold: Any, mask: Any, tr: Any, header: Any = None, decimal: Any = None, atlas: Any = None
) -> LoadedBold:
    require(atlas is None, "atlas= is not supported yet")
    is_table_file = isinstance(bold, str | Path) and not str(bold).lower().endswith((".nii", ".nii.gz"))
    for key, value in {"header": header, "decimal": decimal}.items():
        require(value is None or is_table_file, f"{key}= applies only when bold= is the file of a table")
    mask = Path(mask) if isinstance(mask, str) else mask
    if isinstance(bold, SpatialImage | Cifti2Image):
        file = bold.get_filename()
        return _from_image(bold, Path(file) if file else None, mask, tr)
    if isinstance(bold, pd.DataFrame | pd.Series):
        return _from_table(pd.DataFrame(bold), "the table", {}, mask, tr)
    if not isinstance(bold, str | Path):
        return _from_array(as_array(masked_as_nan(bold), "bold"), mask, tr)
    path = Path(bold)
    require(not path.is_dir(), f"{path} is a folder; bold= takes one scan")
    require(READABLE.search(path.name), f"{path} is not a .nii, .nii.gz, .csv, .tsv, .txt or .1D file")
    if is_table_file:
        table = read_table(path, header, decimal, has_keys=True)
        return _from_table(table, str(path), bids.sidecar_of(path), mask, tr)
    with opened(path) as image:
        return _from_image(image, path, mask, tr)


def _from_image(image: Any, path: Path | None, mask: Any, tr: Any) -> LoadedBold:
    name, sidecar = str(path or "the image"), bids.sidecar_of(path) if path else {}
    if isinstance(image, Cifti2Image):
        return _from_cifti(image, name, sidecar, mask, tr)
    if not isinstance(image, Nifti1Image):
        # Only a NIfTI header says in which unit it gives the TR.
        require(tr is not None or isinstance(image, Nifti1Pair), f"{name} is not NIfTI; give tr= in seconds")
        image = Nifti1Image.from_image(image)
    require_scan(image, name)
    n_frames = _checked_length(image.shape[3], name)
    timing = timing_of(name, image, sidecar, tr)
    if mask is None and path:
        mask = neighbouring_mask(path, image)
    if mask is None:
        inside, origin = computed_mask(image, name, n_frames), "computed"
    else:
        inside, origin = given_mask(mask, image.shape[:3], image.affine), _origin(mask)
    layout = Volume(n_frames, timing, inside, np.dtype(np.float32), image)
    return LoadedBold(read_series(image, name, inside, n_frames), layout, origin, int((~inside).sum()))


def _from_cifti(image: Cifti2Image, name: str, sidecar: dict[str, Any], mask: Any, tr: Any) -> LoadedBold:
    require(mask is None, f"{name} is a CIFTI file, which takes no mask")
    axes = [image.header.get_axis(axis) for axis in range(image.ndim)]
    require(
        list(map(type, axes)) == [SeriesAxis, BrainModelAxis], f"{name} is a CIFTI file but not a dtseries"
    )
    layout = Surface(_checked_length(len(axes[0]), name), timing_of(name, image, sidecar, tr), axes[1])
    series = np.empty(image.shape, np.float32)
    with reading(name):
        for columns in in_parts(series.shape[1], BLOCK // layout.n_frames):
            series[:, columns] = image.dataobj[:, columns]
    return LoadedBold(series, layout, None)


def _from_table(table: pd.DataFrame, name: str, sidecar: dict[str, Any], mask: Any, tr: Any) -> LoadedBold:
    require(mask is None, f"{name} is a table, which takes no mask")
    n_frames = _checked_length(len(table), name)
    timing = timing_of(name, None, sidecar, tr)
    columns = series_columns(table, timing.tr, name)
    layout = Table(n_frames, timing, table, columns)
    return LoadedBold(table.iloc[:, columns].to_numpy(np.float64, copy=True, na_value=np.nan), layout, None)


def _from_array(bold: np.ndarray, mask: Any, tr: Any) -> LoadedBold:
    require(
        bold.ndim and bold.size, f"bold has shape {bold.shape}, but needs series with time as the last axis"
    )
    n_frames, grid = _checked_length(bold.shape[-1], "bold, whose last axis is time,"), bold.shape[:-1]
    inside = np.ones(grid, bool) if mask is None else given_mask(mask, grid, None)
    layout = Array(n_frames, timing_of("the array", None, {}, tr), inside, bold.dtype)
    origin = None if mask is None else _origin(mask)
    return LoadedBold(bold.T[:, inside.T], layout, origin, int((~inside).sum()))


def _checked_length(n_frames: int, name: str) -> int:
    require(
        0 < n_frames <= MOST_FRAMES, f"{name} has {n_frames} frames; one run may have up to {MOST_FRAMES}"
    )
    return n_frames


def _origin(mask: Any) -> str:
    return str(mask) if isinstance(mask, Path) else "given"
