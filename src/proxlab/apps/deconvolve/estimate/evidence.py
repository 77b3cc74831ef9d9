"""The odds that a series holds activity of its own, and of which kind.

There are three kinds of evidence: a spectrum shaped by the HRF, a rhythm, and steps. Each gives odds against
the noise that suits the series best. The odds are multiplied by prior odds, which are higher if
much of the scan is active, or if the series is smoother than fMRI noise usually is.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from proxlab.apps.deconvolve.estimate.edges import Found
from proxlab.apps.deconvolve.estimate.spectra import Spectrum

LEAST_GAIN = 0.1
"""What is kept of a series that looks like noise. A response too weak to show in one voxel keeps its shape,
so it still shows in the mean of a region."""
HALF_KEPT_AT, DECISIVENESS = 0.6, 3
"""The chance of noise at which a series is half kept, and the power of the odds around it. The chance is
over a half, as losing a response does more harm than keeping some noise."""
NOISE, SHAPED, RHYTHM, STEPS = range(4)
"""The rows of `chances`."""
DISCOUNT = 1.0
"""Taken off the log odds, as one of several kinds of evidence may favour noise by chance."""
ACTIVE_SHARES = np.linspace(0.075, 0.95, 36)
"""The shares of a scan's series that may be taken for active, before a series' own evidence is seen."""
SURE = 5.0
"""Log odds beyond which more evidence changes nothing."""
SMOOTH_ODDS = 3.0
"""The most log odds that a series gains by being smoother than usual noise."""


class Prior(NamedTuple):
    """What the other series of a scan tell about each one's own activity."""

    active_share: float = ACTIVE_SHARES[0]
    """The probability that a series has any."""
    smooth_odds: float = 0.0
    """The most log odds that a series gains by being smooth: less if the scan's noise is itself smooth."""


def prior_of(spectrum: Spectrum, found: Found) -> Prior:
    """From a sample of a scan's series.

    The likeliest share of active ones lets evidence that is too weak in each add up over the scan. Series
    that are surely active are left out of it, or the silent ones beside them would pass for active too.
    """
    evidence = np.logaddexp.reduce(_evidence(spectrum, found))
    # One silent series is added, so that a lone series cannot make the share 1.
    ratios, shares = np.r_[np.exp(evidence[evidence < SURE]), 0], ACTIVE_SHARES[:, None]
    share = ACTIVE_SHARES[np.log(1 - shares + shares * ratios).sum(1).argmax()]
    # Smooth series vote, by their spectra, on whether smoothness marks activity in this scan.
    # Votes are capped, so that a few strongly active series cannot outvote the rest.
    votes = np.minimum(spectrum.with_activity - spectrum.as_noise, 1)[spectrum.too_smooth > 0]
    return Prior(float(share), SMOOTH_ODDS + min(votes.sum(), 0))


def chances(spectrum: Spectrum, found: Found, prior: Prior) -> np.ndarray:
    """(4, series): the probabilities of noise alone, of a shaped spectrum, of a rhythm and of steps."""
    odds = logit(prior.active_share) + np.minimum(spectrum.too_smooth, prior.smooth_odds).clip(0)
    return softmax(np.vstack([np.zeros_like(odds), _evidence(spectrum, found) + odds]), axis=0)


def own_gain(chance: np.ndarray) -> np.ndarray:
    """It is mostly LEAST_GAIN or 1, so that few responses come back at a part of their height."""
    kept = expit(DECISIVENESS * (logit(HALF_KEPT_AT) - logit(chance[NOISE])))
    return LEAST_GAIN + (1 - LEAST_GAIN) * kept


def _evidence(spectrum: Spectrum, found: Found) -> np.ndarray:
    shaped = spectrum.with_activity - spectrum.as_noise
    return np.array([shaped, found.rhythm.odds, found.against_noise]) - DISCOUNT
