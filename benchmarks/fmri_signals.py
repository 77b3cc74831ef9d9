"""Simulated BOLD for the fMRI benchmarks."""

import numpy as np
from scipy.signal import butter, lfilter, sosfiltfilt

from proxlab.problems.hrf import double_gamma

WARM_UP = 100
PARADIGMS = ("long blocks", "blocks", "irregular blocks", "events")


def stimulus(paradigm: str, n_frames: int, tr: float, random: np.random.Generator) -> np.ndarray:
    """Blocks of 60 s in 120, of 20 s in 50 or of 8 to 35 s, or events of 1.5 s for a quarter of the time."""
    t = np.arange(n_frames) * tr
    if paradigm == "events":
        return np.repeat(random.random(n_frames) < 0.25, max(1, round(1.5 / tr)))[:n_frames] * 1.0
    if paradigm == "irregular blocks":
        return np.searchsorted(random.uniform(8, 35, n_frames).cumsum(), t) % 2 * 1.0
    return (t % 120 > 60) * 1.0 if paradigm == "long blocks" else (t % 50 > 30) * 1.0


def autoregressive(n_series: int, n_frames: int, rho: float, random: np.random.Generator) -> np.ndarray:
    """Noise of unit variance and this lag-one correlation."""
    white = random.standard_normal((n_series, WARM_UP + n_frames))
    return lfilter([(1 - rho**2) ** 0.5], [1, -rho], white)[:, WARM_UP:]


def band_passed(x: np.ndarray, tr: float) -> np.ndarray:
    """From 0.01 to 0.1 Hz, by the filter that nilearn uses."""
    return sosfiltfilt(butter(5, (0.01, 0.1), "bandpass", fs=1 / tr, output="sos"), x)


def bold(activity: np.ndarray, tr: float, snr: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One series for each `snr`, a ratio of standard deviations. Half the noise is white; half lasts 3 s."""
    response = lfilter(double_gamma(tr), 1, activity)
    white, slow = random.standard_normal((2, len(snr), activity.shape[-1]))
    slow = lfilter([1], [1, -np.exp(-tr / 3)], slow)
    return snr[:, None] * response / response.std(-1, keepdims=True) + (white + slow / slow.std()) / 2**0.5
