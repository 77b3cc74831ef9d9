"""How a solver's settings are chosen on validation data: each kind of problem has a judge and a search."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
from torch import Tensor

from proxlab.errors import DivergedError
from proxlab.problems.base import Problem
from proxlab.problems.imaging import Imaging
from proxlab.problems.tv import Regression

Trial = Callable[[float, Problem], Iterator[Tensor]]
"""A solver's iterates on a problem, with one setting at the given value."""
Search = Callable[[Trial, float], float]
"""The best value of that setting, sought from the given start."""

TUNING_VALUES = 16 * 128**2
"""Each trial solves for about this many unknowns at most, in samples from all over the split."""
FACTOR = 1.5
"""The step of a search for the best estimate, which changes slowly and smoothly with a setting."""
SCAN_DECADES, SCAN_STEP, REFINEMENTS = 4, 0.5, 4
"""A scan goes this far each way in steps of half a decade, which it then halves this often: to 7%."""


def search_on(problem: Problem, truth: Tensor | None, depth: int) -> Search | None:
    """None where these data cannot judge a setting."""
    if not len(problem):
        return None
    if isinstance(problem, Regression):
        return partial(_lowest_objective, problem[_spread(len(problem), math.prod(problem.shape))], depth)
    if truth is None:
        return None
    rows = _spread(len(problem), truth[0].numel())
    return partial(_nearest_to_truth, problem[rows], truth[rows])


def _spread(samples: int, unknowns: int) -> slice:
    return slice(None, None, math.ceil(samples / max(2, TUNING_VALUES // unknowns)))


def _nearest_to_truth(problem: Problem, truth: Tensor, trial: Trial, start: float) -> float:
    """By mean PSNR, or by mean squared error for a problem that has none."""

    def error(value: float) -> float:
        try:
            [u] = deque(trial(value, problem), maxlen=1)
        except DivergedError:
            return math.inf
        errors = -problem.psnr(u, truth) if isinstance(problem, Imaging) else (u - truth).abs().square()
        return _finite_mean(errors)

    return minimise(error, start, FACTOR)


def _lowest_objective(problem: Regression, depth: int, trial: Trial, start: float) -> float:
    """By the mean objective at the last step. Of values that tie to rounding error, the quicker wins.

    The best value is often only just quick enough for the hardest sample, and fails on a harder one. So the
    objective at a quarter of the depth counts too, with a weight of 1/n³ for n samples.

    That weight was chosen on the training halves of simulations with seeds 100 to 105, which no result
    reports, for 5 to 100 samples and 10 to 1000 steps. On held-out signals its gap was typically 1.33 times
    the best rule's and at worst 80 times. With no such term these were 1.69 and 80,000; with 1/n², 1/n or a
    fixed weight, 1.38 to 1.52 and over 100.
    """
    earlier_steps = {depth // 4**power for power in range(1, depth.bit_length())}

    def objectives(value: float) -> list[float]:
        """What ranks a value, and then what breaks ties: its objectives at 1/4, 1/16, … of the depth."""
        earlier: list[float] = []
        try:
            for step, u in enumerate(trial(value, problem), 1):
                if step in earlier_steps:
                    earlier.insert(0, _finite_mean(problem.objective(u.double())))
        except DivergedError:
            return [math.inf]
        final = _finite_mean(problem.objective(u.double()))
        at_a_quarter = earlier[0] if earlier else final
        return [final + at_a_quarter / len(problem) ** 3, *earlier]

    return scan(objectives, start, tolerance=float(problem.rounding().mean()))


def _finite_mean(values: Tensor) -> float:
    """NaN, which no comparison would reject, becomes the worst value."""
    return float(torch.nan_to_num(values.mean(), nan=math.inf, posinf=math.inf, neginf=-math.inf))


def scan(errors: Callable[[float], list[float]], start: float, tolerance: float) -> float:
    """The best positive setting within decades of `start`, past any plateau or shallower valley.

    Settings are ranked by their first error. Those within `tolerance` of the best are ranked by the next.
    """
    tried: dict[float, list[float]] = {}

    def best_with(*decades: float) -> float:
        tried.update({decade: errors(start * 10**decade) for decade in decades if decade not in tried})
        tied, place = sorted(tried, key=abs), 0  # if nothing tells them apart, stay near the start
        while all(place < len(tried[decade]) for decade in tied):
            least = min(tried[decade][place] for decade in tied)
            tied, place = [decade for decade in tied if tried[decade][place] <= least + tolerance], place + 1
        return tied[0]

    steps = round(SCAN_DECADES / SCAN_STEP)
    grid = [SCAN_STEP * step for step in range(-steps, steps + 1)]
    best = best_with(*grid)
    if abs(best) == SCAN_DECADES:  # at an end, so look as far again
        best = best_with(*(best + decade for decade in grid))
    for halvings in range(1, REFINEMENTS + 1):
        best = best_with(best - SCAN_STEP / 2**halvings, best + SCAN_STEP / 2**halvings)
    return start * 10**best


def minimise(error: Callable[[float], float], start: float, factor: float, reach: int = 12) -> float:
    """The best positive setting, sought from `start` in steps of `factor`."""
    return start * factor ** walk_downhill(lambda k: error(start * factor**k), reach)


def walk_downhill(error: Callable[[int], float], reach: int) -> float:
    """From 0 in whole steps, `reach` of them at most, to the vertex of a parabola through the last three."""
    at = cache(error)
    way = 1 if at(1) < at(0) else -1
    k = 0
    while at(k + way) < at(k):
        k += way
        if abs(k) == reach:
            return k
    curvature = at(k - 1) - 2 * at(k) + at(k + 1)
    return k + ((at(k - 1) - at(k + 1)) / (2 * curvature) if 0 < curvature < math.inf else 0)
