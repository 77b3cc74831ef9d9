"""Opposite parallel views are mirror images of each other about the axis."""

import math

import numpy as np

EXACTLY = 0.05
"""Views within this many degrees of opposite count as exactly so."""
MOST_PAIRS = 64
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
    bins = a.shape[1]

    def convolved(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Entry k sums one[i]·other[k − i] over i and over the views."""
        spectra = np.fft.rfft(one.astype(float), 2 * bins) * np.fft.rfft(other.astype(float), 2 * bins)
        return np.fft.irfft(spectra.sum(0))[:-1]

    ones = np.ones_like(a)
    count, squares = convolved(ones, ones), convolved(a * a + b * b, ones)
    variance = squares - convolved(a + b, ones) ** 2 / (2 * count)
    tiny = 1e-4 * variance.max() + 1e-300
    errors = (squares - 2 * convolved(a, b) + tiny) / (variance + tiny)
    return np.where(count > len(a) * max(LEAST_OVERLAP * bins, 3.5), errors, np.inf)
