"""From the series of voxels or vertices to those of an atlas's regions."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nibabel import Cifti2Image, GiftiImage, Nifti1Image
from nibabel.cifti2 import BrainModelAxis, LabelAxis
from nibabel.filebasedimages import FileBasedImage
from scipy import sparse

from proxlab.apps.deconvolve.layouts import Layout, Mesh, Surface, Volume
from proxlab.errors import InputError, require
from proxlab.io import bids, gifti
from proxlab.io.brain_images import file_of, opened_image
from proxlab.io.files import reading
from proxlab.io.gaps import missing_frames
from proxlab.io.masks import SAME_PLACE, faults, lies_on_grid, without_cause
from proxlab.io.volumes import BLOCK, frame_blocks
from proxlab.ops.arrays import in_parts

MOST_REGIONS = 5000
WHOLE = 1e-2
"""How far from a whole number a label may be, as scaled integers are."""


class Atlas(NamedTuple):
    image: Any
    file: Path | None
    names: dict[int, str]
    """From the table beside its file."""

    def __str__(self) -> str:
        return f"the atlas {self.file}" if self.file else "the atlas"


class Regions(NamedTuple):
    weights: sparse.csr_array
    """(regions, series)"""
    numbers: np.ndarray
    names: dict[int, str]
    """From inside the atlas's file."""


@contextmanager
def opened_atlas(atlas: Any) -> Iterator[Atlas]:
    file = file_of(atlas)
    table = bids.region_names_of(file) if file else None
    names = read_names(table) if table else {}
    if isinstance(atlas, FileBasedImage):
        yield Atlas(atlas, file, names)
    elif file:
        with opened_image(file) as image:
            yield Atlas(image, file, names)
    else:
        raise InputError(f"atlas must be a file or a nibabel image, not {type(atlas).__name__}")


def read_names(file: Path) -> dict[int, str]:
    """A BIDS `dseg.tsv`. Not by `read_table`, to which 7Networks is a faulty number and #ff0000 a comment."""
    with reading(file):
        table = pd.read_csv(file, sep="\t", dtype=str, keep_default_na=False, index_col=False)
    table = table[(table != "").any(axis=1)].rename(columns=lambda column: column.strip().lower())
    name = "name" if "name" in table else "label"
    require({"index", name} <= set(table), f"{file} must begin with the columns index and name, between tabs")
    numbers = pd.to_numeric(table["index"].str.strip(), errors="coerce")
    require(
        (numbers % 1 == 0).all() and numbers.is_unique,
        f"{file}: each index must be a whole number of its own",
    )
    return dict(zip(numbers.astype(int), table[name].str.strip(), strict=True))


def region_series(series: np.ndarray, layout: Layout, atlas: Atlas, scan: Path | None) -> pd.DataFrame:
    """One column a region, by least squares, which for labels is the mean. It is 0 if the region is empty.

    `series`, of shape (frames, series), is overwritten.
    """
    weights, numbers, names = _regions(layout, atlas, scan)
    missing = missing_frames(series)
    series[missing] = series[missing.argmin()]
    # A voxel that came and went would put steps of its baseline into the mean.
    usable = without_cause(faults(series))
    weights = weights.multiply(usable).tocsr()
    weights.eliminate_zeros()
    filled = np.flatnonzero(np.diff(weights.indptr))
    require(len(filled), f"no region of {atlas} holds a series that varies; is it in the scan's space?")
    weights = weights[filled]
    blocks = in_parts(len(series), BLOCK // series.shape[1])
    sums = np.hstack([weights @ series[block].T for block in blocks]).T
    overlaps = weights @ weights.T
    values = np.zeros((len(series), len(numbers)))
    if overlaps.nnz == len(filled):
        values[:, filled] = sums / overlaps.diagonal()
    else:
        values[:, filled] = sums @ np.linalg.pinv(overlaps.toarray(), hermitian=True)
    values[missing] = np.nan
    names = names | atlas.names
    return pd.DataFrame(values, columns=[names.get(number) or f"region_{number}" for number in numbers])


def _regions(layout: Layout, atlas: Atlas, scan: Path | None) -> Regions:
    image = atlas.image
    if isinstance(image, GiftiImage):
        require(isinstance(layout, Mesh), f"{atlas} is GIFTI, and so needs a GIFTI scan")
        return _on_mesh(layout, atlas)
    if isinstance(image, Cifti2Image):
        require(type(layout) is Surface, f"{atlas} is CIFTI, and so needs a dtseries as the scan")
        return _on_surface(layout, atlas)
    require(isinstance(layout, Volume), f"{atlas} is a volume, and so needs a NIfTI or AFNI scan")
    require(image.ndim in (3, 4), f"{atlas} has the shape {image.shape}, not three axes or four")
    _require_same_space(atlas, scan)
    if image.ndim == 4 and image.shape[3] > 1:
        return _of_maps(layout, atlas)
    labels = _whole_numbers(image.dataobj, atlas).reshape(image.shape[:3])
    return _of_labels(_in_mask(labels, layout, atlas, "nearest"), labels, {}, atlas)


def _of_labels(of_series: np.ndarray, labels: np.ndarray, names: dict[int, str], atlas: Atlas) -> Regions:
    """Every label of the atlas is a region, so that all scans have the same columns. 0 is the background."""
    numbers, members = np.unique(labels[labels > 0]), np.flatnonzero(of_series > 0)
    _require_few(len(numbers), atlas)
    places = np.searchsorted(numbers, of_series[members]), members
    return Regions(
        sparse.csr_array((np.ones(len(members)), places), (len(numbers), len(of_series))), numbers, names
    )


def _of_maps(volume: Any, atlas: Atlas) -> Regions:
    *grid, count = atlas.image.shape
    _require_few(count, atlas)
    rows = []
    for _, block in frame_blocks(atlas.image, atlas, count):
        maps = np.nan_to_num(block.astype(np.float32), posinf=0, neginf=0).T.reshape(*grid, -1, order="F")
        rows.append(sparse.csr_array(_in_mask(maps, volume, atlas, "linear"), dtype=float))
    # Tables count maps from 0 or from 1.
    first = 0 if 0 in atlas.names and count not in atlas.names else 1
    return Regions(sparse.vstack(rows, "csr"), first + np.arange(count), {})


def _in_mask(values: np.ndarray, volume: Any, atlas: Atlas, interpolation: Any) -> np.ndarray:
    """An atlas's values at the scan's series, which are the last axis."""
    image = Nifti1Image(values, atlas.image.affine)
    if not lies_on_grid(values.shape[:3], image.affine, volume.scan):
        from nilearn.image import resample_img  # only now: it takes seconds
        from nilearn.image.resampling import BoundingBoxError

        grid = volume.scan.affine, volume.mask.shape
        try:
            with warnings.catch_warnings(action="ignore"):  # it advises against interpolating maps of 0 and 1
                image = resample_img(image, *grid, interpolation, force_resample=True, copy_header=True)
        except BoundingBoxError:
            raise InputError(f"{atlas} lies outside the scan; is it in the scan's space?") from None
    return np.asarray(image.dataobj).reshape(volume.mask.shape + values.shape[3:]).T[..., volume.mask.T]


def _on_surface(surface: Any, atlas: Atlas) -> Regions:
    """The two files may list different grayordinates, as when one leaves out the medial wall."""
    axes = [atlas.image.header.get_axis(axis) for axis in range(atlas.image.ndim)]
    require(
        list(map(type, axes)) == [LabelAxis, BrainModelAxis] and len(axes[0]) == 1,
        f"{atlas} is a CIFTI file but not a dlabel with one map",
    )
    ours, theirs = surface.brain, axes[1]
    same_meshes = all(theirs.nvertices.get(part, count) == count for part, count in ours.nvertices.items())
    same_grid = (
        ours.affine is None
        or theirs.affine is None
        or np.allclose(ours.affine, theirs.affine, atol=SAME_PLACE)
    )
    require(same_meshes and same_grid, f"{atlas} is on another mesh or grid than the scan")

    def places(brain: BrainModelAxis) -> Iterator[tuple]:
        return zip(np.where(brain.surface_mask, brain.name, ""), brain.vertex, *brain.voxel.T, strict=True)

    labels = _whole_numbers(atlas.image.dataobj, atlas)[0]
    label_at = dict(zip(places(theirs), labels, strict=True))
    names = {number: name for number, (name, _) in axes[0].label[0].items()}
    return _of_labels(np.array([label_at.get(place, 0) for place in places(ours)]), labels, names, atlas)


def _on_mesh(mesh: Any, atlas: Atlas) -> Regions:
    image = atlas.image
    require(len(image.darrays) == 1, f"{atlas} has {len(image.darrays)} arrays, not one of labels")
    labels, structure = (
        _whole_numbers(image.darrays[0].data, atlas).ravel(),
        gifti.structure_of(image, atlas.file),
    )
    require(
        len(labels) == mesh.n_vertices, f"{atlas} has {len(labels)} vertices and the scan {mesh.n_vertices}"
    )
    require(
        len({structure, mesh.structure} - {""}) < 2,
        f"{atlas} is of {structure}, but the scan of {mesh.structure}",
    )
    names = {label.key: getattr(label, "label", "") for label in image.labeltable.labels}
    return _of_labels(labels, labels, names, atlas)


def _whole_numbers(data: Any, atlas: Atlas) -> np.ndarray:
    with reading(atlas, TypeError):
        values = np.nan_to_num(np.asarray(data, float), posinf=0, neginf=0)
    require(
        np.abs(values - values.round()).max() < WHOLE,
        f"{atlas} has labels that are not whole numbers; a probabilistic atlas is 4-D, with one map a region",
    )
    return values.round().astype(np.int32)


def _require_few(count: int, atlas: Atlas) -> None:
    require(0 < count <= MOST_REGIONS, f"{atlas} has {count} regions; it may have from 1 to {MOST_REGIONS}")


def _require_same_space(atlas: Atlas, scan: Path | None) -> None:
    """As far as both names tell. MNI's templates differ by less than a region."""
    ours, theirs = (bids.space_of(file) if file else None for file in (scan, atlas.file))
    require(
        not (ours and theirs) or ours == theirs or ours[:3] == theirs[:3] == "MNI",
        f"{atlas} is in the space {theirs}, but the scan in {ours}",
    )
