"""Telling long blocks from drift. Both are slow, but only a block has edges with the shape of the HRF.

Each series is explained by a few steps of activity beside a little, some, or all of the drift. If that is
clearly likelier than drift and noise alone, the steps say how much of its slow part is activity.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import toeplitz
from scipy.sparse import csr_array
from scipy.special import gammaln

from proxlab.apps.deconvolve.autoregression import Autoregression
from proxlab.apps.deconvolve.design import TINY, Design
from proxlab.apps.deconvolve.spectra import Spectra
from proxlab.ops.jit import jit

SLOWER_DRIFTS = (np.inf, 4, 1)
"""The drifts that are tried beside the steps, as multiples of the period given by `drift`."""
SLOW_SHARE = 0.25
"""With less of its variance among the drifts, a series or a run of blocks loses little height to them."""
STEP_COST = 2.0
"""A step costs the log of the number of frames for its time, and this for its height."""
CLEAR_ODDS = 3.0
"""The log odds that the steps need."""
LEAST_EDGE = 2.0
"""The log odds that a step needs on average from its edge alone."""
SECONDS_A_STEP = 15
"""Steps are at least this far apart on average."""
INDEPENDENT_SECONDS = 2.0
"""While searching, faster frames count as one, since they share much of their noise."""
PATIENCE = 2
"""So many steps in a row may fail to pay. A block pays only once it has both edges."""


class Blocks:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.step_cost = np.log(len(design.fit)) + STEP_COST

    @cached_property
    def spectra(self) -> Spectra:
        return Spectra(self.design)

    @cached_property
    def autoregression(self) -> Autoregression:
        return Autoregression(self.design)

    @cached_property
    def steps(self) -> np.ndarray:
        """(frames that count, onsets): the centred response to activity that rises by 1 and stays."""
        n = len(self.design.fit)
        rise = np.pad(self.design.kernel, (0, n))[:n].cumsum()
        steps = toeplitz(rise, np.zeros(n))[self.design.fit]
        steps -= steps.mean(0)
        steps[:, 0] = 0  # activity has always had its first value
        return steps

    @cached_property
    def gram(self) -> np.ndarray:
        return self.steps.T @ self.steps

    @cached_property
    def bases(self) -> list[np.ndarray]:
        assert self.design.drift is not None
        return [replace(self.design, drift=self.design.drift * factor).basis for factor in SLOWER_DRIFTS]

    def long(self, x: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """The response to the long blocks of each centred row, on the frames that count; 0 if it has none.

        `known` holds such responses found elsewhere in the scan, which need less proof.
        """
        basis, x = self.design.basis, x[:, self.design.fit]
        found = np.zeros_like(x)
        rows = np.flatnonzero(_slow_share(x, basis) > SLOW_SHARE)
        if self.design.drift is None or not len(rows):
            return found
        x, best = x[rows], np.full(len(rows), CLEAR_ODDS)
        without_steps = self._log_likelihood(x)
        for response, n_steps in self._candidates(x, known):
            tried = np.flatnonzero(n_steps)
            rest = x[tried] - response[tried]
            edges = self._confirmed(self._log_likelihood(rest) - without_steps[tried], x[tried], rest)
            odds = edges + _drift_cost(x[tried], basis) - _drift_cost(rest, basis)
            odds -= self._cost(n_steps[tried])
            # A staircase can follow a smooth drift too, but then the series does not have its edges.
            better = (odds > best[tried]) & (edges > LEAST_EDGE * n_steps[tried])
            best[tried[better]] = odds[better]
            found[rows[tried[better]]] = response[tried[better]]
        # Short blocks compete too, or their edges would pay for a staircase along the drift beside them.
        found[rows[_slow_share(found[rows], basis) <= SLOW_SHARE]] = 0
        return found

    def log_odds(self, x: np.ndarray, as_noise: np.ndarray) -> np.ndarray:
        """Of steps, long or short, against each row's log likelihood `as_noise`. Only their edges count."""
        x, odds = x[:, self.design.fit], np.full(len(x), -np.inf)
        heights = self._heights(x, x @ self.steps, self.design.basis)
        tried = np.flatnonzero(heights.any(1))
        rest = x[tried] - csr_array(heights[tried]) @ self.steps.T
        cost = self._cost(np.count_nonzero(heights[tried], axis=1))
        edges = self.spectra.of(self._cleaned(rest)).as_noise - as_noise[tried]
        odds[tried] = self._confirmed(edges, x[tried], rest, cost) - cost
        return odds

    def _confirmed(self, odds: np.ndarray, x: np.ndarray, rest: np.ndarray, least: Any = 0) -> np.ndarray:
        """The odds of `rest` against x, where above `least`, but no higher than an exact likelihood has them.

        Gaps and confounds spread slow noise over the spectrum, which then favours whatever removes it.
        """
        if (rows := odds > least).any():
            exact = self.autoregression.log_likelihood
            odds[rows] = np.minimum(odds[rows], exact(rest[rows]) - exact(x[rows]))
        return odds

    def _candidates(self, x: np.ndarray, known: np.ndarray | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Responses that could explain the rows, each with the number of heights that were fitted."""
        matches = x @ self.steps
        for drifts in self.bases:
            heights = self._heights(x, matches, drifts)
            yield csr_array(heights) @ self.steps.T, np.count_nonzero(heights, axis=1)
        if known is not None and len(known):
            drifts = self.bases[1]
            heights = x @ np.linalg.pinv(known - known @ drifts @ drifts.T)
            yield heights @ known, np.full(len(x), len(known))

    def _cost(self, n_steps: np.ndarray) -> np.ndarray:
        """In log odds. The order in which the steps were found does not matter."""
        return self.step_cost * n_steps - gammaln(n_steps + 1)

    def _cleaned(self, x: np.ndarray) -> np.ndarray:
        return x - x @ self.design.basis @ self.design.basis.T

    def _log_likelihood(self, x: np.ndarray) -> np.ndarray:
        """Of each row's quick part, as noise with or without other activity."""
        spectrum = self.spectra.of(self._cleaned(x))
        return np.logaddexp(spectrum.as_noise, spectrum.with_activity)

    def _heights(self, x: np.ndarray, matches: np.ndarray, drifts: np.ndarray) -> np.ndarray:
        slow, slow_steps = x @ drifts, drifts.T @ self.steps
        seconds = x.shape[1] * self.design.tr
        independent = min(x.shape[1], seconds / INDEPENDENT_SECONDS)
        return _greedy_steps(
            self.gram,
            slow_steps,
            matches - slow @ slow_steps,
            np.vecdot(x, x) - np.vecdot(slow, slow),
            2 * self.step_cost / independent,
            int(min(seconds / SECONDS_A_STEP, x.shape[1] / 4)),
        )


def _slow_share(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.square(x @ basis).sum(1) / (np.vecdot(x, x) + TINY)


def _drift_cost(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Minus the log likelihood of the slow part, as terms of the noise's size with heavy tails (Cauchy)."""
    slow = np.square(x @ basis)
    variance = np.maximum(np.vecdot(x, x) - slow.sum(1), 0)[:, None] / (x.shape[1] - basis.shape[1]) + TINY
    return (np.log(variance + slow) - np.log(variance) / 2).sum(1)


@jit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _greedy_steps(
    gram: np.ndarray, slow: np.ndarray, matches: np.ndarray, misfits: np.ndarray, cost: float, most: int
) -> np.ndarray:
    """Forward selection: add the step that lowers the misfit most, and keep as many as minimise
    log(misfit) + cost · steps. Gives the least-squares height of every step, which is mostly 0.

    Each row of `taken` holds the products of all steps with one orthonormal direction already in the model:
    first the drifts, then the chosen steps.
    """
    n_drifts, k = slow.shape
    heights, taken = np.zeros_like(matches), np.empty((n_drifts + most, k))
    taken[:n_drifts] = slow
    free_norms = np.diag(gram) - (slow * slow).sum(0)
    smallest_norm = 1e-9 * np.diag(gram).max()
    onsets, weights = np.empty(most, np.int64), np.empty(most)
    for series in range(len(matches)):
        match, norms, misfit = matches[series].copy(), free_norms.copy(), misfits[series]
        best_score, kept = np.log(misfit), 0
        for count in range(most):
            onset, gain = 0, 0.0
            for j in range(k):
                if match[j] ** 2 > gain * norms[j] and norms[j] > smallest_norm:
                    onset, gain = j, match[j] ** 2 / norms[j]
            if gain == 0 or count > kept + PATIENCE:
                break
            row, length = taken[n_drifts + count], np.sqrt(norms[onset])
            row[:] = gram[onset]
            for earlier in range(n_drifts + count):
                overlap = taken[earlier, onset]
                for j in range(k):
                    row[j] -= overlap * taken[earlier, j]
            onsets[count], weights[count] = onset, match[onset] / length
            for j in range(k):
                row[j] /= length
                match[j] -= weights[count] * row[j]
                norms[j] -= row[j] ** 2
            misfit = max(misfit - gain, 1e-12 * misfits[series])
            score = np.log(misfit) + cost * (count + 1)
            if score < best_score:
                best_score, kept = score, count + 1
        for i in range(kept - 1, -1, -1):
            row, height = taken[n_drifts + i], weights[i]
            for later in range(i + 1, kept):
                height -= row[onsets[later]] * heights[series, onsets[later]]
            heights[series, onsets[i]] = height / row[onsets[i]]
    return heights
