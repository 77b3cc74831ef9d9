"""Values that a scan lacks, which are NaN: whole frames, or gaps in single series."""

import numpy as np


def missing_frames(series: np.ndarray) -> np.ndarray:
    """The frames of (frames, series) that are NaN in most series with any values. Infinity becomes NaN."""
    if _all_finite(series):
        return np.zeros(len(series), bool)
    for frame in series:
        frame[np.isinf(frame)] = np.nan
    low, high = np.fmin.reduce(series), np.fmax.reduce(series)
    # A censored frame may be NaN in the brain and still zero around it.
    voters = low < high if (low < high).any() else low == high
    return np.array([np.count_nonzero(np.isnan(frame) & voters) for frame in series]) > voters.sum() / 2


def count_missing(series: np.ndarray) -> np.ndarray:
    """The NaNs in each column. Frame by frame, so that a whole brain needs no second array."""
    count = np.zeros(series.shape[1], np.int32)
    if not _all_finite(series):
        for frame in series:
            count += np.isnan(frame)
    return count


def _all_finite(values: np.ndarray) -> bool:
    return bool(np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)))


def bridged(x: np.ndarray) -> np.ndarray:
    """A float64 copy of the rows, with straight lines across their NaNs."""
    x, frames = x.astype(np.float64), np.arange(x.shape[1])
    for row in np.flatnonzero(np.isnan(x).any(1)):
        known = ~np.isnan(x[row])
        x[row] = np.interp(frames, frames[known], x[row, known]) if known.any() else 0
    return x
