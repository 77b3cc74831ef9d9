"""TV across neighbouring voxels, frame by frame, before the activity is estimated.

An edge between two voxels weighs as much as their series agree in the BOLD's band, beyond what their noise
does. So a region pools its voxels, and its border, where they do not agree, lets nothing through.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import find_objects
from tqdm import tqdm

from proxlab.apps.deconvolve.estimate.frequencies import bold_band, cosines_of, count_passed, passed_by
from proxlab.apps.deconvolve.estimate.refit import height_factors
from proxlab.apps.deconvolve.layouts import Array, Layout, Volume
from proxlab.errors import require
from proxlab.ops.arrays import evenly, in_parts
from proxlab.ops.tv.prox import prox_tv
from proxlab.problems.deconvolution import TINY, Design

AUTO = 1.5
"""In noise SDs. Chosen on simulated regions, and on runs 2 to 6 of haxby2001."""
TOLERANCE = 1e-2
"""The relative gap of each frame's prox, which only has to lower the noise."""
USUAL_DIFFERENCE = 12.0
"""In noise variances a cosine. Neighbours that differ by more in the band differ in activity, whatever the
rest of the scan does."""
CLEAR_DIFFERENCE = 1.5
"""An edge fades once its voxels differ in shape this many times as much as most do."""
SMOOTHEST_NOISE = 4.0
"""Noise has at most this many times the power in the band that it has above. More than that is activity."""
NOISE_PAIRS = 1000
AT_A_TIME = 2**21
"""Values."""


class Voxelwise(NamedTuple):
    """One row or entry a voxel, which is 0 for those that are left alone."""

    nuisance: np.ndarray
    """The mean, and the weights of `Design.basis`."""
    noise: np.ndarray
    """The standard deviation above the BOLD's band, before any filter."""
    band: np.ndarray
    """The cosines in the band, in units of that."""
    power: np.ndarray
    """Their mean square."""


def chosen_weight(spatial: Any, lam: float | None, layout: Layout) -> float:
    """By default a volume gets AUTO, unless `lam` is given."""
    axes = layout.mask.ndim if isinstance(layout, Array) else 0
    if spatial is None:
        return AUTO if isinstance(layout, Volume) and lam is None else 0.0
    if spatial == "auto":
        return AUTO if 1 < axes <= 3 else 0.0
    require(
        not spatial or 1 <= axes <= 3,
        f"spatial={spatial} needs voxels on a grid: a volume, or an array with one to three axes before time",
    )
    return float(spatial)


def pool(
    series: np.ndarray, columns: np.ndarray, mask: np.ndarray, design: Design, weight: float, progress: bool
) -> None:
    """Changes the `columns` of `series` (frames, voxels) in place. They are the entries of `mask`, in order.

    Each frame that counts, less its nuisance, goes through prox-TV. Each voxel is in units of its own size in
    the band, so that neighbours come to share a shape, and keep their heights.
    """
    voxels = _measured(series, columns, design)
    places = np.full(mask.shape, -1)
    places[mask] = np.where(voxels.noise > 0, np.arange(len(voxels.noise)), -1)
    if (places >= 0).sum() < 2:
        return
    places = places[find_objects((places >= 0).astype(np.int8))[0]].squeeze()
    weights = tuple(_edge_weights(series, places, axis, voxels, design) for axis in range(places.ndim))
    inside, axes = places >= 0, tuple(range(1, places.ndim + 1))
    used, frames = places[inside], np.flatnonzero(design.fit)
    nuisance = voxels.nuisance[used]
    size = voxels.noise[used] * np.sqrt(voxels.power[used].clip(1))
    regressors = np.c_[np.ones(len(frames)), design.basis]
    parts, removed = in_parts(len(frames), AT_A_TIME // places.size), np.zeros(len(used))
    weight *= passed_by(design).mean() ** 0.5  # a filter has left only so much of the noise in a frame
    for part in tqdm(parts, "Pooling neighbours", disable=not progress or len(parts) == 1):
        at = np.ix_(frames[part], used)
        given, grids = series[at], np.zeros((len(frames[part]), *places.shape))
        grids[:, inside] = cleaned = (given - regressors[part] @ nuisance.T) / size
        pooled = prox_tv(grids, weight, axes, weights, tol=TOLERANCE)[:, inside]
        series[at] = given + (pooled - cleaned) * size
        removed += np.vecdot(pooled.T, (cleaned - pooled).T) * size**2
    _restore_heights(series, used, removed, voxels, design)


def _restore_heights(
    series: np.ndarray, used: np.ndarray, removed: np.ndarray, voxels: Voxelwise, design: Design
) -> None:
    """The prox lowers a response that borders on weaker ones, so each is fitted to its voxel's data again.

    `removed` is the product of each pooled series with what the prox took from it. Above the band that is all
    noise, which tells how much of it is noise in the band too, and must not be put back.
    """
    count = voxels.band.shape[1]
    usual_power = min(np.median(voxels.power[used]), SMOOTHEST_NOISE)
    in_band_over_above = usual_power * count / passed_by(design)[count:].sum()
    for part in in_parts(len(used), AT_A_TIME // len(series)):
        chunk = used[part]
        x = design.centred(_rows(series, chunk))
        pooled, given = cosines_of(x, design)[:, :count], voxels.band[chunk] * voxels.noise[chunk, None]
        above = removed[part] - np.vecdot(pooled, given - pooled)
        factors = height_factors(pooled, given, in_band_over_above * above)
        series[np.ix_(design.fit, chunk)] += ((factors - 1) * design.clean(x)).T


def _measured(series: np.ndarray, columns: np.ndarray, design: Design) -> Voxelwise:
    """Voxels with gaps of their own are left alone."""
    count, size = int(bold_band(design).sum()), series.shape[1]
    nuisance, band = np.zeros((size, 1 + design.basis.shape[1])), np.zeros((size, count), np.float32)
    noise, above = np.zeros(size), slice(count, count_passed(design))
    left = design.fit.mean() * passed_by(design)[above].mean()
    for part in in_parts(len(columns), AT_A_TIME // len(series)):
        x = _rows(series, columns[part])
        whole = ~np.isnan(design.counted(x)).any(1)
        x, chunk = x[whole], columns[part][whole]
        mean = design.counted(x).mean(1, keepdims=True)
        x -= mean
        nuisance[chunk], cosines = np.c_[mean, design.counted(x) @ design.basis], cosines_of(x, design)
        noise[chunk] = np.sqrt(np.square(cosines[:, above]).mean(1) / left)
        band[chunk] = cosines[:, :count] / (noise[chunk, None] + TINY)
    return Voxelwise(nuisance, noise, band, np.vecdot(band, band).astype(float) / count)


def _rows(series: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return series[:, columns].T.astype(np.float64, order="C")


def _cosines(series: np.ndarray, columns: np.ndarray, design: Design) -> np.ndarray:
    return cosines_of(design.centred(_rows(series, columns)), design)


def _edge_weights(
    series: np.ndarray, places: np.ndarray, axis: int, voxels: Voxelwise, design: Design
) -> np.ndarray:
    """For each pair of neighbours along an axis; 0 where either is missing."""
    first, second = np.delete(places, -1, axis), np.delete(places, 0, axis)
    paired, weights = (first >= 0) & (second >= 0), np.zeros(first.shape)
    first, second, band = first[paired], second[paired], voxels.band
    if len(first):
        sample = evenly(np.arange(len(first)), NOISE_PAIRS)
        above = slice(band.shape[1], count_passed(design))
        one, other = (_cosines(series, ends[sample], design)[:, above] for ends in (first, second))
        of_noise = np.median(
            _correlation(np.vecdot(one, other), np.vecdot(one, one), np.vecdot(other, other))
        )
        power, product = voxels.power, np.vecdot(band[first], band[second]) / band.shape[1]
        agreement, of_noise = _correlation(product, power[first], power[second]), max(of_noise, 0)
        # The difference of the two correlations after Fisher's transform.
        beyond_noise = (agreement - of_noise) / (1 - agreement * of_noise + TINY)
        lower = np.minimum(power[first], power[second])
        difference = (2 * (1 - agreement) * lower).clip(TINY)
        usual = CLEAR_DIFFERENCE * min(np.median(difference), USUAL_DIFFERENCE)
        in_noise_sds = 1 / np.sqrt(lower.clip(1))
        weights[paired] = beyond_noise.clip(0) * (usual / np.maximum(difference, usual)) ** 2 * in_noise_sds
    return weights[None]


def _correlation(product: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (product / (np.sqrt(one * other) + TINY)).clip(-1, 1)
