"""Telling long blocks from drift. Both are slow, but only a block has edges with the shape of the HRF.

Each series is explained by a few steps of activity beside a little, some, or all of the drift. If that is
clearly likelier than drift and noise alone, the steps say how much of its slow part is activity.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import gammaln

from proxlab.apps.deconvolve.autoregression import Autoregression
from proxlab.apps.deconvolve.design import TINY, Design, projected_out
from proxlab.apps.deconvolve.spectra import Spectra
from proxlab.ops.jit import jit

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
INDEPENDENT_SECONDS = 2.0
"""While searching, faster frames count as one, since they share much of their noise."""
PATIENCE = 2
"""The search goes on past this many steps that fit no better, as a block needs both its edges to fit."""


class Nuisance(NamedTuple):
    """Drifts and confounds that are fitted beside the steps."""

    basis: np.ndarray
    """(frames that count, regressors), orthonormal."""
    matches: np.ndarray
    """(regressors, onsets): the product of each with every step."""


class Steps:
    """The BOLD of activity that rises by 1 at an onset and stays there, centred on the frames that count.

    There is a step at every frame but the first. They are applied by convolution, and never stored.
    """

    def __init__(self, design: Design) -> None:
        self.fit, self.kernel = design.fit, design.kernel
        self.padded_length = next_fast_len(len(self.fit) + len(self.kernel), real=True)
        self.transfer = rfft(self.kernel, self.padded_length)

    def response(self, heights: np.ndarray) -> np.ndarray:
        """The sum of the steps, for each row of heights (series, onsets)."""
        bold = self._filtered(heights.cumsum(1), self.transfer).compress(self.fit, axis=1)
        return bold - bold.mean(1, keepdims=True)

    def matches(self, x: np.ndarray) -> np.ndarray:
        """(series, onsets): the product of each centred row with every step. Onset 0 has none: ignore it."""
        whole = np.zeros((len(x), len(self.fit)))
        whole[:, self.fit] = x
        return self._filtered(whole, self.transfer.conj())[:, ::-1].cumsum(1)[:, ::-1]

    def beside(self, basis: np.ndarray) -> Nuisance:
        return Nuisance(basis, np.ascontiguousarray(self.matches(basis.T)))

    @cached_property
    def gram(self) -> np.ndarray:
        """(onsets, onsets): the product of every step with every other, without a cubic cost."""
        n = len(self.fit)
        rise = np.pad(self.kernel, (0, n))[:n].cumsum()
        at_last_frame = rise[::-1]
        gram = np.outer(at_last_frame, at_last_frame)
        # Two steps that both start a frame earlier overlap as before, and for one more frame.
        for onset in range(n - 2, -1, -1):
            gram[onset, :-1] += gram[onset + 1, 1:]
        # Take out the frames that do not count, and then the means.
        omitted = sliding_window_view(np.r_[at_last_frame, np.zeros(n - 1)], n)[::-1][~self.fit]
        sums = rise.cumsum()[::-1] - omitted.sum(0)
        removed = np.vstack([omitted, sums / self.fit.sum() ** 0.5])
        gram -= removed.T @ removed
        gram[0] = gram[:, 0] = 0  # activity has always had its first value
        return gram

    def _filtered(self, x: np.ndarray, transfer: np.ndarray) -> np.ndarray:
        return irfft(rfft(x, self.padded_length) * transfer, self.padded_length)[:, : len(self.fit)]


class Blocks:
    """The search for steps, in series of one design."""

    def __init__(self, design: Design) -> None:
        self.design, self.steps = design, Steps(design)
        self.step_cost = np.log(len(design.fit)) + STEP_COST

    @cached_property
    def spectra(self) -> Spectra:
        return Spectra(self.design)

    @cached_property
    def autoregression(self) -> Autoregression:
        return Autoregression(self.design)

    @cached_property
    def drift_choices(self) -> list[Nuisance]:
        assert self.design.drift is not None
        designs = [replace(self.design, drift=self.design.drift * factor) for factor in SLOWER_DRIFTS]
        return [self.steps.beside(design.basis) for design in designs]

    @cached_property
    def all_drifts(self) -> Nuisance:
        return self.steps.beside(self.design.basis)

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
        drift_cost = _drift_cost(x, basis)
        for tried, response, n_steps in self._candidates(x, known):
            rest = x[tried] - response
            # The log odds from a series' quick part, which holds the edges, and from its slow part.
            edges = self._log_likelihood(rest) - without_steps[tried]
            slow = drift_cost[tried] - _drift_cost(rest, basis) - self._cost(n_steps)
            # A staircase can follow a smooth drift too, but then the series does not have its edges.
            needed = np.maximum(best[tried] - slow, LEAST_EDGE * n_steps)
            edges = self._confirmed(edges, x[tried], rest, needed)
            better = edges > needed
            best[tried[better]] = (edges + slow)[better]
            found[rows[tried[better]]] = response[better]
        # Short blocks compete too, or their edges would pay for a staircase along the drift beside them.
        found[rows[_slow_share(found[rows], basis) <= SLOW_SHARE]] = 0
        return found

    def log_odds(self, x: np.ndarray, as_noise: np.ndarray) -> np.ndarray:
        """The log odds that each row has the edges of steps. `as_noise` is its log likelihood without any."""
        x, odds = x[:, self.design.fit], np.full(len(x), -np.inf)
        heights = self._heights(x, self.steps.matches(x), self.all_drifts)
        tried = np.flatnonzero(heights.any(1))
        rest = x[tried] - self.steps.response(heights[tried])
        cost = self._cost(np.count_nonzero(heights[tried], axis=1))
        edges = self.spectra.of(projected_out(rest, self.design.basis)).as_noise - as_noise[tried]
        odds[tried] = self._confirmed(edges, x[tried], rest, cost) - cost
        return odds

    def _confirmed(self, odds: np.ndarray, x: np.ndarray, rest: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """The log odds that `rest` is noise and x is not, lowered to those of an exact likelihood.

        `odds` come from spectra. Gaps and confounds spread slow noise over a spectrum, which then favours
        whatever removes it. The exact likelihood is slow, so only odds above `needed` are checked.
        """
        if (rows := odds > needed).any():
            exact = self.autoregression.log_likelihood
            odds[rows] = np.minimum(odds[rows], exact(rest[rows]) - exact(x[rows]))
        return odds

    def _candidates(self, x: np.ndarray, known: np.ndarray | None) -> Iterator[tuple[np.ndarray, ...]]:
        """Explanations: the rows that each is for, their responses, and how many heights were fitted."""
        matches = self.steps.matches(x)
        for drifts in self.drift_choices:
            heights = self._heights(x, matches, drifts)
            n_steps = np.count_nonzero(heights, axis=1)
            tried = np.flatnonzero(n_steps)
            yield tried, self.steps.response(heights[tried]), n_steps[tried]
        if known is not None and len(known):
            slowest_drifts = self.drift_choices[1].basis
            heights = x @ np.linalg.pinv(projected_out(known, slowest_drifts))
            yield np.arange(len(x)), heights @ known, np.full(len(x), len(known))

    def _cost(self, n_steps: np.ndarray) -> np.ndarray:
        """In log odds. The order in which the steps were found does not matter."""
        return self.step_cost * n_steps - gammaln(n_steps + 1)

    def _log_likelihood(self, x: np.ndarray) -> np.ndarray:
        """Of each row's quick part, as noise with or without other activity."""
        spectrum = self.spectra.of(projected_out(x, self.design.basis))
        return np.logaddexp(spectrum.as_noise, spectrum.with_activity)

    def _heights(self, x: np.ndarray, matches: np.ndarray, drifts: Nuisance) -> np.ndarray:
        """(series, onsets): the few steps that explain each row best beside the drifts; 0 elsewhere."""
        slow = x @ drifts.basis
        seconds = x.shape[1] * self.design.tr
        independent = min(x.shape[1], seconds / INDEPENDENT_SECONDS)
        return _greedy_steps(
            self.steps.gram,
            drifts.matches,
            matches - slow @ drifts.matches,
            np.vecdot(x, x) - np.vecdot(slow, slow),
            2 * self.step_cost / independent,
            int(min(seconds / SECONDS_A_STEP, x.shape[1] / 4)),
        )


def _slow_share(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.square(x @ basis).sum(1) / (np.vecdot(x, x) + TINY)


def _drift_cost(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Minus the log likelihood of the slow part as drift.

    Each of its terms is Cauchy: usually of the noise's size, but at times far larger.
    """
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
