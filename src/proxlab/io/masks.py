"""Which voxels of a scan to work on."""

from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from proxlab.errors import require
from proxlab.io import bids
from proxlab.io.brain_images import opened_image
from proxlab.io.files import File, reading
from proxlab.io.gaps import count_missing
from proxlab.io.nifti import opened
from proxlab.io.volumes import frame_blocks

SAME_PLACE = 1e-2
"""Millimetres by which two affines may differ."""
DARK = 0.1
"""Air lies in this lowest share of the range of intensities."""
AIR_SDS = 3.0
"""The magnitude of pure noise has a mean of 1.9 standard deviations (Rayleigh). Tissue has 10 or more."""
LEAST_AIR = 0.25
"""A head leaves at least this share of its box empty."""
CONTRAST_SDS = 10.0
"""Tissue is brighter than air by at least this many of the air's standard deviations."""


def given_mask(
    mask: Any, grid: tuple[int, ...], affine: np.ndarray | None, name: str = "the mask"
) -> np.ndarray:
    """A file, image or array as booleans, once it is known to lie on the scan's grid."""
    if isinstance(mask, File):
        with opened_image(mask) as image:
            return given_mask(image, grid, affine, f"the mask {mask}")
    with reading(name):
        values = np.asarray(getattr(mask, "dataobj", mask))
    require(
        _without_ones(values.shape) == _without_ones(grid),
        f"{name} is on another grid: its shape is {values.shape} and the scan's is {grid}",
    )
    if isinstance(mask, SpatialImage) and mask.affine is not None and affine is not None:
        require(
            np.allclose(mask.affine, affine, atol=SAME_PLACE),
            f"{name} is on another grid: its affine differs from the scan's, so resample it first",
        )
    inside = np.nan_to_num(values).reshape(grid) != 0
    require(inside.any(), f"{name} is empty")
    return inside


def neighbouring_mask(path: Path, image: Any) -> Path | None:
    """Of the BIDS brain masks beside the scan that lie on its grid, the one with the most specific name."""
    candidates = bids.masks_of(path)
    fitting = [mask for mask in candidates if _fits(mask, image)]
    if not fitting:
        return bids.mask_of(path)  # if there is one, `given_mask` says what is wrong with it
    best, *others = fitting
    for other in others:
        require(
            bids.entities(other.name).keys() <= bids.entities(best.name).keys(),
            f"both {best.name} and {other.name} could be the mask of {path.name}; choose one with mask=",
        )
    return best


def _fits(file: Path, scan: Any) -> bool:
    with opened(file, verify=False) as mask:
        return lies_on_grid(mask.shape, mask.affine, scan)


def lies_on_grid(shape: tuple[int, ...], affine: Any, scan: Any) -> bool:
    same_shape = _without_ones(shape) == _without_ones(scan.shape[:3])
    return same_shape and np.allclose(affine, scan.affine, atol=SAME_PLACE)


def computed_mask(image: Any, name: object, n_frames: int) -> np.ndarray:
    """Every voxel but a noisy dark background, where there clearly is one.

    Tissue far from a surface coil is dark too, but unlike air it stands clear of its own noise.
    Only differences of intensity count, so an offset or a scale leaves the mask as it is.
    """
    grid = image.shape[:3]
    mean, sd = _mean_and_sd(image, name, n_frames)
    varying = sd > 0
    if not varying.any():
        return np.ones(grid, bool)
    darkest, tissue = np.percentile(mean[varying], [2, 98])
    # If the scan was masked before, the constant around the brain is the level of no signal.
    no_signal = min(darkest, np.percentile(mean[np.isfinite(mean)], 2))
    dark = varying & (mean < darkest + DARK * (tissue - darkest))
    air = dark & (mean < no_signal + AIR_SDS * sd)
    # A scan that was already masked or centred has little air, or no contrast beyond its noise.
    if air.sum() < LEAST_AIR * varying.sum() or tissue - darkest < CONTRAST_SDS * np.median(sd[air]):
        return np.ones(grid, bool)
    return ~air.reshape(grid, order="F")


def _mean_and_sd(image: Any, name: object, n_frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each voxel's finite values; NaN if it has none."""
    count, total, squares = np.zeros((3, np.prod(image.shape[:3])))
    origin = np.full(len(count), np.nan)  # sums start from a value of the voxel, so a constant's SD is 0
    with np.errstate(invalid="ignore"):
        for _, block in frame_blocks(image, name, n_frames):
            for frame in block:
                change = frame - origin
                if np.isfinite(change.sum()):  # the usual case, at half the cost
                    count += 1
                else:
                    finite = np.isfinite(frame)
                    np.copyto(origin, frame, where=finite & (count == 0))
                    change = np.where(finite, frame - origin, 0)
                    count += finite
                total += change
                squares += np.square(change, out=change)
        return origin + total / count, np.sqrt(squares / count - (total / count) ** 2)


def faults(series: np.ndarray, most_missing: int = 0) -> dict[str, np.ndarray]:
    """Which columns of (frames, voxels) cannot be deconvolved, by cause."""
    low, high = np.fmin.reduce(series), np.fmax.reduce(series)
    finite = np.isfinite(low) & np.isfinite(high) & (count_missing(series) <= most_missing)
    flat = finite & (low == high)
    return {"not_finite": ~finite, "zero": flat & (low == 0), "constant": flat & (low != 0)}


def without_cause(causes: dict[str, np.ndarray]) -> np.ndarray:
    """The series, or frames, that none of these masks marks."""
    return ~np.any(list(causes.values()), axis=0)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]
