"""The odds that a series holds activity, and not noise alone.

There are five kinds of evidence: a spectrum shaped by the HRF, a lone event, a rhythm, steps, and a response
that other series share. Each gives odds against the noise that suits the series best, and the odds add up.
They are multiplied by prior odds, which are higher if much of the scan is active, or if the series is
smoother than fMRI noise usually is.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import idct, next_fast_len
from scipy.linalg import eigh
from scipy.special import logit

from proxlab.apps.deconvolve.blocks import Blocks
from proxlab.apps.deconvolve.design import TINY, Design
from proxlab.apps.deconvolve.spectra import Spectra, Spectrum
from proxlab.io.gaps import bridged
from proxlab.ops.arrays import evenly

DISCOUNT = 1.0
"""Taken off the log of the summed odds, as one of several kinds of evidence may favour noise by chance."""
ACTIVE_SHARES = np.linspace(0.075, 0.95, 36)
"""The shares of a scan's series that may be taken for active, before a series' own evidence is seen."""
SURE = 5.0
"""Log odds beyond which more evidence changes nothing."""
SIZE_COST = 1.5
"""The log odds lost by not knowing a response's height beforehand."""
EVENT_SECONDS = (1, 8, 24)
"""The durations that are tried for a lone event."""
EVENT_HZ = 0.25
"""Even the briefest response has no power above this."""
FASTEST_RHYTHM = 0.125
"""Hz. The HRF passes little above this, and breathing begins."""
WAVE_WIDTH = 3
"""How many neighbouring cosines hold most of a wave, whatever its phase."""
SMOOTH_ODDS = 2.5
"""The most log odds that a series gains by being smoother than usual noise."""

SAMPLE, MOST_SHARED = 400, 12
"""How many series stand for the scan, and how many shared responses are sought in them."""
BOLD_HZ, BOLD_SHARE = 0.1, 0.6
"""The BOLD's band ends at this frequency, or at this share of the highest if the TR is long."""
SHARED_ODDS = 10.0
"""What a shared response needs by itself. It is above SURE, as the response was picked for its power."""
CHANCE_MARGIN = 1.12
"""How many times stronger than chance a shared response must be."""


class Context(NamedTuple):
    """What the other series of a scan tell about each one."""

    responses: np.ndarray
    """Time courses that many of them follow, one a row."""
    smooth_odds: float
    """The most log odds that a series gains by being smooth: less if the scan's noise is itself smooth."""
    active_share: float
    """The prior probability that a series is active."""


def log_odds(blocks: Blocks, x: np.ndarray, context: Context) -> np.ndarray:
    """The log odds that each row of x holds activity."""
    design, spectra = blocks.design, blocks.spectra
    spectrum = spectra.of(design.clean(x))
    evidence = _own_evidence(spectra, spectrum)
    if len(context.responses):
        shared = spectra.of(design.clean(design.centred(context.responses)))
        evidence = np.logaddexp(evidence, _following(spectrum, shared.cosines))
    smoothness = np.minimum(spectrum.too_smooth, context.smooth_odds).clip(0)
    prior = logit(context.active_share) + smoothness - DISCOUNT
    # The search for steps is the slowest, so it is left for the series that are still in doubt.
    doubtful, steps = evidence + prior < SURE, np.full(len(x), -np.inf)
    steps[doubtful] = blocks.log_odds(x[doubtful], spectrum.as_noise[doubtful])
    return np.logaddexp(evidence, _less_stray_frames(steps, spectra, spectrum)) + prior


def context_of(design: Design, series: np.ndarray, columns: np.ndarray) -> Context:
    """From a sample of the `columns` of (frames, series)."""
    blocks = Blocks(design.with_trends())
    x = design.centred(bridged(series[:, evenly(columns, SAMPLE)].T))
    spectrum = blocks.spectra.of(blocks.design.clean(x))
    # Smooth series vote, by their spectra, on whether smoothness marks activity in this scan.
    # Votes are capped, so that a few strongly active series cannot outvote the rest.
    votes = np.minimum(spectrum.with_activity - spectrum.as_noise, 1)[spectrum.too_smooth > 0]
    smooth_odds = SMOOTH_ODDS + min(votes.sum(), 0)
    active_share = _active_share(_own_evidence(blocks.spectra, spectrum) - DISCOUNT)
    return Context(_shared_responses(blocks, x, spectrum), smooth_odds, active_share)


def _own_evidence(spectra: Spectra, spectrum: Spectrum) -> np.ndarray:
    """The log odds from the shape of each series' spectrum, a lone event in it, or a rhythm."""
    shaped = spectrum.with_activity - spectrum.as_noise
    return np.logaddexp.reduce([shaped, _lone_event(spectra, spectrum), _rhythm(spectra, spectrum)])


def _active_share(evidence: np.ndarray) -> float:
    """The likeliest share of active series, so that evidence too weak in each one adds up over a scan.

    Series that are surely active are left out, or the silent ones beside them would pass for active too.
    One silent series is added, so that a lone series cannot make the share 1.
    """
    ratios = np.r_[np.exp(evidence[evidence < SURE]), 0]
    shares = ACTIVE_SHARES[:, None]
    return float(ACTIVE_SHARES[np.log(1 - shares + shares * ratios).sum(1).argmax()])


def _shared_responses(blocks: Blocks, x: np.ndarray, spectrum: Spectrum) -> np.ndarray:
    """The principal components of the rows of x that are stronger in the BOLD's band than chance allows.

    Noise that neighbouring voxels share gives components too. Those are strong above the band as well,
    and are dropped.
    """
    spectra = blocks.spectra
    white = spectrum.cosines * spectrum.precision**0.5
    in_band = spectra.hertz < min(BOLD_HZ, BOLD_SHARE * spectra.hertz[-1])
    inside, above = (_unit_rows(white[:, band]) for band in (in_band, ~in_band))
    powers, mixes = eigh(inside @ inside.T, subset_by_index=(max(len(x) - MOST_SHARED, 0), len(x) - 1))
    mixes, strengths = mixes.T, np.abs(powers) ** 0.5
    components = mixes @ (x / (np.linalg.norm(spectrum.cosines, axis=1, keepdims=True) + TINY**0.5))
    # A component of independent noise has a strength of up to 1 + chance (the Marchenko–Pastur law).
    chance = (len(x) / max(spectra.surviving[in_band].sum(), 1)) ** 0.5
    strength_above = np.linalg.norm(mixes @ above, axis=1)
    clear = strengths > CHANCE_MARGIN * (np.maximum(strength_above, 1) + chance)
    # Brief events reach above the band too, but then the component itself shows that it is activity.
    if (unclear := ~clear & (strengths > CHANCE_MARGIN * (1 + chance))).any():
        alone = Context(responses=x[:0], smooth_odds=0, active_share=ACTIVE_SHARES[0])
        clear[unclear] = log_odds(blocks, components[unclear], alone) > SHARED_ODDS
    return components[clear]


def _unit_rows(x: np.ndarray) -> np.ndarray:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + TINY)


def _lone_event(spectra: Spectra, spectrum: Spectrum) -> np.ndarray:
    """The log odds of one response, of any of a few durations, at any time."""
    design, count = spectra.design, spectra.count_below(EVENT_HZ)
    boxes = [np.ones(max(1, round(seconds / design.tr))) for seconds in EVENT_SECONDS]
    shapes = [np.convolve(design.kernel, box) for box in boxes]
    odds = np.max([_matched(spectra, spectrum, shape, count).max(1) for shape in shapes], axis=0)
    return _less_stray_frames(odds, spectra, spectrum)


def _less_stray_frames(odds: np.ndarray, spectra: Spectra, spectrum: Spectrum) -> np.ndarray:
    """The odds, less what spikes explain. A stray frame of noise matches a response too, if less well."""
    likely = odds > 0
    rows = Spectrum(*(values[likely] for values in spectrum))
    odds[likely] -= _matched(spectra, rows, np.ones(1), len(spectra.hertz)).clip(0).sum(1)
    return odds


def _matched(spectra: Spectra, spectrum: Spectrum, shape: np.ndarray, count: int) -> np.ndarray:
    """(series, times): the log odds of `shape` at each time, by a matched filter on `count` cosines.

    The filter leaves out the shape's delay, as it does not matter when an event was.
    """
    gain, length = spectra.gain(shape)[:count], next_fast_len(count, real=True)
    precision = spectrum.precision[:, :count]
    matches = idct(spectrum.cosines[:, :count] * precision * gain, n=length, norm="ortho", overwrite_x=True)
    variance = precision @ (gain**2 * spectra.surviving[:count]) / length
    search_cost = np.log(spectra.count_below(EVENT_HZ)) + SIZE_COST
    return np.square(matches) / (2 * variance[:, None] + TINY) - search_cost


def _rhythm(spectra: Spectra, spectrum: Spectrum) -> np.ndarray:
    """The log odds of a wave: how much likelier the noise is without its strongest neighbouring cosines.

    The noise is judged again without them, as a slow wave makes it look stronger than it is.
    """
    count = max(spectra.count_below(FASTEST_RHYTHM), WAVE_WIDTH)
    power = np.square(spectrum.cosines[:, :count]) * spectrum.precision[:, :count]
    first = sliding_window_view(power, WAVE_WIDTH, axis=1).sum(2).argmax(1, keepdims=True)
    rest = spectrum.cosines.copy()
    np.put_along_axis(rest, first + np.arange(WAVE_WIDTH), 0, axis=1)
    return spectra.as_noise(rest) - spectrum.as_noise - np.log(count) - WAVE_WIDTH * SIZE_COST


def _following(spectrum: Spectrum, responses: np.ndarray) -> np.ndarray:
    """The log odds that each series follows some of the shared `responses`, which are given as cosines."""
    matches = (spectrum.cosines * spectrum.precision) @ responses.T
    odds = np.square(matches) / (spectrum.precision @ np.square(responses).T + TINY) / 2 - SIZE_COST
    # Each response is followed or not, at even odds.
    return (np.logaddexp(0, odds) - np.log(2)).sum(1)
