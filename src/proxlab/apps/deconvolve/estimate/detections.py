"""Significant rises and falls: +1 or −1, at one frame an event.

A series' own steps count if its score is higher than nearly all of those of surrogates: Gaussian series with
the spectrum of its noise, which go through the same cleaning and the same search. The steps of shared
responses count in the series that clearly follow them.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import idct
from scipy.ndimage import maximum_filter1d

from proxlab.apps.deconvolve.estimate.edges import Edges, Found
from proxlab.apps.deconvolve.estimate.shared import Heights
from proxlab.apps.deconvolve.estimate.spectra import COARSER, Spectrum
from proxlab.problems.deconvolution import TINY

FALSE_ALARMS, SURROGATES = 0.02, 400
"""The share of surrogates that pass. It leaves room under 5% for their scatter, and for shared steps."""
NEVER, ALWAYS = 0.0, 12.0
"""A score under the first never counts, and one over the second needs no surrogates."""
SHARED_SCORE = 35.0
"""What the steps of a shared response need. Series with blocks at their own times have shared up to 26."""
FOLLOWED_Z = 3.5
"""A shared step counts where its height is this many standard errors."""
SAME_EVENT_SECONDS = 4.0
"""Steps of one sign that are this near, or on neighbouring frames, are one event."""
ECHO_SECONDS, ECHO = 15.0, 0.25
"""A step under this share of one so near is what an HRF that is slightly off leaves of that one."""
FAINT = 0.1
"""So is one under this share of the largest in its series."""


class SharedSteps(NamedTuple):
    onsets: np.ndarray
    heights: np.ndarray
    """(responses, onsets)"""
    sure: np.ndarray
    """The responses in which they were found."""


class Detector:
    def __init__(self, edges: Edges, n_pieces: int) -> None:
        """The pieces of a series share its false alarms."""
        self.edges, self.spectra, self.margin = edges, edges.spectra, np.log(n_pieces)
        self.noises = np.vstack([self.spectra.noise_spectra[::COARSER], self.spectra.filtered_spectra])
        self.noises_in_bands = self.noises @ self.spectra.mixing
        self.thresholds: dict[int, float] = {}

    def own(self, spectrum: Spectrum, found: Found) -> np.ndarray:
        """The steps of the series that are significant; 0 for the others."""
        score = found.score - self.margin
        significant, doubtful = score > ALWAYS, np.flatnonzero((score > NEVER) & (score <= ALWAYS))
        kinds = self.spectra.whittle(spectrum.power[doubtful], self.noises_in_bands).argmax(1)
        significant[doubtful] = score[doubtful] > [self._threshold(kind) for kind in kinds]
        return found.heights * significant[:, None]

    def shared_steps(self, cosines: np.ndarray, found: Found, clear: np.ndarray) -> SharedSteps:
        """The steps that any of the `clear` responses surely has.

        The responses are mixtures of the conditions of a task, so one event may show in several of them. A
        rhythm is not enough here: series that keep one pace, each at its own times, share smooth waves.
        """
        sure = clear & (found.step_score - self.margin > SHARED_SCORE)
        strength = np.abs(self.merged(found.heights[sure]))
        strength = (strength / (strength.max(1, keepdims=True, initial=0) + TINY)).max(0, initial=0)
        nearby = maximum_filter1d(strength, 2 * max(1, round(SAME_EVENT_SECONDS / 2 / self._tr)) + 1)
        onsets = np.flatnonzero((strength > ECHO) & (strength == nearby))
        readers = np.linalg.pinv(self.edges.responses[onsets], rcond=1e-7)
        return SharedSteps(onsets, cosines[:, : self.edges.count] @ readers, sure)

    def followed(self, heights: Heights, shared: SharedSteps) -> np.ndarray:
        """(series, frames): the shared steps that each series clearly has.

        A step must show in the sure responses, and must not be cancelled by the others.
        """
        found, counts = np.zeros((len(heights.shrunk), len(self.spectra.hertz))), True
        for steps in shared.heights * shared.sure[:, None], shared.heights:
            own, variance = heights.shrunk @ steps, heights.variance @ np.square(steps)
            large = np.abs(own) > ECHO * np.abs(own).max(1, keepdims=True, initial=0)
            counts &= large & (np.square(own) > FOLLOWED_Z**2 * variance)
        found[:, shared.onsets] = own * counts
        return found

    def events(self, steps: np.ndarray) -> np.ndarray:
        """The sign of each event, as int8."""
        events, rows = np.zeros(steps.shape, np.int8), steps.any(1)
        merged = self.merged(steps[rows])
        largest = maximum_filter1d(np.abs(merged), 2 * round(ECHO_SECONDS / self._tr) + 1, axis=1)
        least = np.maximum(ECHO * largest, FAINT * largest.max(1, keepdims=True, initial=0))
        events[rows] = np.sign(merged) * (np.abs(merged) > least)
        return events

    def merged(self, steps: np.ndarray) -> np.ndarray:
        """With the steps of one event added up, at their mean frame."""
        rows, frames = np.nonzero(steps)
        heights, merged = steps[rows, frames], np.zeros(steps.shape)
        near = np.diff(frames) <= max(1, SAME_EVENT_SECONDS / self._tr)
        joined = near & (np.diff(rows) == 0) & (np.diff(np.sign(heights)) == 0)
        starts = np.flatnonzero(np.r_[True, ~joined][: len(rows)])
        totals = np.add.reduceat(heights, starts)
        middles = np.add.reduceat(heights * frames, starts) / totals
        merged[rows[starts], middles.round().astype(int)] = totals
        return merged

    @property
    def _tr(self) -> float:
        return self.spectra.design.tr

    def _threshold(self, kind: int) -> float:
        """The seed is fixed, so the threshold depends on the design alone."""
        if kind not in self.thresholds:
            spectra, design = self.spectra, self.spectra.design
            white = np.random.default_rng(0).standard_normal((SURROGATES, len(design.fit)))
            x = design.centred(idct(white * np.sqrt(self.noises[kind] * spectra.passed), norm="ortho"))
            scores = self.edges(spectra.of(spectra.cosines(x))).score
            self.thresholds[kind] = float(np.quantile(scores, 1 - FALSE_ALARMS, method="higher"))
        return self.thresholds[kind]
