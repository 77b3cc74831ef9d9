"""The odds that a series holds activity, and not noise alone.

Activity shows in the shape of the spectrum, as a lone event, as a rhythm, as steps, or as a response that
other series share. Each way gives odds against the noise that suits the series best, and the odds add up.
They all rise if that noise would have to be unusually smooth.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import idct, next_fast_len
from scipy.linalg import eigh

from proxlab.apps.deconvolve.blocks import Blocks
from proxlab.apps.deconvolve.design import TINY, Design
from proxlab.apps.deconvolve.frames import evenly
from proxlab.apps.deconvolve.spectra import Spectra, Spectrum
from proxlab.io.gaps import bridged

PRIOR_ODDS = -3.5
"""The log odds of each way, before looking."""
SURE = 5.0
"""Log odds beyond which more evidence changes nothing."""
SIZE_COST = 1.5
"""The log odds lost by not knowing a response's height beforehand."""
EVENT_SECONDS = (1, 8, 24)
EVENT_HZ = 0.25
"""Even the briefest response has no power above this."""
FASTEST_RHYTHM = 0.125
"""Hz. The HRF passes little above this, and breathing begins."""
WAVE_WIDTH = 3
"""Cosines."""
SMOOTH_ODDS = 7.0
"""The most log odds that a series gains by being smoother than usual noise."""

SAMPLE, MOST_SHARED = 400, 12
BOLD_HZ, BOLD_SHARE = 0.1, 0.6
"""The BOLD's band ends at this frequency, or at this share of the highest if the TR is long."""
SHARED_ODDS = 10.0
"""Higher than SURE, as a component was chosen for its power in the band."""
CHANCE_MARGIN = 1.12
"""How many times stronger than chance a shared response must be."""


class Context(NamedTuple):
    """What the other series of a scan tell about each one."""

    responses: np.ndarray
    """Time courses that many of them follow, one a row."""
    smooth_odds: float
    """The most that smoothness counts. Many smooth series can show that it is the scan's noise."""


def log_odds(blocks: Blocks, x: np.ndarray, context: Context) -> np.ndarray:
    """For each row of x."""
    shared = context.responses
    design, spectra = blocks.design, blocks.spectra
    spectrum = spectra.of(design.clean(x))
    ways = [
        spectrum.with_activity - spectrum.as_noise,
        _lone_event(spectra, spectrum),
        _rhythm(spectra, spectrum),
    ]
    if len(shared):
        ways.append(_following(spectrum, spectra.of(design.clean(design.centred(shared))).cosines))
    prior = PRIOR_ODDS + np.minimum(spectrum.too_smooth, context.smooth_odds).clip(0)
    odds = np.logaddexp.reduce(ways) + prior
    doubtful = odds < SURE
    steps = blocks.log_odds(x[doubtful], spectrum.as_noise[doubtful])
    odds[doubtful] = np.logaddexp(odds[doubtful], steps + prior[doubtful])
    return odds


def context_of(design: Design, series: np.ndarray, columns: np.ndarray) -> Context:
    """From a sample of the `columns` of (frames, series)."""
    blocks = Blocks(design.with_trends())
    x = design.centred(bridged(series[:, evenly(columns, SAMPLE)].T))
    spectrum = blocks.spectra.of(blocks.design.clean(x))
    # Clipped, so that a few series with strong activity do not speak for all the smooth ones.
    votes = np.minimum(spectrum.with_activity - spectrum.as_noise, 1)[spectrum.too_smooth > 0]
    smooth_odds = SMOOTH_ODDS + min(votes.sum(), 0)
    return Context(_shared_responses(blocks, x, spectrum), smooth_odds)


def _shared_responses(blocks: Blocks, x: np.ndarray, spectrum: Spectrum) -> np.ndarray:
    """Principal components of the rows of x, in the BOLD's band.

    Noise that neighbouring voxels share gives components too, but it is shared above that band as well.
    """
    spectra = blocks.spectra
    white = spectrum.cosines * spectrum.precision**0.5
    in_band = spectra.hertz < min(BOLD_HZ, BOLD_SHARE * spectra.hertz[-1])
    inside, above = (_unit_rows(white[:, band]) for band in (in_band, ~in_band))
    powers, mixes = eigh(inside @ inside.T, subset_by_index=(max(len(x) - MOST_SHARED, 0), len(x) - 1))
    mixes, strengths = mixes.T, np.abs(powers) ** 0.5
    components = mixes @ (x / (np.linalg.norm(spectrum.cosines, axis=1, keepdims=True) + TINY**0.5))
    # By Marchenko and Pastur, chance adds this much to the strength of 1 that independent series have.
    chance = (len(x) / max(spectra.surviving[in_band].sum(), 1)) ** 0.5
    strength_above = np.linalg.norm(mixes @ above, axis=1)
    clear = strengths > CHANCE_MARGIN * (np.maximum(strength_above, 1) + chance)
    # Brief events reach above the band too, but then the component itself shows that it is activity.
    if (unclear := ~clear & (strengths > CHANCE_MARGIN * (1 + chance))).any():
        clear[unclear] = log_odds(blocks, components[unclear], Context(x[:0], 0)) > SHARED_ODDS
    return components[clear]


def _unit_rows(x: np.ndarray) -> np.ndarray:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + TINY)


def _lone_event(spectra: Spectra, spectrum: Spectrum) -> np.ndarray:
    """By matched filters, which leave out the HRF's delay, as the time of the event does not matter."""
    design, whitened = spectra.design, spectrum.cosines * spectrum.precision
    places = spectra.count_below(EVENT_HZ)

    def odds_of(shape: np.ndarray, rows: np.ndarray | slice, count: int) -> np.ndarray:
        """From the first `count` cosines."""
        gain, length = spectra.gain(shape)[:count], next_fast_len(count, real=True)
        matches = idct(whitened[rows, :count] * gain, n=length, norm="ortho", overwrite_x=True)
        variance = spectrum.precision[rows, :count] @ (gain**2 * spectra.surviving[:count]) / length
        return np.square(matches).max(1) / (2 * variance + TINY) - np.log(places) - SIZE_COST

    boxes = [np.ones(max(1, round(seconds / design.tr))) for seconds in EVENT_SECONDS]
    odds = np.max([odds_of(np.convolve(design.kernel, box), slice(None), places) for box in boxes], axis=0)
    # Noise with heavy tails has stray frames, which match an event too, but less well than a spike.
    likely = odds > 0
    odds[likely] -= np.maximum(odds_of(np.ones(1), likely, len(design.fit)), 0)
    return odds


def _rhythm(spectra: Spectra, spectrum: Spectrum) -> np.ndarray:
    """By taking out the strongest neighbouring cosines, which hold most of a wave whatever its phase.

    The noise is judged again without them, as a slow wave makes it look stronger than it is.
    """
    count = max(spectra.count_below(FASTEST_RHYTHM), WAVE_WIDTH)
    power = np.square(spectrum.cosines[:, :count]) * spectrum.precision[:, :count]
    first = sliding_window_view(power, WAVE_WIDTH, axis=1).sum(2).argmax(1, keepdims=True)
    rest = spectrum.cosines.copy()
    np.put_along_axis(rest, first + np.arange(WAVE_WIDTH), 0, axis=1)
    return spectra.as_noise(rest) - spectrum.as_noise - np.log(count) - WAVE_WIDTH * SIZE_COST


def _following(spectrum: Spectrum, responses: np.ndarray) -> np.ndarray:
    """By the series' match with each shared response, given as cosines."""
    matches = (spectrum.cosines * spectrum.precision) @ responses.T
    odds = np.square(matches) / (spectrum.precision @ np.square(responses).T + TINY) / 2 - SIZE_COST
    # Each response is followed or not, at even odds.
    return (np.logaddexp(0, odds) - np.log(2)).sum(1)
