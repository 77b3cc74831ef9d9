"""Values that a scan lacks, which are NaN: whole frames, or gaps in single series."""

import numpy as np


def missing_frames(series: np.ndarray) -> np.ndarray:
    """The frames of (frames, series) that are NaN in most series with any values. Infinity becomes NaN."""
    if _all_finite(series):
        return np.zeros(len(series), bool)
    for frame in series:
        frame[np.isinf(frame)] = np.nan
    low, high = np.fmin.reduce(series), np.fmax.reduce(series)
    # Only series that vary count, if any do: a censored frame may be NaN in the brain but zero around it.
    voters = low < high if (low < high).any() else low == high
    return np.array([np.count_nonzero(np.isnan(frame) & voters) for frame in series]) > voters.sum() / 2


def count_missing(series: np.ndarray) -> np.ndarray:
    """The NaNs in each column. Frame by frame, so that a whole brain needs no second array."""
    count = np.zeros(series.shape[1], np.int32)
    if not _all_finite(series):
        for frame in series:
            count += np.isnan(frame)
    return count


def column_means(series: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Of each column's values at the frames that count. Frame by frame, so a whole brain needs no copy."""
    total, count = np.zeros((2, series.shape[1]))
    for frame in np.flatnonzero(fit):
        known = ~np.isnan(series[frame])
        total += np.where(known, series[frame], 0)
        count += known
    return total / np.maximum(count, 1)


def _all_finite(values: np.ndarray) -> bool:
    return bool(np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)))


def interpolated(x: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """A copy of one row or several, with straight lines across the unknown values; 0 if all of a row are."""
    x, places = x.copy(), np.arange(x.shape[-1])
    rows, unknown = np.atleast_2d(x, unknown)
    for row in np.flatnonzero(unknown.any(1)):
        gaps, known = places[unknown[row]], places[~unknown[row]]
        rows[row, gaps] = np.interp(gaps, known, rows[row, known]) if len(known) else 0
    return x


def bridged(x: np.ndarray) -> np.ndarray:
    """The rows in float64, with their NaNs interpolated."""
    return interpolated(x.astype(np.float64), np.isnan(x))
