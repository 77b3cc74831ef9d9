"""Opposite parallel views are mirror images of each other about the axis."""

import math

import numpy as np

EXACTLY = 0.05
"""Views within this many degrees of opposite count as exactly so."""
FEW_PAIRS, MOST_PAIRS = 8, 64
SIGMAS = 4
"""A match counts if the views' correlation is this many times its standard error."""
LEAST_OVERLAP = 0.08
"""Mirror images are compared on at least this share of the detector."""


def opposite_errors(x: np.ndarray, degrees: np.ndarray) -> tuple[np.ndarray, float, int]:
    """The `mirror_errors` of the most nearly opposite views, how far those miss 180°, and their pairs."""
    turn = degrees % 360
    order = turn.argsort()
    after = np.searchsorted(turn[order], (turn + 180) % 360)
    partner = order[np.stack([after % len(turn), after - 1])]
    miss = np.abs((turn[partner] - turn) % 360 - 180)
    side, views = np.nonzero(miss <= miss.min() + EXACTLY)
    pairs = slice(None, None, math.ceil(len(views) / MOST_PAIRS))
    first, second = views[pairs], partner[side, views][pairs]
    # Each pair is found from both of its views.
    return mirror_errors(x[first], x[second]), float(miss.min()), max(1, len(first) // 2)


def is_match(errors: np.ndarray, pairs: int) -> bool:
    """Whether the best mirror image is beyond chance. It is not if the axis misses the detector."""
    k = int(errors.argmin())
    overlap = min(k, len(errors) - 1 - k) + 1
    return bool((1 - errors[k]) * math.sqrt(overlap * pairs) > SIGMAS)


def best_mirror(errors: np.ndarray) -> float:
    """The bin about which the error is smallest."""
    k = int(errors.argmin())
    # A parabola through the smallest error and its neighbours places the axis between bins.
    left, at, right = errors[k - 1 : k + 2]
    is_dip = at < min(left, right) and math.isfinite(left + right)
    shift = (left - right) / (2 * (left - 2 * at + right)) if is_dip else 0
    return float(k + shift) / 2


def mirror_errors(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Entry k is how far the views a are from b mirrored about bin k/2: 0 if equal, 1 if unrelated.

    The error is relative to the variance of the bins that overlap, or air against air would always win.
    """
    a, b, bins = a.astype(float), b.astype(float), a.shape[1]
    k = np.arange(2 * bins - 1)
    first, end = np.maximum(k - bins + 1, 0), np.minimum(k + 1, bins)  # of the overlap, in both views

    def sums(views: np.ndarray) -> np.ndarray:
        running = np.cumsum(np.pad(views, [(0, 0), (1, 0)]), 1)
        return running[:, end] - running[:, first]

    count, of_a, of_b = end - first, sums(a), sums(b)
    # The beam may have drifted between two views, so their levels are left out. But over many pairs the
    # levels follow the object, and on a narrow overlap they tell more than its shape does.
    if len(a) > FEW_PAIRS:
        of_a = of_b = np.broadcast_to((of_a + of_b).mean(0) / 2, of_a.shape)
    variance = (sums(a * a + b * b) - (of_a**2 + of_b**2) / count).sum(0)
    products = np.fft.irfft((np.fft.rfft(a, 2 * bins) * np.fft.rfft(b, 2 * bins)).sum(0))[:-1]
    covariance = products - (of_a * of_b).sum(0) / count
    errors = 1 - 2 * covariance / (variance + 1e-4 * max(variance.max(), 0) + 1e-300)
    return np.where(count > max(LEAST_OVERLAP * bins, 3.5), errors, np.inf)
