"""Which series follow the task timings, at whatever delay."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from proxlab.apps.deconvolve.task.regression import Pieces, Regression
from proxlab.apps.deconvolve.task.stimulus import Stimulus
from proxlab.io.gaps import bridged
from proxlab.problems.deconvolution import Design
from proxlab.problems.hrf import Shape

SAMPLED = 2**22
"""A larger scan is judged by a random sample of its series, with this many values in all."""
MOST = 200
"""Of the series that respond, the clearest are kept."""
FURTHEST = 12
DELAYS = np.arange(-FURTHEST - 1.0, FURTHEST + 2)
"""The canonical response is tried this many seconds late. The first and the last only bound the search."""
CHANCE = 0.01
"""How often noise alone should give any series that seems to respond."""
DOUBLING, FALLING = 7.0, 6.0
"""In a periodic task, a fall half a period away fits about as well as a rise. So a delay that is DOUBLING
seconds longer than a rival needs twice its evidence, and a fall counts as FALLING seconds longer."""


class Task:
    def __init__(self, stimulus: Stimulus, design: Design) -> None:
        self.stimulus, self.design, self.pieces = stimulus, design, Pieces(design)

    def regressors(self, response: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(trial types, cosines)"""
        return self.pieces.cosines(self.stimulus.through(response), modelled=True)


class Responsive(NamedTuple):
    columns: np.ndarray
    bold: np.ndarray
    """Their series, with any gaps bridged."""
    delay: float | None = None
    """To a second, behind the canonical response. None if no series responds: then all are kept."""
    heights: np.ndarray | None = None
    """(series, trial types)"""


def find_responsive(task: Task, series: np.ndarray, columns: np.ndarray) -> Responsive:
    """Each is tested at every delay alike, so that the choice favours no lag."""
    count = min(len(columns), SAMPLED // len(series))
    columns = np.sort(np.random.default_rng(0).choice(columns, count, replace=False))
    x = bridged(np.where(task.design.fit, series[:, columns].T, np.nan))
    cosines = task.pieces.cosines(x)
    regressors = [task.regressors(Shape(delay).at) for delay in DELAYS]
    together = [by_type.sum(0, keepdims=True) for by_type in regressors]

    # Trial types are tried with one height too, which finds weaker responses if they are alike.
    regression = Regression(cosines, cosines, task.pieces)
    models = [together, regressors] if len(regressors[0]) > 1 else [together]
    chances = np.min([_chances(cosines, regression, model, task.pieces) for model in models], axis=0)
    clear = np.flatnonzero(chances * count * len(DELAYS) * len(models) < CHANCE)
    if not len(clear):
        return Responsive(columns, x)
    best = clear[np.argsort(chances[clear], kind="stable")[:MOST]]

    regression = Regression(cosines[best], cosines[best], task.pieces)
    fits = [regression(by_type) for by_type in regressors]
    falls = np.array([regression(one).heights[:, 0] < 0 for one in together])
    # Falls of the BOLD have their own timing, and would cancel the rises in a mean: the fewer are dropped.
    falling = falls.mean(1) > 0.5
    alike = falls == falling[:, None]
    chosen = _likeliest(np.array([fit.share for fit in fits]), alike, falling)
    kept = best[alike[chosen]]
    return Responsive(columns[kept], x[kept], float(DELAYS[chosen]), fits[chosen].heights[alike[chosen]])


def _likeliest(shares: np.ndarray, alike: np.ndarray, falling: np.ndarray) -> int:
    """The place in DELAYS of the best peak. `shares` and `alike` are (delays, series)."""
    # Like a z-score, so that a few strong series do not decide.
    strength = np.sqrt(-np.log1p(-shares.clip(0)))
    total = np.pad(strength.sum(1), 1)
    peaks = total[1:-1] >= np.maximum(total[:-2], total[2:])
    evidence = strength.sum(1, where=alike) ** 2
    return int(np.argmax(peaks * evidence * 0.5 ** ((np.abs(DELAYS) + FALLING * falling) / DOUBLING)))


def _chances(
    bold: np.ndarray, regression: Regression, by_delay: list[np.ndarray], pieces: Pieces
) -> np.ndarray:
    """For each series, the p-value of a likelihood ratio at its best delay; 1 for all but the most promising.

    The noise is estimated again without the response, as a strong response looks like slow noise.
    """
    chances, k = np.ones(len(bold)), len(by_delay[0])
    if pieces.degrees <= k:
        return chances
    heights, shares = map(np.array, zip(*map(regression, by_delay), strict=True))
    rows = np.argsort(-shares.max(0))[: 2 * MOST]
    rest = bold[rows] - [
        heights[at, row] @ by_delay[at] for at, row in zip(shares.argmax(0)[rows], rows, strict=True)
    ]
    left = np.exp(pieces.variances(bold[rows], rest)[1] - regression.log_variance[rows])
    chances[rows] = betainc((pieces.degrees - k) / 2, k / 2, left.clip(0, 1))
    return chances
