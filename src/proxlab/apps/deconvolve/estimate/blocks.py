"""Telling long blocks from drift. Both are slow, but only a block has edges with the shape of the HRF.

Each series is explained by a few steps of activity beside a little, some, or all of the drift. If that is
clearly likelier than drift and noise alone, the steps say how much of its slow part is activity.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from proxlab.apps.deconvolve.estimate.spectra import Spectra
from proxlab.apps.deconvolve.estimate.steps import INDEPENDENT_SECONDS, best_steps
from proxlab.problems.deconvolution import TINY, projected_out

SLOWER_DRIFTS = (np.inf, 4, 1)
"""The drifts that are tried beside the steps, as multiples of the period given by `drift`."""
SLOW_SHARE = 0.25
"""Blocks count as long if the drifts could take more than this share of their variance."""
STEP_COST = 2.0
"""In log odds, a step's free time costs the log of the number of frames, and its free height costs this."""
CLEAR_ODDS = 3.0
"""The log odds that the steps need."""
LEAST_EDGE = 2.0
"""The log odds that a step needs on average from its edge alone."""
SECONDS_A_STEP = 15
"""Steps are at least this far apart on average."""


class Nuisance(NamedTuple):
    """Drifts and confounds that are fitted beside the steps."""

    basis: np.ndarray
    """(frames that count, regressors), orthonormal."""
    steps: np.ndarray
    """(onsets, frames that count): what they leave of each step's response."""
    gram: np.ndarray


class Blocks:
    """The search for long blocks, in series of one design."""

    def __init__(self, spectra: Spectra) -> None:
        self.spectra, self.design = spectra, spectra.design
        self.step_cost = np.log(len(self.design.fit)) + STEP_COST

    @cached_property
    def steps(self) -> np.ndarray:
        return self.design.counted(self.design.steps)

    @cached_property
    def drift_choices(self) -> list[Nuisance]:
        assert self.design.drift is not None
        bases = [replace(self.design, drift=self.design.drift * factor).basis for factor in SLOWER_DRIFTS]
        left = [projected_out(self.steps, basis) for basis in bases]
        return [Nuisance(basis, steps, steps @ steps.T) for basis, steps in zip(bases, left, strict=True)]

    def long(self, x: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """The response to the long blocks of each centred row, on the frames that count; 0 if it has none.

        `known` holds such responses found elsewhere in the scan, which need less proof.
        """
        basis, x = self.design.basis, self.design.counted(x)
        found = np.zeros_like(x)
        rows = np.flatnonzero(_slow_share(x, basis) > SLOW_SHARE)
        if self.design.drift is None or not len(rows):
            return found
        x, best = x[rows], np.full(len(rows), CLEAR_ODDS)
        without_steps = self._log_likelihood(x)
        drift_cost = _drift_cost(x, basis)
        for tried, response, n_steps in self._candidates(x, known):
            rest = x[tried] - response
            # The log odds from a series' quick part, which holds the edges, and from its slow part.
            edges = self._log_likelihood(rest) - without_steps[tried]
            slow = drift_cost[tried] - _drift_cost(rest, basis) - self._cost(n_steps)
            # A staircase can follow a smooth drift too, but then the series does not have its edges.
            needed = np.maximum(best[tried] - slow, LEAST_EDGE * n_steps)
            if (likely := edges > needed).any():
                confirmed = self.spectra.autoregression.log_odds(x[tried[likely]], rest[likely])
                edges[likely] = np.minimum(edges[likely], confirmed)
            better = edges > needed
            best[tried[better]] = (edges + slow)[better]
            found[rows[tried[better]]] = response[better]
        # Short blocks compete too, or their edges would pay for a staircase along the drift beside them.
        found[rows[_slow_share(found[rows], basis) <= SLOW_SHARE]] = 0
        return found

    def _candidates(self, x: np.ndarray, known: np.ndarray | None) -> Iterator[tuple[np.ndarray, ...]]:
        """Explanations: the rows that each is for, their responses, and how many heights were fitted."""
        for drifts in self.drift_choices:
            heights = self._heights(x, drifts)
            n_steps = np.count_nonzero(heights, axis=1)
            tried = np.flatnonzero(n_steps)
            yield tried, heights[tried] @ self.steps, n_steps[tried]
        if known is not None and len(known):
            slowest_drifts = self.drift_choices[1].basis
            heights = x @ np.linalg.pinv(projected_out(known, slowest_drifts))
            yield np.arange(len(x)), heights @ known, np.full(len(x), len(known))

    def _cost(self, n_steps: np.ndarray) -> np.ndarray:
        """In log odds. The order in which the steps were found does not matter."""
        return self.step_cost * n_steps - gammaln(n_steps + 1)

    def _log_likelihood(self, x: np.ndarray) -> np.ndarray:
        """Of each row's quick part, as noise with or without other activity."""
        spectrum = self.spectra.of(self.spectra.cosines(self.design.filled(x)))
        return np.logaddexp(spectrum.as_noise, spectrum.with_activity)

    def _heights(self, x: np.ndarray, drifts: Nuisance) -> np.ndarray:
        """(series, onsets): the few steps that explain each row best beside the drifts; 0 elsewhere."""
        seconds = x.shape[1] * self.design.tr
        independent = min(x.shape[1], seconds / INDEPENDENT_SECONDS)
        costs = np.full(int(min(seconds / SECONDS_A_STEP, x.shape[1] / 4)), 2 * self.step_cost / independent)
        misfits = np.square(projected_out(x, drifts.basis)).sum(1)
        return best_steps(drifts.gram, x @ drifts.steps.T, misfits, costs, self.design.tr)


def _slow_share(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.square(x @ basis).sum(1) / (np.vecdot(x, x) + TINY)


def _drift_cost(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Minus the log likelihood of the slow part as drift.

    Each of its terms is Cauchy: usually of the noise's size, but at times far larger.
    """
    slow = np.square(x @ basis)
    variance = np.maximum(np.vecdot(x, x) - slow.sum(1), 0)[:, None] / (x.shape[1] - basis.shape[1]) + TINY
    return (np.log(variance + slow) - np.log(variance) / 2).sum(1)
