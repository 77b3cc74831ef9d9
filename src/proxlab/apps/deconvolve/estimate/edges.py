"""The steps and rhythms in a series' own data, and the odds that they are more than noise."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import idct

from proxlab.apps.deconvolve.estimate import levels
from proxlab.apps.deconvolve.estimate.spectra import Spectra, Spectrum
from proxlab.apps.deconvolve.estimate.steps import INDEPENDENT_SECONDS, best_steps

EDGE_HZ = 0.25
"""Even the briefest response has no power above this."""
SIZE_COST = 1.5
"""The log odds lost by not knowing a response's height beforehand."""
HEIGHT_COST = 1.0
"""The same for each step, whose height is likely to be near that of the others."""
SECONDS_A_STEP = 8
"""Steps are at least this far apart on average."""

FASTEST_RHYTHM = 0.13
"""Hz: just above an event every 8 s. A quicker wave is more likely to be breathing."""
WAVE_WIDTH = 3
"""How many neighbouring cosines hold most of a wave, whatever its phase."""

WORTH_LEVELS = -1.0
"""Two levels are tried where a rhythm or a spectrum shaped by the HRF has at least these log odds."""
SMOOTH_AS_BLOCKS = 2.0
"""And where a series has these log odds of being smoother than usual noise, as irregular blocks are."""
MILD_NOISE = 1
"""They are placed under this one of `Spectra.kinds`, since blocks make the noise look smoother than it is."""
START_RIDGE, START_SMOOTHNESS = 0.1, 8.0
"""The penalties on u² and (du/dt)² of the smooth estimate that they start from."""
LEVELS_ODDS = 4.0
"""Free steps replace two levels only if they lead by these log odds."""


Posed = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Rhythm(NamedTuple):
    """One entry a series."""

    first: np.ndarray
    """The first of its WAVE_WIDTH cosines."""
    odds: np.ndarray


class Found(NamedTuple):
    """One row or entry a series."""

    heights: np.ndarray
    """Of the step at each frame: mostly 0."""
    against_noise: np.ndarray
    """The log odds of the steps."""
    rhythm: Rhythm
    step_score: np.ndarray
    score: np.ndarray
    """The log odds against any stationary series: of the steps, and of steps or a rhythm."""


class Edges:
    def __init__(self, spectra: Spectra) -> None:
        self.spectra, self.design, self.count = spectra, spectra.design, spectra.count_below(EDGE_HZ)
        self.grams: dict[int, np.ndarray] = {}
        frames = int(self.design.fit.sum())
        seconds = frames * self.design.tr
        times = min(frames, seconds / INDEPENDENT_SECONDS)
        most = max(2, int(min(seconds / SECONDS_A_STEP, self.design.degrees_of_freedom / 3)))
        # The order in which the steps were found does not matter, so each costs less than the one before.
        self.time_costs = np.log(np.maximum(times / np.arange(1, most + 1), 2))

    @cached_property
    def responses(self) -> np.ndarray:
        """(onsets, cosines)"""
        return self.spectra.cosines(self.spectra.through_filter(self.design.steps))[:, : self.count].copy()

    @cached_property
    def smooth_inverse(self) -> np.ndarray:
        """(cosines, frames): from a series to a smooth estimate of its activity."""
        spectra, count = self.spectra, self.count
        waves = idct(np.eye(count, len(spectra.hertz)), norm="ortho")
        responses = np.diff(waves, prepend=waves[:, :1]) @ self.responses
        penalty = START_RIDGE + START_SMOOTHNESS * np.square(2 * np.pi * spectra.hertz[:count])
        return np.linalg.solve(responses @ responses.T + np.diag(penalty), responses).T @ waves

    def __call__(self, spectrum: Spectrum) -> Found:
        stationary = self.spectra.as_stationary(spectrum)
        rhythm, rhythm_score = self._rhythm(spectrum, stationary)
        heights = self._free_steps(spectrum)
        against_noise, score = self._odds(spectrum, stationary, heights, free=True)

        shaped = spectrum.with_activity - spectrum.as_noise
        hinted = np.maximum(shaped, rhythm.odds) > WORTH_LEVELS
        rows = np.flatnonzero(hinted | (spectrum.too_smooth > SMOOTH_AS_BLOCKS))
        if len(rows):
            blocks = self._two_levels(spectrum.cosines[rows])
            odds, block_score = self._odds(spectrum.rows(rows), stationary[rows], blocks, free=False)
            # A rhythm vouches for its blocks, unless free steps are clearly better.
            better = block_score + rhythm_score[rows].clip(0) + LEVELS_ODDS > score[rows]
            heights[rows[better]] = blocks[better]
            against_noise[rows] = np.logaddexp(against_noise[rows], odds)
            score[rows] = np.logaddexp(score[rows], block_score)
        return Found(heights, against_noise, rhythm, score, np.logaddexp(score, rhythm_score))

    def _free_steps(self, spectrum: Spectrum) -> np.ndarray:
        heights = np.empty(spectrum.cosines.shape)
        kinds = self.spectra.whittle(spectrum.power, self.spectra.kinds).argmax(1)
        for kind in np.unique(kinds):
            rows = kinds == kind
            heights[rows] = best_steps(
                *self._posed(spectrum.cosines[rows], kind, HEIGHT_COST), self.design.tr
            )
        return heights

    def _two_levels(self, cosines: np.ndarray) -> np.ndarray:
        edges = levels.rough_edges(cosines[:, : self.count] @ self.smooth_inverse)
        levels.polish(*self._posed(cosines, MILD_NOISE, 0), edges, np.empty(edges.shape[1]))
        return edges

    def _posed(self, cosines: np.ndarray, kind: int, step_cost: float) -> Posed:
        """A Gram matrix, matches, misfits and costs, with each cosine weighted for this kind of noise."""
        spectra, given = self.spectra, cosines[:, : self.spectra.count]
        precision = 1 / spectra.kinds[kind, spectra.band_of[: spectra.count]]
        if kind not in self.grams:
            self.grams[kind] = self.responses * precision[: self.count] @ self.responses.T
        weighted = given * precision
        matches, misfits = weighted[:, : self.count] @ self.responses.T, np.vecdot(weighted, given)
        return self.grams[kind], matches, misfits, 2 * (self.time_costs + step_cost) / spectra.degrees.sum()

    def _odds(
        self, spectrum: Spectrum, stationary: np.ndarray, heights: np.ndarray, free: bool
    ) -> np.ndarray:
        """(2, series): the log odds of the steps against noise, and against any stationary series."""
        odds, sizes = np.full((2, len(heights)), -np.inf), np.count_nonzero(heights, axis=1)
        rows = np.flatnonzero(sizes)
        rest = spectrum.cosines[rows]
        rest[:, : self.count] -= heights[rows] @ self.responses
        left = self.spectra.as_stationary(self.spectra.of(rest))
        cost = self.time_costs.cumsum()[sizes[rows] - 1] + SIZE_COST
        if free:  # a height costs more the better it is measured, or many steps could fit any smooth noise
            degrees = self.spectra.degrees.sum()
            gained = (left - spectrum.as_noise[rows]) / self.spectra.caution
            squared_z = degrees * np.expm1(2 * gained / degrees) / sizes[rows]
            cost += (sizes[rows] - 1) * np.maximum(np.log(squared_z.clip(1)) / 2, HEIGHT_COST)
        odds[:, rows] = left - cost - np.array([spectrum.as_noise[rows], stationary[rows]])
        if (likely := odds[0, rows] > 0).any():
            rows, given = rows[likely], spectrum.rows(rows[likely])
            confirmed = self._exact_odds(given.cosines, rest[likely]) - cost[likely]
            odds[:, rows] = np.minimum(odds[:, rows], confirmed) - self._strays(given)
        return odds

    def _exact_odds(self, cosines: np.ndarray, rest: np.ndarray) -> np.ndarray:
        x, rest = (self.design.counted(idct(values, norm="ortho")) for values in (cosines, rest))
        return self.spectra.autoregression.log_odds(x, rest)

    def _strays(self, spectrum: Spectrum) -> np.ndarray:
        """The log odds that single wild frames explain. Such a frame matches a response too, if less well."""
        spectra = self.spectra
        precision = 1 / spectrum.variances[:, spectra.band_of]
        variance = precision @ spectra.surviving / precision.shape[1]
        odds = np.square(idct(spectrum.cosines * precision, norm="ortho")) / (2 * variance[:, None])
        return (odds - np.log(self.count) - SIZE_COST).clip(0).sum(1)

    def _rhythm(self, spectrum: Spectrum, stationary: np.ndarray) -> tuple[Rhythm, np.ndarray]:
        """How much likelier a series is without its strongest neighbouring cosines; and the score of that.

        The noise is judged again without them, as a slow wave makes it look stronger than it is.
        """
        spectra = self.spectra
        count = max(spectra.count_below(FASTEST_RHYTHM), WAVE_WIDTH)
        variances = spectrum.variances[:, spectra.band_of[:count]]
        power = np.square(spectrum.cosines[:, :count]) / variances
        first = sum(power[:, place : count - WAVE_WIDTH + 1 + place] for place in range(WAVE_WIDTH))
        first, rest = np.argmax(first, axis=1), spectrum.cosines.copy()
        np.put_along_axis(rest, first[:, None] + np.arange(WAVE_WIDTH), 0, axis=1)
        cost = np.log(count) + WAVE_WIDTH * SIZE_COST
        left, score = spectra.as_noise(spectra.power(rest)), np.full(len(rest), -np.inf)
        odds = left - spectrum.as_noise - cost
        likely = odds > WORTH_LEVELS
        score[likely] = spectra.as_stationary(spectra.of(rest[likely])) - stationary[likely] - cost
        if not self.design.fit.all():  # gaps at a steady pace turn slow noise into a wave
            confirmed = self._exact_odds(spectrum.cosines[likely], rest[likely]) - cost
            odds[likely], score[likely] = np.minimum([odds[likely], score[likely]], confirmed)
        return Rhythm(first, odds), score
