"""One slice's line integrals, freed of what the object did not cause."""

from typing import Any, NamedTuple

import numpy as np

from proxlab.apps.reconstruct.air import air_of
from proxlab.apps.reconstruct.defects import ON_AXIS, WIDE, blocked_views, dead_columns, sampled, zingers
from proxlab.apps.reconstruct.rings import without_rings
from proxlab.apps.reconstruct.sketch import is_limited
from proxlab.io.gaps import interpolated

ZINGER_PASSES = 3
"""A zinger (a spike from a stray photon) can hide one in the next view until it is removed itself."""
MOST_ZINGERS = 0.25
"""A view with a larger share of them is noise, and counts as blocked."""


class Cleaned(NamedTuple):
    x: np.ndarray
    """(views, bins), float32 and finite. A blocked view is 0."""
    usable: np.ndarray
    """For each view, whether it is not blocked."""
    corrections: dict[str, Any]
    """What was done, as the summary gives it."""


class Gaps(NamedTuple):
    """Where a sinogram has no finite value."""

    views: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    """Those that lie in no missing view or column."""

    def filled(self, x: np.ndarray) -> np.ndarray:
        """Missing views become 0, and other gaps are interpolated along the detector."""
        return interpolated(x, self.values | self.columns | self.views[:, None])


def gaps_of(x: np.ndarray) -> Gaps:
    missing = ~np.isfinite(x)
    # A view or column that gets no beam scatters about the dark field, so about half of its values have no
    # logarithm. Over a third marks it as missing.
    views = missing.mean(1) > 1 / 3
    columns = missing[~views].sum(0) > np.sum(~views) / 3
    return Gaps(views, columns, missing & ~views[:, None] & ~columns)


def untouched(x: np.ndarray) -> Cleaned:
    """With only the gaps dealt with."""
    gaps = gaps_of(x)
    corrections = {
        "repaired_values": int(gaps.values.sum()),
        "dead_columns": np.flatnonzero(gaps.columns).tolist(),
        "zingers": 0,
        "blocked_views": np.flatnonzero(gaps.views).tolist(),
        "air_level": 0.0,
        "air_tilt": 0.0,
        "air_curve": 0.0,
        "ring_offset": 0.0,
        "ring_gain": 0.0,
    }
    return Cleaned(gaps.filled(x), ~gaps.views, corrections)


def cleaned(raw: np.ndarray, degrees: np.ndarray, axis: float, contrast: float) -> Cleaned:
    """Of all but rings. `axis` is the rotation axis's bin, and `contrast` the stack's strongest slice's."""
    filled, usable, corrections = untouched(raw)
    views = _in_order(usable, degrees)
    x = filled[views]

    dead = dead_columns(x, axis)
    if dead.any():
        dead[corrections["dead_columns"]] = True
        x = interpolated(x, np.broadcast_to(dead, x.shape))
        corrections["dead_columns"] = np.flatnonzero(dead).tolist()
    step, spikes = float(np.radians(np.median(np.diff(degrees[views])))), np.zeros(x.shape, bool)
    for stride in 1, WIDE:
        for _ in range(ZINGER_PASSES):
            found = zingers(x, step, stride)
            if not found.any():
                break
            spikes |= found
            x = interpolated(x, spikes)

    air = air_of(x, contrast)
    kept = ~blocked_views(air.removed_from(x), contrast, air.level) & (spikes.mean(1) <= MOST_ZINGERS)
    if not kept.all():
        views, x, spikes = views[kept], x[kept], spikes[kept]
        air = air_of(x, contrast)

    result, usable = np.zeros_like(filled), np.isin(np.arange(len(raw)), views)
    result[views] = air.removed_from(x)
    corrections |= {
        "zingers": int(spikes.sum()),
        "blocked_views": np.flatnonzero(~usable).tolist(),
        "air_level": float(air.level.mean()),
        "air_tilt": float(air.tilt.mean()),
        "air_curve": air.curve,
    }
    return Cleaned(result, usable, corrections)


def holds_about(piece: Cleaned, degrees: np.ndarray, axis: float) -> bool:
    """Whether this axis would have given the same. Only on the axis may a dead column be a wire."""
    if any(abs(column - axis) <= ON_AXIS for column in piece.corrections["dead_columns"]):
        return False
    return not dead_columns(piece.x[sampled(_in_order(piece.usable, degrees))], axis).any()


def freed_of_rings(piece: Cleaned, degrees: np.ndarray, axis: float) -> Cleaned:
    """`axis` is NaN if it is not known yet."""
    views = _in_order(piece.usable, degrees)
    # Over a limited arc any edge may stand still, not only one that is centred on the axis.
    x, sizes = without_rings(piece.x[views], np.nan if is_limited(degrees[views]) else axis)
    if not sizes:
        return piece
    result = np.zeros_like(piece.x)
    result[views] = x
    return Cleaned(result, piece.usable, piece.corrections | sizes)


def _in_order(usable: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    return np.flatnonzero(usable)[np.argsort(degrees[usable], kind="stable")]
