"""Which voxels of a scan to work on."""

from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from proxlab.errors import require
from proxlab.fmri.images import File, frame_blocks, opened, reading


def given_mask(
    mask: Any, grid: tuple[int, ...], affine: np.ndarray | None, name: str = "the mask"
) -> np.ndarray:
    """A file, image or array as booleans, once it is known to lie on the scan's grid."""
    if isinstance(mask, File):
        with opened(mask) as image:
            return given_mask(image, grid, affine, f"the mask {mask}")
    with reading(name):
        values = np.asarray(getattr(mask, "dataobj", mask))
    require(
        _without_ones(values.shape) == _without_ones(grid),
        f"{name} is on another grid: its shape is {values.shape} and the scan's is {grid}",
    )
    if isinstance(mask, SpatialImage) and mask.affine is not None and affine is not None:
        require(
            np.allclose(mask.affine, affine, atol=1e-2),
            f"{name} is on another grid: its affine differs from the scan's, so resample it first",
        )
    inside = np.nan_to_num(values).reshape(grid) != 0
    require(inside.any(), f"{name} is empty")
    return inside


def computed_mask(image: Any, name: object, n_frames: int) -> np.ndarray:
    """Every voxel but a noisy dark background, where there clearly is one.

    Only differences of intensity count, so an offset or a scale leaves the mask as it is.
    """
    grid = image.shape[:3]
    total, low, high = np.zeros(np.prod(grid)), np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        for _, block in frame_blocks(image, name, n_frames):
            total += block.sum(0, dtype=np.float64)
            low, high = np.minimum(low, block.min(0)), np.maximum(high, block.max(0))
        mean, swing = total / n_frames, np.subtract(high, low, dtype=np.float64)
    varying = np.isfinite(mean) & (swing > 0)
    if not varying.any():
        return np.ones(grid, bool)
    air, tissue = np.percentile(mean[varying], [2, 98])
    dark = varying & (mean < air + 0.1 * (tissue - air))
    # A scan that was already masked or centred has few dark voxels, or no contrast beyond its noise.
    if dark.sum() < 0.25 * varying.sum() or tissue - air < 2 * np.median(swing[dark]):
        return np.ones(grid, bool)
    return ~dark.reshape(grid, order="F")


def faults(series: np.ndarray) -> dict[str, np.ndarray]:
    """Which columns of (frames, voxels) cannot be deconvolved, by cause."""
    low, high = series.min(0), series.max(0)
    finite = np.isfinite(low) & np.isfinite(high)
    flat = finite & (low == high)
    return {"not_finite": ~finite, "zero": flat & (low == 0), "constant": flat & (low != 0)}


def usable(series: np.ndarray) -> np.ndarray:
    return ~np.logical_or.reduce(list(faults(series).values()))


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]
