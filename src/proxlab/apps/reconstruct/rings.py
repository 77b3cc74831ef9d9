"""Stripes in a sinogram, which become rings in its image.

A bin with the wrong gain adds the same offset to the line integrals of every view, and a bin whose response
is not linear also multiplies them. Neither is touched unless it stands out from what the object could cause.
"""

import numpy as np
import torch
from torch.nn.functional import interpolate

from proxlab.apps.reconstruct.beam import merged_place
from proxlab.apps.reconstruct.defects import FEWEST_VIEWS, running_median
from proxlab.apps.reconstruct.steady import NEARBY, Steady, in_groups, running_mean, second_difference
from proxlab.apps.reconstruct.stripes import stripes_of
from proxlab.apps.reconstruct.tubes import without_tubes

GROUPS = 48
"""Neighbouring views are averaged into this many, which lowers both the noise and the work."""
FEWEST_BINS = 32
"""On fewer, every edge of the object is as narrow as a stripe."""
EVERYWHERE, ALONE = 2.0, 8.0
"""Stripes are everywhere if a quarter of the bins have the first evidence; chance gives them about 1.
Elsewhere a stripe needs the second."""
UNEXPLAINED = 0.1
"""A lone stripe leaves less than this share of the squared curvature around it."""
BANDS, GROWTH = 2.0, 1.5
"""Bands need this much evidence, and this many times the size that narrow stripes would have when merged."""
CONCENTRIC = 0.8
"""From this symmetry on, what stands still is the object. Stripes reach 0.5 by chance, or 0.7 on 64 bins."""
LARGEST_GAIN = 0.5


def without_rings(x: np.ndarray, axis: float) -> tuple[np.ndarray, dict[str, float]]:
    """For views in the order of their angles. Also gives the sizes of what was removed, if anything was.

    With an `axis` of NaN the two sides of the axis are not compared, and every steady edge is kept.
    """
    if len(x) < FEWEST_VIEWS or x.shape[1] < FEWEST_BINS:
        return x, {}
    groups = in_groups(x, GROUPS)
    if Steady.of(groups, axis).symmetry() > CONCENTRIC:
        return x, {}
    mean = groups.mean(0)
    gains = _gains(groups, axis)
    # A gain turns about the bin's mean value, so that what it does to the mean is left to the offset.
    scales = 1 / (1 + gains)
    offsets = _offsets(mean + (groups - mean) * scales, axis)
    if not (gains.any() or offsets.any()):
        return x, {}
    sizes = {
        "ring_offset": float(np.sqrt(np.mean(offsets**2))),
        "ring_gain": float(np.sqrt(np.mean(gains**2))),
    }
    return x * scales.astype(x.dtype) + (mean * (1 - scales) - offsets).astype(x.dtype), sizes


def _gains(x: np.ndarray, axis: float) -> np.ndarray:
    steady = Steady.of(x, axis, running_median(x - x.mean(0), NEARBY))
    gains = stripes_of(steady) if _is_striped(steady, EVERYWHERE) else _lone(steady)
    return gains.clip(-LARGEST_GAIN, LARGEST_GAIN)


def _offsets(x: np.ndarray, axis: float) -> np.ndarray:
    steady = Steady.of(x, axis)
    if not _is_striped(steady, EVERYWHERE):
        return _lone(steady)
    narrow = stripes_of(without_tubes(steady))
    if not _has_bands(x - narrow, steady):
        return narrow
    bands = _bands(x, axis)
    return bands + stripes_of(without_tubes(Steady.of(x - bands, axis)))


def _is_striped(steady: Steady, least: float) -> bool:
    return bool(np.quantile(steady.evidence(), 0.75) > least)


def _lone(steady: Steady) -> np.ndarray:
    """On a detector that is mostly sound, only the stripes that are beyond doubt."""
    suspect = running_mean(steady.evidence() > ALONE, NEARBY) > 0
    # With no bins beyond it, an edge at the detector's end fits stripes as well.
    suspect[: 2 * NEARBY] = suspect[-2 * NEARBY :] = False
    if not suspect.any():
        return np.zeros(len(suspect))
    offsets = suspect * stripes_of(steady)
    before, after = (
        running_mean((steady.curvature - s) ** 2, 2 * NEARBY) for s in (0, second_difference(offsets))
    )
    return offsets * (after < UNEXPLAINED * before)


def _has_bands(x: np.ndarray, narrow: Steady) -> bool:
    """Whether merged bins of x still show stripes, though the `narrow` ones have been taken out."""
    # In merged bins only the other side of the axis tells an edge from a stripe.
    if np.isnan(narrow.axis):
        return False
    axis, size = narrow.axis, np.median(narrow.size())
    while x.shape[1] >= 4 * FEWEST_BINS:
        x, axis, size = *_merged(x, axis), size / 2**0.5
        steady = Steady.of(x, axis)
        if _is_striped(steady, BANDS) and np.median(steady.size()) > GROWTH * size:
            return True
    return False


def _bands(x: np.ndarray, axis: float) -> np.ndarray:
    """Stripes of many bins, as a flawed scintillator leaves. They are narrow once the bins are merged."""
    bins = x.shape[1]
    if bins < 2 * FEWEST_BINS:
        return np.zeros(bins)
    x, axis = _merged(x, axis)
    offsets = _bands(x, axis)
    offsets += stripes_of(Steady.of(x - offsets, axis), sharp=False)
    smooth = interpolate(torch.from_numpy(offsets)[None, None, None], (1, 2 * len(offsets)), mode="bicubic")
    return np.pad(smooth.numpy().ravel(), (0, bins % 2), "edge")


def _merged(x: np.ndarray, axis: float) -> tuple[np.ndarray, float]:
    """The means of pairs of bins, and the axis among them."""
    return (x[:, :-1:2] + x[:, 1::2]) / 2, merged_place(axis, 2)
