"""From centred series to activity: find the long blocks, test the edges, filter, solve, and refit heights."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from proxlab.apps.deconvolve.estimate.certified import Deconvolver, flattened
from proxlab.apps.deconvolve.estimate.detections import SharedSteps
from proxlab.apps.deconvolve.estimate.edges import Found
from proxlab.apps.deconvolve.estimate.evidence import STEPS, Prior, chances, own_gain, prior_of
from proxlab.apps.deconvolve.estimate.refit import height_factors
from proxlab.apps.deconvolve.estimate.searches import Searches
from proxlab.apps.deconvolve.estimate.shared import Following, Heights, Shared, shared_in
from proxlab.apps.deconvolve.estimate.spectra import Spectrum
from proxlab.ops.arrays import evenly, in_parts
from proxlab.problems.deconvolution import Design

SURELY_ACTIVE, NEVER_ACTIVE = Prior(active_share=1 - 1e-9), Prior(active_share=0)
SMOOTH_LAM = 0.25
"""Smooth activity has lost its noise already, so it is flattened at this share of the weight."""
CLEAR = 0.05
"""If shared responses leave less than this share of a series, it needs no help from them or from a filter."""
PRIOR_SAMPLE = 400
CHUNK = 2**20
"""How many values are solved at a time."""
IN_CACHE, FEWEST_ROWS = 2**17, 64
"""A thread assesses this many values at a time, so that they stay in cache, but at least this many series."""


class Estimate(NamedTuple):
    """One row or entry a series."""

    u: np.ndarray
    detections: np.ndarray
    gain: np.ndarray
    """From 0.1 for noise to 1 for clear activity."""
    gap: np.ndarray
    has_long_blocks: np.ndarray


class Context(NamedTuple):
    """What the other series of a scan tell about each one."""

    shared: Shared
    prior: Prior


class Parts(NamedTuple):
    """A series as shared responses and a rest, which is its own."""

    heights: Heights | None
    rest: Spectrum
    found: Found


class Wholes(NamedTuple):
    """Series that follow shared responses, but get no steps from them.

    The responses may have taken the steps of such a series, or its evidence of activity, so it is also judged
    without them.
    """

    rows: np.ndarray
    spectrum: Spectrum
    found: Found


class Assessed(NamedTuple):
    """What is known of some series before TV."""

    sharp: np.ndarray
    """Which of them go to the solver."""
    target: np.ndarray
    """What it is to fit, for those."""
    smooth: np.ndarray
    """The activity of the others, before it is flattened."""
    trusted: np.ndarray
    """The cosines of each series that a response can reach, times its gain. Its height is fitted to these."""
    detections: np.ndarray
    gain: np.ndarray
    has_long_blocks: np.ndarray


@dataclass(frozen=True)
class Estimator:
    searches: Searches
    lam: float
    context: Context | None = None
    """Without it, no series is filtered, and none depends on another."""

    def informed_by(self, sample: np.ndarray) -> "Estimator":
        """With the context that a sample of the scan's centred series gives."""
        shared = shared_in(self.searches.edges, sample)
        cosines = self.searches.spectra.cosines(evenly(sample, PRIOR_SAMPLE))
        _, rest, found = replace(self, context=Context(shared, Prior()))._parts(cosines)
        return replace(self, context=Context(shared, prior_of(rest, found)))

    def under(self, design: Design) -> "Estimator":
        """For another design. It holds no matrices until it is used."""
        return replace(self, searches=replace(self.searches, design=design))

    @property
    def design(self) -> Design:
        return self.searches.design

    @property
    def n_shared(self) -> int:
        return len(self.context.shared.responses) if self.context else 0

    @cached_property
    def deconvolver(self) -> Deconvolver:
        return Deconvolver(self.design, self.lam)

    @cached_property
    def following(self) -> Following | None:
        return (
            Following(self.searches.spectra, self.context.shared) if self.context and self.n_shared else None
        )

    @cached_property
    def shared_blocks(self) -> np.ndarray | None:
        if self.context is None:
            return None
        long = self.searches.blocks.long(self.design.centred(self.context.shared.responses))
        return long[long.any(1)]

    @cached_property
    def shared_activity(self) -> tuple[np.ndarray, SharedSteps]:
        """The activity behind each shared response, and its steps."""
        assert self.context is not None and self.following is not None
        spectrum, wiener = self.searches.spectra.of(self.following.cosines), self.searches.wiener
        found = self.searches.edges(spectrum)
        chance = chances(spectrum, found, SURELY_ACTIVE)
        u = wiener(wiener.tempered(spectrum), found, chance, np.zeros(len(found.score)))
        sharp = found.against_noise > np.maximum(spectrum.with_activity - spectrum.as_noise, 0)
        x = self.design.centred(self.context.shared.responses[sharp])
        u[sharp] = self.deconvolver(self.design.target(self.design.detrended(x), self.lam)).u
        return u, self.searches.detector.shared_steps(spectrum.cosines, found, self.context.shared.gains == 1)

    def __call__(self, x: np.ndarray, detect: bool = True) -> Estimate:
        """For each centred row of x. Its NaNs stay out of the fit. Without `detect`, none is tested."""
        groups = list(self.design.by_gaps(x))
        parts = [
            (self if design is self.design else self.under(design))._complete(x[rows], detect)
            for design, rows in groups
        ]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([rows for _, rows in groups]))
        return Estimate(*(np.concatenate(values)[order] for values in zip(*parts, strict=True)))

    def _complete(self, x: np.ndarray, detect: bool) -> Estimate:
        if self.following is not None:
            _ = self.shared_activity  # now, since its solver must not start from two threads at once
        parts = in_parts(len(x), max(IN_CACHE // x.shape[1], FEWEST_ROWS))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            by_field = zip(*pool.map(lambda rows: self._assess(x[rows], detect), parts), strict=True)
            assessed = Assessed(*map(np.concatenate, by_field))
            u, gap, sharp = np.empty_like(x), np.empty(len(x)), assessed.sharp
            u[~sharp], gap[~sharp] = flattened(assessed.smooth, SMOOTH_LAM * self.lam)
            if sharp.any():
                u[sharp], gap[sharp] = self.deconvolver(assessed.target)
            if self.context is not None:
                list(pool.map(lambda rows: self._restore_heights(u[rows], assessed.trusted[rows]), parts))
        return Estimate(u, assessed.detections, assessed.gain, gap, assessed.has_long_blocks)

    def _assess(self, x: np.ndarray, detect: bool) -> Assessed:
        design, long = self.design, self.searches.blocks.long(x, self.shared_blocks)
        has_long, x = np.asarray(long.any(1)), design.detrended(x, long)
        cosines = self.searches.spectra.cosines(x)
        heights, rest, found = parts = self._parts(cosines)
        shared_steps, wholes = self._followed(heights, cosines)
        blind = self.searches.is_blind
        events = (
            self._events(parts, shared_steps, wholes) if detect and not blind else np.zeros(x.shape, np.int8)
        )
        sharp, smooth, gain = np.ones(len(x), bool), x[:0], np.ones(len(x))
        if self.context is not None:
            prior = NEVER_ACTIVE if blind else self.context.prior
            chance = chances(rest, found, prior)
            clear = np.vecdot(rest.cosines, rest.cosines) < CLEAR * np.vecdot(cosines, cosines)
            sharp = has_long | clear | (chance[STEPS] > 0.5)
            smooth, by_parts = self._smooth_activity(parts, chance, self.context.shared.gains)
            # What its parts leave in doubt, a series may still show as a whole.
            gain = np.maximum(by_parts, sharp | events.any(1))
            if wholes is not None:
                as_whole = own_gain(chances(wholes.spectrum, wholes.found, prior))
                gain[wholes.rows] = np.maximum(gain[wholes.rows], as_whole)
            smooth = smooth[~sharp] * (gain / by_parts)[~sharp, None]
        target = design.target(x[sharp], self.lam, long[sharp])
        count = self.searches.edges.count
        trusted = gain[:, None] * cosines[:, :count] * np.sqrt(self.searches.spectra.passed[:count])
        return Assessed(sharp, target, smooth, trusted, events, gain, has_long)

    def _smooth_activity(
        self, parts: Parts, chance: np.ndarray, shared_gains: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The linear estimate, and each row's gain."""
        heights, rest, found = parts
        gain = own_gain(chance)
        if heights is None:
            return self.searches.wiener(rest, found, chance, np.zeros(len(gain))), gain
        own = self.searches.wiener(rest, found, chance, heights.followed.max(1))
        gains = np.maximum(shared_gains, gain[:, None])  # an active series keeps all of itself
        shared = gains * heights.shrunk @ self.shared_activity[0]
        return own + shared, np.maximum(gain, (gains * heights.followed).max(1))

    def _restore_heights(self, u: np.ndarray, trusted: np.ndarray) -> None:
        """In place. After a Wiener filter, what noise adds to this fit makes up for what the filter took."""
        u *= height_factors(np.diff(u) @ self.searches.edges.responses[1:], trusted)

    def _followed(
        self, heights: Heights | None, cosines: np.ndarray
    ) -> tuple[np.ndarray | int, Wholes | None]:
        """The steps that each series has from shared responses, and the series to judge as a whole."""
        if heights is None:
            return 0, None
        steps = self.searches.detector.followed(heights, self.shared_activity[1])
        rows = np.flatnonzero((heights.followed > 0.5).any(1) & ~steps.any(1))
        if not len(rows):
            return steps, None
        spectrum = self.searches.spectra.of(cosines[rows])
        return steps, Wholes(rows, spectrum, self.searches.edges(spectrum))

    def _events(self, parts: Parts, shared_steps: np.ndarray | int, wholes: Wholes | None) -> np.ndarray:
        detector = self.searches.detector
        steps = detector.own(parts.rest, parts.found)
        if wholes is not None:
            steps[wholes.rows] = detector.own(wholes.spectrum, wholes.found)
        return detector.events(steps + shared_steps)

    def _parts(self, cosines: np.ndarray) -> Parts:
        heights = None
        if self.following is not None:
            heights = self.following(cosines)
            cosines = cosines - heights.shrunk @ self.following.cosines
        rest = self.searches.spectra.of(cosines)
        return Parts(heights, rest, self.searches.edges(rest))


def chunks(n_series: int, n_frames: int) -> list[slice]:
    return in_parts(n_series, CHUNK // n_frames)
