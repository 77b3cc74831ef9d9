"""How likely a series' spectrum is as noise, and as noise with activity.

fMRI noise is correlated in time, so it predicts its own neighbours and a good fit proves nothing. What
marks activity is the shape that the HRF gives it: power below about 0.15 Hz that falls away steeply above.
"""

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from proxlab.apps.deconvolve.estimate.autoregression import Autoregression
from proxlab.apps.deconvolve.estimate.frequencies import (
    EMPTIED,
    autoregressive,
    cosines_of,
    count_passed,
    gain_of,
    hertz_of,
    passed_by,
)
from proxlab.problems.deconvolution import TINY, Design
from proxlab.problems.passband import UNFILTERED

BANDS_AN_OCTAVE = 4
HIGHEST_HZ = 0.5
"""Above this lie the heartbeat and no BOLD."""
FEWEST_COSINES, FEWEST_DEGREES = 16, 0.25
"""A scan is judged on at least this many cosines, and on the bands left with this much after cleaning."""
FEWEST_IN_BAND = 4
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
COARSER = 3
NEGLIGIBLE = -40.0
"""A log likelihood this far below the best counts for nothing, and exp is slow on far smaller ones."""

ACTIVITY_MEMORIES = (0.1, 3, 10, 40)
"""Activity that lasts about this many seconds: brief events, and blocks at random times."""
STRENGTHS = (2, 6, 20, 100, 1000)
"""The power of activity over that of noise, where this ratio is largest."""

FILTER_SECONDS = (0.7, 1.2, 2, 4)
"""Noise that went through a smooth filter: two autoregressions in a row, each with this time constant."""
RINGING = tuple(product((0.015, 0.022, 0.033, 0.05, 0.075), (5, 15)))
"""Noise that rings: the frequency in Hz, and the seconds in which it dies down."""
WIDE_BANDS = (0.01, 0.075)
"""Hz. Band-pass filters leave what lies between these alone."""
SHAPED_DOUBT, BAND_DOUBT = 10.0, 2.0
"""The log odds against noise that is shaped by the HRF; and against a free level in one band."""


class Spectrum(NamedTuple):
    """One row or entry a series."""

    cosines: np.ndarray
    """The cosine transform."""
    power: np.ndarray
    """Its squares, summed in bands."""
    variances: np.ndarray
    """In each band, the variance of a cosine under the likeliest noise."""
    as_noise: np.ndarray
    with_activity: np.ndarray
    """Log likelihoods."""
    too_smooth: np.ndarray
    """The log odds that, if it is noise, it has a longer memory than fMRI noise usually has."""
    signal_share: np.ndarray
    """In each band, the share of the power that is activity, if there is any: the Wiener filter."""

    def rows(self, which: np.ndarray) -> "Spectrum":
        return Spectrum(*(values[which] for values in self))


class Spectra:
    """Likelihoods of series under one design, from the power in bands of their cosine transform (Whittle)."""

    def __init__(self, design: Design) -> None:
        self.design = design = design.with_trends()
        n = len(design.fit)
        self.hertz, self.passed = hertz_of(design), passed_by(design)
        self.judged = self.passed > EMPTIED
        count = max(self.count_below(HIGHEST_HZ), min(n, FEWEST_COSINES))
        octaves = np.arange(0, np.log2(count), 1 / BANDS_AN_OCTAVE)
        self.starts, self.count = np.unique((2**octaves).astype(int)), count

        # Cleaning and gaps remove some frequencies and spread others, so each cosine is put through them.
        # `surviving` is what is left of it, and `mixing` turns a model's spectrum into power in the bands.
        left = self.cosines(design.centred(idct(np.eye(n), norm="ortho")))
        self.surviving, spread = left.diagonal().copy(), self._in_bands(np.square(left))
        self.kept = spread.sum(0) > FEWEST_DEGREES
        self.degrees = spread.sum(0)[self.kept]
        self.mixing = self.passed[:, None] * spread[:, self.kept] / self.degrees
        self.band_of = np.maximum(np.searchsorted(self.starts[self.kept], np.arange(n), "right") - 1, 0)
        self.caution = min(1, MOST_DEGREES / max(self.degrees.sum(), 1))

    @property
    def has_room(self) -> bool:
        """Whether the nuisance leaves enough of what a filter has passed."""
        return self.design.passband == UNFILTERED or self.degrees.sum() >= FEWEST_IN_BAND

    @cached_property
    def autoregression(self) -> Autoregression:
        return Autoregression(self.design)

    @cached_property
    def noise_spectra(self) -> np.ndarray:
        """(spectra, cosines)"""
        pure = [autoregressive(self.design, memory) for memory in MEMORIES]
        mixed = [
            1 - share + share * autoregressive(self.design, memory)
            for memory, share in product(MIXED_MEMORIES, MIXED_SHARES)
        ]
        pink = [1 + corner / np.maximum(self.hertz, self.hertz[1]) for corner in PINK_CORNERS]
        return np.array([np.ones_like(self.hertz), *pure, *mixed, *pink])

    @cached_property
    def filtered_spectra(self) -> np.ndarray:
        """(spectra, cosines). These are as smooth as activity, but have no white noise beneath them."""
        twice = [autoregressive(self.design, memory) ** 2 for memory in FILTER_SECONDS]
        ringing = [
            autoregressive(self.design, memory, hertz) * autoregressive(self.design, memory, -hertz)
            for hertz, memory in RINGING
        ]
        return np.array([*twice, *ringing])

    @cached_property
    def noises(self) -> np.ndarray:
        """(spectra, bands)"""
        return self.noise_spectra @ self.mixing

    @cached_property
    def filtered(self) -> np.ndarray:
        return self.filtered_spectra @ self.mixing

    @property
    def kinds(self) -> np.ndarray:
        """A coarser choice of the noises, for where each costs more."""
        return self.noises[::COARSER]

    @cached_property
    def usual(self) -> np.ndarray:
        """Which of the noises are usual in fMRI."""
        usual = np.ones(len(self.noises), bool)
        longest = max(USUAL_MEMORY, -self.design.tr / np.log(USUAL_CORRELATION))
        usual[1 : 1 + len(MEMORIES)] = np.less_equal(MEMORIES, longest)
        return usual

    @cached_property
    def with_activity(self) -> tuple[np.ndarray, np.ndarray]:
        """(spectra, bands) of noise with activity, and the activity's share in each."""
        activities = np.array([autoregressive(self.design, memory) for memory in ACTIVITY_MEMORIES])
        bold = (activities * gain_of(self.design) ** 2 @ self.mixing)[:, None] + TINY
        bold = np.multiply.outer(STRENGTHS, bold / (bold / self.kinds).max(2, keepdims=True))
        total = bold + self.kinds
        return total.reshape(-1, len(self.degrees)), (bold / total).reshape(-1, len(self.degrees))

    @cached_property
    def between_bands(self) -> np.ndarray:
        """(bands, cosines): from a value for each band to one for each cosine, by straight lines."""
        starts = self.starts[self.kept]
        middles = (starts + np.r_[starts[1:], self.count] - 1) / 2
        return np.array([np.interp(np.arange(self.count), middles, band) for band in np.eye(len(starts))])

    def of(self, cosines: np.ndarray) -> Spectrum:
        power, (spectra, shares) = self.power(cosines), self.with_activity
        by_noise = self.whittle(power, self.noises)
        with_activity, weights = _averaged(self.whittle(power, spectra))
        as_noise = _averaged(by_noise)[0]
        too_smooth = as_noise - _averaged(by_noise[:, self.usual])[0]
        variances = self._scaled(self.noises[by_noise.argmax(1)], power)
        return Spectrum(cosines, power, variances, as_noise, with_activity, too_smooth, weights @ shares)

    def cosines(self, x: np.ndarray) -> np.ndarray:
        """Those that a filter has emptied are 0."""
        cosines = cosines_of(x, self.design)
        cosines[:, ~self.judged] = 0
        return cosines

    def through_filter(self, x: np.ndarray) -> np.ndarray:
        """What the scan's filter would leave of each centred row."""
        if (self.passed == 1).all():
            return x
        return self.design.centred(idct(dct(x) * np.sqrt(self.passed)))

    def power(self, cosines: np.ndarray) -> np.ndarray:
        return self._in_bands(np.square(cosines[:, : self.count]))[:, self.kept]

    def variances(self, power: np.ndarray, spectra: np.ndarray | None = None) -> np.ndarray:
        """(series, bands): the variance of a cosine, under the likeliest of `spectra`, or of the noises."""
        spectra = self.noises if spectra is None else spectra
        return self._scaled(spectra[self.whittle(power, spectra).argmax(1)], power)

    def as_noise(self, power: np.ndarray) -> np.ndarray:
        return _averaged(self.whittle(power, self.noises))[0]

    def as_stationary(self, spectrum: Spectrum) -> np.ndarray:
        """The log likelihood of a series with no events: of noise, or of noise that was filtered."""
        filtered = _averaged(self.whittle(spectrum.power, self.filtered))[0]
        # Any other filter gets a free level in each band. Slow bands are joined, or a rhythm would pass too.
        hertz = self.hertz[self.starts[self.kept]]
        groups = np.unique([0, *np.searchsorted(hertz, WIDE_BANDS), *np.flatnonzero(hertz > WIDE_BANDS[-1])])
        groups = groups[groups < len(hertz)]
        power, degrees = (
            np.add.reduceat(spectrum.power, groups, axis=1),
            np.add.reduceat(self.degrees, groups),
        )
        free = -self.caution / 2 * np.log(power * degrees.sum() / degrees + TINY) @ degrees
        doubted = spectrum.with_activity - SHAPED_DOUBT, free - BAND_DOUBT * len(degrees)
        return np.logaddexp.reduce([spectrum.as_noise, filtered, *doubted])

    def whittle(self, power: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """(series, spectra): log likelihoods, each spectrum at the scale that suits the series best."""
        misfit = self.degrees.sum() * np.log(power @ (1 / spectra).T + TINY)
        return -self.caution / 2 * (misfit + np.log(spectra) @ self.degrees)

    def count_below(self, hertz: float) -> int:
        return min(int(np.count_nonzero(self.hertz < hertz)), count_passed(self.design))

    def _scaled(self, spectra: np.ndarray, power: np.ndarray) -> np.ndarray:
        """Each series' own spectrum, at the scale that suits its power best."""
        return spectra * (power / spectra).sum(1, keepdims=True) / self.degrees.sum() + TINY**0.5

    def _in_bands(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[:, : self.count], self.starts, axis=1)


def spectra_of(design: Design) -> Spectra:
    """A piece, a fold or a series with gaps may lack the room that its scan has. Then no filter counts."""
    spectra = Spectra(design)
    return spectra if spectra.has_room else Spectra(replace(design, passband=UNFILTERED))


def _averaged(log_likelihoods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of each row's mean likelihood, and each model's posterior probability."""
    top = log_likelihoods.max(1, keepdims=True)
    weights = np.exp(np.maximum(log_likelihoods - top, NEGLIGIBLE))
    total = weights.sum(1, keepdims=True)
    return (top + np.log(total / weights.shape[1]))[:, 0], weights / total
