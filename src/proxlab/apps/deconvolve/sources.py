"""From whatever the user has to series of shape (frames, series), with the layout that leads back."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel import Cifti2Image, GiftiImage, Nifti1Image, Nifti1Pair
from nibabel.brikhead import AFNIImage
from nibabel.cifti2 import BrainModelAxis, ParcelsAxis, SeriesAxis
from nibabel.filebasedimages import FileBasedImage

from proxlab.apps.deconvolve.atlas import opened_atlas, region_series
from proxlab.apps.deconvolve.layouts import Array, Layout, Mesh, Parcels, Surface, Table, Volume
from proxlab.apps.deconvolve.tables import series_columns
from proxlab.errors import require
from proxlab.io import afni, bids, gifti
from proxlab.io.brain_images import file_of, form_of, opened_image
from proxlab.io.files import reading
from proxlab.io.masks import computed_mask, given_mask, neighbouring_mask
from proxlab.io.tables import read_table
from proxlab.io.timing import timing_of
from proxlab.io.volumes import BLOCK, read_series, require_scan
from proxlab.ops.arrays import as_array, in_parts, masked_as_nan

MOST_FRAMES = 6000
CIFTI_LAYOUTS = {(SeriesAxis, BrainModelAxis): Surface, (SeriesAxis, ParcelsAxis): Parcels}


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
    """With an `atlas`, the series are those of its regions, and the layout is a table."""
    if atlas is None:
        return _read(bold, mask, tr, header, decimal)
    with opened_atlas(atlas) as regions:  # first, so that a bad atlas is refused before a long read
        series, layout, mask_origin, _ = _read(bold, mask, tr, header, decimal)
        table = region_series(series, layout, regions, file_of(bold))
    layout = Table(layout.n_frames, layout.timing, table, np.arange(table.shape[1]))
    return LoadedBold(table.to_numpy(copy=True), layout, mask_origin)


def _read(bold: Any, mask: Any, tr: Any, header: Any, decimal: Any) -> LoadedBold:
    path = file_of(bold)
    is_table_file = path is not None and form_of(path) == "table"
    for key, value in {"header": header, "decimal": decimal}.items():
        require(value is None or is_table_file, f"{key}= applies only when bold= is the file of a table")
    mask = Path(mask) if isinstance(mask, str) else mask
    if isinstance(bold, FileBasedImage):
        return _from_image(bold, path, mask, tr)
    if isinstance(bold, pd.DataFrame | pd.Series):
        return _from_table(pd.DataFrame(bold), "the table", {}, mask, tr)
    if path is None:
        return _from_array(as_array(masked_as_nan(bold), "bold"), mask, tr)
    require(not path.is_dir(), f"{path} is a folder; deconvolve takes one scan, and deconvolve_study many")
    require(form_of(path), f"{path} is not a .nii, .nii.gz, .gii, .HEAD, .BRIK, .csv, .tsv, .txt or .1D file")
    if is_table_file:
        table = read_table(path, header, decimal, has_keys=True)
        return _from_table(table, str(path), bids.sidecar_of(path), mask, tr)
    with opened_image(path) as image:
        return _from_image(image, path, mask, tr)


def _from_image(image: Any, path: Path | None, mask: Any, tr: Any) -> LoadedBold:
    name, sidecar = str(path or "the image"), bids.sidecar_of(path) if path else {}
    if isinstance(image, Cifti2Image):
        return _from_cifti(image, name, sidecar, mask, tr)
    if isinstance(image, GiftiImage):
        return _from_gifti(image, path, sidecar, mask, tr)
    if isinstance(image, AFNIImage):
        image = afni.as_nifti(image)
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
    layout = Volume(n_frames, timing, inside, image)
    return LoadedBold(read_series(image, name, inside, n_frames), layout, origin, int((~inside).sum()))


def _from_cifti(image: Cifti2Image, name: str, sidecar: dict[str, Any], mask: Any, tr: Any) -> LoadedBold:
    require(mask is None, f"{name} is a CIFTI file, which takes no mask")
    axes = [image.header.get_axis(axis) for axis in range(image.ndim)]
    kinds: Any = tuple(map(type, axes))
    require(kinds in CIFTI_LAYOUTS, f"{name} is a CIFTI file but not a dtseries or a ptseries")
    layout = CIFTI_LAYOUTS[kinds](
        _checked_length(len(axes[0]), name), timing_of(name, image, sidecar, tr), axes[1]
    )
    series = np.empty(image.shape, np.float32)
    with reading(name):
        for columns in in_parts(series.shape[1], BLOCK // layout.n_frames):
            series[:, columns] = image.dataobj[:, columns]
    return LoadedBold(series, layout, None)


def _from_gifti(
    image: GiftiImage, path: Path | None, sidecar: dict[str, Any], mask: Any, tr: Any
) -> LoadedBold:
    name = str(path or "the image")
    require(mask is None, f"{name} is a GIFTI file, which takes no mask")
    series = gifti.series_of(image, name)
    n_frames, timing = _checked_length(len(series), name), timing_of(name, image, sidecar, tr)
    # Milliseconds are FreeSurfer's unit, and so fMRIPrep's.
    step = gifti.time_step(image) if timing.source == "header" else 1000 * timing.tr
    layout = Mesh(n_frames, timing, series.shape[1], gifti.structure_of(image, path), step)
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
    layout = Array(n_frames, timing_of("the array", None, {}, tr), inside)
    origin = None if mask is None else _origin(mask)
    return LoadedBold(bold.T[:, inside.T], layout, origin, int((~inside).sum()))


def _checked_length(n_frames: int, name: str) -> int:
    require(
        0 < n_frames <= MOST_FRAMES, f"{name} has {n_frames} frames; one run may have up to {MOST_FRAMES}"
    )
    return n_frames


def _origin(mask: Any) -> str:
    return str(mask) if isinstance(mask, Path) else "given"
