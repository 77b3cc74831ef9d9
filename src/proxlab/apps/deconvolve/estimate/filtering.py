"""Whether a scan was low- or band-passed, by the mean spectrum of its series.

Clean activity has little quick power too. So a fall in the spectrum counts as a filter only if that explains
it far better than any mixture of noise and of activity does.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.fft import dct
from scipy.optimize import nnls

from proxlab.apps.deconvolve.estimate.frequencies import autoregressive, gain_of, hertz_of
from proxlab.apps.deconvolve.estimate.pieces import cores_of
from proxlab.apps.deconvolve.estimate.spectra import ACTIVITY_MEMORIES, HIGHEST_HZ, Spectra
from proxlab.errors import require
from proxlab.io.gaps import bridged
from proxlab.ops.arrays import evenly
from proxlab.problems.deconvolution import TINY, Design
from proxlab.problems.passband import GAUSSIAN, UNFILTERED, Passband

SAMPLE = 400
SHORTEST_SECONDS = 200
"""In a shorter scan, clean activity can pass for filtered noise."""
SLOWEST_HZ = 0.006
BAND_EDGES = np.geomspace(SLOWEST_HZ + 0.05, HIGHEST_HZ + 0.05, 21) - 0.05
"""Hz. Slow bands are nearly as wide as quick ones, or the peaks of a task would decide."""
PASSED_HZ, LEAST_FALL = 0.05, 100
"""A low-pass leaves this frequency, and so many times more power above it than in its weakest band. The hump
of a block design lies below."""
DEEPEST_FALL = 1e5
"""Past this factor, the scan's ends decide the spectrum."""
OVER_FLOOR = 3
"""Every band gains this many times the power of the weakest, so that the bumps of the floor matter little."""

LOWS, HIGHS = (0, 0.007, 0.01, 0.014, 0.02), np.geomspace(0.065, 0.3, 38)
GENTLE_ORDERS, STEEP_ORDERS = (2, 3), (5, 8, 30)
QUICK_HZ, QUICK_FALL = 0.13, 3000
"""The spectrum of brief events ends above this too, so there only a steep fall by this factor is a filter."""
NOISE_MEMORIES = (0.1, 2, 10, 100)
"""Seconds."""
EVENT_SECONDS = (4, 6, 8, 10, 12)
"""Events of one length have no power at its inverse, much as if a filter had taken it."""
COST_A_HERTZ = 0.05
"""Added to the misfit. If two filters fit alike, the one that needs no help from activity is chosen."""
MARGIN, CLEARLY_BETTER = 0.007, 3.0
"""A low-pass must lower the misfit by the first, and then by the second as a factor."""


def with_passband(design: Design, series: np.ndarray, columns: np.ndarray) -> Design:
    """The design with the filter that the scan shows, if any."""
    passband = passband_of(design, series, columns)
    design = replace(design, passband=passband)
    require(
        passband == UNFILTERED or any(Spectra(design.within(core)).has_room for core in cores_of(design)),
        f"the scan looks filtered at {passband.highest:.2g} Hz, and its confounds and drifts leave nearly "
        "nothing below that; choose fewer with confound_columns= or drift=",
    )
    return design


def passband_of(design: Design, series: np.ndarray, columns: np.ndarray) -> Passband:
    """For the usable `columns` of `series`, which has shape (frames, series)."""
    hertz = hertz_of(design)
    highs = HIGHS[hertz[-1] > HIGHS].tolist()
    if not highs or len(hertz) * design.tr < SHORTEST_SECONDS:
        return UNFILTERED
    bands = np.digitize(hertz, BAND_EDGES)[:, None] == np.arange(1, len(BAND_EDGES))
    averaging = bands[:, bands.any(0)] / bands[:, bands.any(0)].sum(0)
    seen = _mean_spectrum(design, series[:, evenly(columns, SAMPLE)].T, averaging)
    fall = seen[hertz @ averaging > PASSED_HZ].max() / (seen.min() + TINY**0.5)
    if fall <= LEAST_FALL:
        return UNFILTERED
    seen += max(seen.max() / DEEPEST_FALL, OVER_FLOOR * seen.min())

    noises = np.array([autoregressive(design, memory) for memory in NOISE_MEMORIES])
    activities = np.array([autoregressive(design, memory) for memory in ACTIVITY_MEMORIES])
    activities = np.vstack([activities, np.sinc(np.outer(EVENT_SECONDS, hertz)) ** 2])
    # The HRF as given, a wider one, and one with a deeper undershoot.
    hrfs = gain_of(design) ** 2, gain_of(design) ** 3, gain_of(design) ** 2 * hertz
    sources = np.vstack([noises, *(activities * hrf for hrf in hrfs)])
    floors = noises @ averaging  # rounding, and confounds that were regressed afterwards, put some noise back

    def misfit(passband: Passband) -> float:
        """The mean squared relative error of the best mixture."""
        models = np.vstack([sources * passband.power(hertz, design.tr) @ averaging, floors]).T / seen[:, None]
        return nnls(models / models.max(0), np.ones(len(seen)), maxiter=1000)[1] ** 2 / len(seen)

    without = min(misfit(Passband(low, np.inf, GENTLE_ORDERS[0])) for low in LOWS)
    if without < MARGIN:
        return UNFILTERED
    slow = [high for high in highs if high < QUICK_HZ]
    filters = [Passband(0, high, GAUSSIAN) for high in slow]
    filters += [Passband(*settings) for settings in product(LOWS, slow, GENTLE_ORDERS)]
    steep = product(LOWS, highs if fall > QUICK_FALL else slow, STEEP_ORDERS)
    filters += [Passband(*settings) for settings in steep]
    best = min(filters, key=lambda passband: misfit(passband) + COST_A_HERTZ * passband.highest)
    return best if misfit(best) < (without - MARGIN) / CLEARLY_BETTER else UNFILTERED


def _mean_spectrum(design: Design, x: np.ndarray, averaging: np.ndarray) -> np.ndarray:
    """Of the rows of x, which count alike. A window keeps the scan's ends out of the emptied bands."""
    x = bridged(np.where(design.fit, x, np.nan).astype(np.float64))
    power = np.square(dct((x - x.mean(1, keepdims=True)) * np.hanning(x.shape[1]))) @ averaging
    return (power / (power.sum(1, keepdims=True) + TINY)).mean(0)
