"""How likely a series' spectrum is as noise, and as noise with activity.

fMRI noise is correlated in time, so it predicts its own neighbours and a good fit proves nothing. What
marks activity is the shape that the HRF gives it: power below about 0.15 Hz that falls away steeply above.
"""

from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct, rfft

from proxlab.apps.deconvolve.design import TINY, Design
from proxlab.ops.arrays import in_parts

BANDS_AN_OCTAVE = 4
AT_A_TIME = 256
"""Cosines that are cleaned together, which bounds memory."""
HIGHEST_HZ = 0.5
"""Above this lie the heartbeat and no BOLD."""
FEWEST_COSINES, FEWEST_DEGREES = 16, 0.25
"""A scan is judged on at least this many cosines, and on the bands left with this much after cleaning."""
MOST_DEGREES = 600
"""Evidence from more cosines than this is scaled down, or small errors in the models would decide."""

MEMORIES = (0.5, 0.8, 1.2, 1.7, 2.4, 3.3, 4.5, 6.5, 10, 16, 30)
"""Time constants of first-order autoregressive noise, in seconds."""
USUAL_MEMORY, USUAL_CORRELATION = 4.5, 0.75
"""Usual noise stays within this memory, or within this correlation from one frame to the next."""
MIXED_MEMORIES, MIXED_SHARES = (1.5, 3, 5), (0.15, 0.3, 0.5, 0.7)
"""Autoregressive plus white noise: the former's time constant, and its share of the variance."""
PINK_CORNERS = (0.02, 0.06, 0.2, 10)
"""Where 1/f noise falls to the level of white noise, in Hz."""

ACTIVITY_MEMORIES = (0.1, 3, 10, 40)
"""Activity that lasts about this many seconds: brief events, and blocks at random times."""
STRENGTHS = (2, 6, 20, 100, 1000)
"""The power of activity over that of noise, where this ratio is largest."""


class Spectrum(NamedTuple):
    """One row or entry a series."""

    cosines: np.ndarray
    """The cosine transform."""
    precision: np.ndarray
    """One over the variance of each cosine, under the likeliest noise."""
    as_noise: np.ndarray
    with_activity: np.ndarray
    """Log likelihoods."""
    too_smooth: np.ndarray
    """The log odds that, if it is noise, it has a longer memory than fMRI noise usually has."""


class Spectra:
    """Likelihoods of series under one design, from the power in bands of their cosine transform (Whittle)."""

    def __init__(self, design: Design) -> None:
        self.design = design
        n = len(design.fit)
        self.hertz = np.arange(n) / (2 * n * design.tr)
        count = max(self.count_below(HIGHEST_HZ), min(n, FEWEST_COSINES))
        octaves = np.arange(0, np.log2(count), 1 / BANDS_AN_OCTAVE)
        self.starts, self.count = np.unique((2**octaves).astype(int)), count

        # Cleaning and gaps remove some frequencies and spread others, so each cosine is put through them.
        # `surviving` is what is left of it, and `mixing` turns a model's spectrum into power in the bands.
        self.surviving, spread = np.empty(n), np.empty((n, len(self.starts)))
        for rows in in_parts(n, AT_A_TIME):
            waves = idct(np.eye(rows.stop - rows.start, n, rows.start), norm="ortho")
            left = self._cosines(design.clean(design.centred(waves)))
            self.surviving[rows], spread[rows] = left.diagonal(rows.start), self._in_bands(np.square(left))
        self.kept = spread.sum(0) > FEWEST_DEGREES
        self.degrees = spread.sum(0)[self.kept]
        self.mixing = spread[:, self.kept] / self.degrees
        self.band_of = np.maximum(np.searchsorted(self.starts[self.kept], np.arange(n), "right") - 1, 0)
        self.caution = min(1, MOST_DEGREES / max(self.degrees.sum(), 1))

    @cached_property
    def noises(self) -> np.ndarray:
        """(spectra, bands)"""
        pure = [self._autoregressive(memory) for memory in MEMORIES]
        mixed = [
            1 - share + share * self._autoregressive(memory)
            for memory, share in product(MIXED_MEMORIES, MIXED_SHARES)
        ]
        pink = [1 + corner / np.maximum(self.hertz, self.hertz[1]) for corner in PINK_CORNERS]
        return np.array([np.ones_like(self.hertz), *pure, *mixed, *pink]) @ self.mixing

    @cached_property
    def usual(self) -> np.ndarray:
        """Which of the noises are usual in fMRI."""
        usual = np.ones(len(self.noises), bool)
        longest = max(USUAL_MEMORY, -self.design.tr / np.log(USUAL_CORRELATION))
        usual[1 : 1 + len(MEMORIES)] = np.less_equal(MEMORIES, longest)
        return usual

    @cached_property
    def with_activity(self) -> np.ndarray:
        """(spectra, bands)"""
        activities = np.array([self._autoregressive(memory) for memory in ACTIVITY_MEMORIES])
        bold = (activities * self.gain(self.design.kernel) ** 2 @ self.mixing)[:, None] + TINY
        noises = self.noises[::3]  # a coarser choice serves here
        bold = bold / (bold / noises).max(2, keepdims=True)
        return np.concatenate([noises + strength * bold for strength in STRENGTHS]).reshape(-1, bold.shape[2])

    def of(self, cleaned: np.ndarray) -> Spectrum:
        """`cleaned` has one series a row, on the frames that count."""
        cosines = self._cosines(cleaned)
        power = self._power(cosines)
        by_noise = self._whittle(power, self.noises)
        noise = self.noises[by_noise.argmax(1)]
        level = (power / noise).sum(1, keepdims=True) / self.degrees.sum()
        precision = (1 / (level * noise + TINY**0.5))[:, self.band_of]
        with_activity = _log_mean_exp(self._whittle(power, self.with_activity))
        as_noise = _log_mean_exp(by_noise)
        too_smooth = as_noise - _log_mean_exp(by_noise[:, self.usual])
        return Spectrum(cosines, precision, as_noise, with_activity, too_smooth)

    def count_below(self, hertz: float) -> int:
        return int(np.count_nonzero(self.hertz < hertz))

    def as_noise(self, cosines: np.ndarray) -> np.ndarray:
        return _log_mean_exp(self._whittle(self._power(cosines), self.noises))

    def _power(self, cosines: np.ndarray) -> np.ndarray:
        return self._in_bands(np.square(cosines))[:, self.kept]

    def _cosines(self, cleaned: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(cleaned), len(self.hertz)))
        whole[:, self.design.fit] = cleaned
        return dct(whole, norm="ortho", overwrite_x=True)

    def _whittle(self, power: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """(series, spectra), each spectrum at the scale that suits the series best."""
        misfit = self.degrees.sum() * np.log(power @ (1 / spectra).T + TINY)
        return -self.caution / 2 * (misfit + np.log(spectra) @ self.degrees)

    def _autoregressive(self, memory: float) -> np.ndarray:
        """The spectrum of unit variance whose correlation falls by e in `memory` seconds."""
        rho = np.exp(-self.design.tr / memory)
        return (1 - rho**2) / (1 + rho**2 - 2 * rho * np.cos(2 * np.pi * self.hertz * self.design.tr))

    def gain(self, kernel: np.ndarray) -> np.ndarray:
        """How much of each cosine a convolution passes."""
        n = len(self.hertz)
        finer = -(-len(kernel) // (2 * n))  # a kernel longer than the transform would be cut short
        return np.abs(rfft(kernel, 2 * n * finer))[::finer][:n]

    def _in_bands(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[:, : self.count], self.starts, axis=1)


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    top = values.max(1)
    return top + np.log(np.exp((values - top[:, None]).astype(np.float32)).mean(1))
