"""Responses that many series of a scan follow, wherever those lie.

Together the series show such a response far better than each does alone, and only its height in each is left
to estimate.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from proxlab.apps.deconvolve.estimate.edges import Edges
from proxlab.apps.deconvolve.estimate.evidence import LEAST_GAIN
from proxlab.apps.deconvolve.estimate.frequencies import BOLD_HZ, bold_band
from proxlab.apps.deconvolve.estimate.spectra import Spectra
from proxlab.problems.deconvolution import TINY, projected_out

MOST_SHARED = 12
CHANCE_MARGIN, CLEAR_MARGIN = 1.04, 1.12
"""How many times stronger than chance a response must be to count as shared; and clearly as activity."""
STEEPNESS = 20
"""The gain of a shared response that is not clear falls with this power of its strength."""
SHIFT = 2
"""Surrogates move by up to this many cosines, or they would share a rhythm that fills one cosine."""
SHARED_ODDS = 13.5
"""The log odds that a response needs by itself, if it is strong above the band too. They are high, as it was
picked for its power."""
SIZES = np.r_[0, 4.0 ** np.arange(1, 11)]
"""The variances that a response's height may have over the series, in units of its noise."""
EM_ROUNDS = 30
REFITS = 2
SILENT_SERIES = 2
"""So many series that do not follow a response are imagined, so that few cannot make it certain."""


class Heights(NamedTuple):
    """(series, responses)"""

    shrunk: np.ndarray
    """By least squares, times `followed`."""
    variance: np.ndarray
    followed: np.ndarray
    """The probability that the height is not 0."""


class Shared(NamedTuple):
    responses: np.ndarray
    """(responses, frames), with their drift."""
    gains: np.ndarray
    """The share of each that is kept."""
    sizes: np.ndarray
    """(responses, SIZES): how common each is among the series."""
    noise: np.ndarray
    """The usual variance of each cosine, up to a factor."""


class Following:
    """Fits shared responses to the series of one design."""

    def __init__(self, spectra: Spectra, shared: Shared) -> None:
        design, self.spectra, self.sizes = spectra.design, spectra, shared.sizes
        self.cosines = spectra.cosines(design.centred(shared.responses))
        weights = shared.noise**-0.5
        self.readers = np.linalg.pinv(self.cosines * weights, rcond=1e-7) * weights[:, None]
        self.spread = np.zeros((len(spectra.degrees), len(self.cosines)))
        np.add.at(self.spread, spectra.band_of, np.square(self.readers))

    def __call__(self, cosines: np.ndarray) -> Heights:
        fitted, variance = self.measured(cosines)
        followed = 1 - softmax(_log_likelihoods(fitted**2 / variance) + np.log(self.sizes), axis=2)[..., 0]
        return Heights(fitted * followed, variance, followed)

    def measured(self, cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The heights by least squares, and their variances under the noise that each series has left."""
        fitted = cosines @ self.readers
        if not fitted.size:
            return fitted, fitted
        noise = self.spectra.variances(self.spectra.power(cosines - fitted @ self.cosines))
        return fitted, noise @ self.spread + TINY**0.5


def shared_in(edges: Edges, x: np.ndarray) -> Shared:
    """From a sample x of a scan's centred series, one a row."""
    spectra = edges.spectra
    cosines = spectra.cosines(x)
    scale = np.linalg.norm(cosines, axis=1, keepdims=True) + TINY**0.5
    x, cosines = x / scale, cosines / scale
    variances = spectra.variances(spectra.power(cosines))
    noise = np.median(variances, axis=0)[spectra.band_of]
    responses, gains = _components(edges, x, cosines / np.sqrt(variances)[:, spectra.band_of])
    even = np.full((len(responses), len(SIZES)), 1 / len(SIZES))
    shared = _with_sizes(spectra, Shared(responses, gains, even, noise), cosines)
    # A principal component takes noise from every series. This leans on those that follow most clearly.
    for _ in range(REFITS if len(responses) else 0):
        heights = Following(spectra, shared)(cosines)
        clarity = np.sqrt((heights.shrunk**2 / heights.variance).sum(1, keepdims=True))
        weights = (clarity / heights.variance.mean(1, keepdims=True)) ** 0.5
        responses = np.linalg.pinv(weights * heights.shrunk, rcond=1e-7) @ (weights * x)
        shared = _with_sizes(spectra, Shared(responses, gains, even, noise), cosines)
    return shared


def _components(edges: Edges, x: np.ndarray, white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal components of the rows of x that are stronger in the BOLD's band than chance allows.

    `white` holds their whitened cosines. Noise that neighbouring voxels share gives components too, but
    equally strong ones above the band. So the second result, a gain for each, is low unless it leads those.
    """
    spectra, in_band = edges.spectra, bold_band(edges.design)
    inside, above = _unit_rows(white[:, in_band]), white[:, ~in_band & spectra.judged]
    mixes, strengths, courses = np.linalg.svd(inside, full_matrices=False)
    count, random = 0, np.random.default_rng(0)
    while count < min(MOST_SHARED, len(strengths)):
        if strengths[count] <= CHANCE_MARGIN * _by_chance(inside, random):
            break
        inside = inside - strengths[count] * np.outer(mixes[:, count], courses[count])
        count += 1
    mixes, strengths = mixes.T[:count], strengths[:count]
    components = mixes @ x
    # Independent noise adds up to this to a component's strength (the Marchenko–Pastur law).
    chance = (len(x) / max(spectra.surviving[in_band].sum(), 1)) ** 0.5
    above = _unit_rows(above[:, : in_band.sum()])
    as_noise = np.full(count, _largest_strength(above))
    if not spectra.judged[-1] and spectra.hertz[in_band.sum()] < BOLD_HZ:
        # A low-pass has left only frequencies that quick activity fills too, so only the others count there.
        as_noise[:] = [_largest_strength(projected_out(above.T, mixes[: k + 1].T).T) for k in range(count)]
    as_noise = np.maximum(as_noise, 1 + chance)
    gains = np.minimum(strengths / (CLEAR_MARGIN * as_noise), 1) ** STEEPNESS
    # Brief events reach above the band too, but then the component itself shows that it is activity.
    if (gains < 1).any():
        spectrum = spectra.of(spectra.cosines(components))
        found, shaped = edges(spectrum), spectrum.with_activity - spectrum.as_noise
        shows = np.max([shaped, found.rhythm.odds, found.against_noise], axis=0) > SHARED_ODDS
        gains[shows & (strengths > CLEAR_MARGIN * (1 + chance))] = 1
    return components[gains > LEAST_GAIN], gains[gains > LEAST_GAIN]


def _by_chance(cosines: np.ndarray, random: np.random.Generator) -> float:
    """The strength of the first component of series with these spectra that have nothing else in common."""
    n, count = cosines.shape
    shifted = (np.arange(count) + random.integers(-SHIFT, SHIFT + 1, (n, 1))) % count
    return _largest_strength(np.take_along_axis(cosines, shifted, 1) * random.choice([-1, 1], (n, count)))


def _largest_strength(rows: np.ndarray) -> float:
    return float(np.linalg.eigvalsh(rows.T @ rows).max(initial=0) ** 0.5)


def _with_sizes(spectra: Spectra, shared: Shared, cosines: np.ndarray) -> Shared:
    """Finds how common each size of each response is among these series, by expectation-maximisation."""
    fitted, variance = Following(spectra, shared).measured(cosines)
    likelihoods, sizes = softmax(_log_likelihoods(fitted**2 / variance), axis=2), shared.sizes
    imagined = SILENT_SERIES * (SIZES == 0) + 1 / len(SIZES)
    for _ in range(EM_ROUNDS):
        totals = np.einsum("nrs,rs->nr", likelihoods, sizes)
        sizes = sizes * np.einsum("nrs,nr->rs", likelihoods, 1 / totals) + imagined
        sizes /= sizes.sum(1, keepdims=True)
    return shared._replace(sizes=sizes)


def _log_likelihoods(squared_z: np.ndarray) -> np.ndarray:
    """(..., SIZES)"""
    return -(squared_z[..., None] / (1 + SIZES) + np.log1p(SIZES)) / 2


def _unit_rows(x: np.ndarray) -> np.ndarray:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + TINY)
