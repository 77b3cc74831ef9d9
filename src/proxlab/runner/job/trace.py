"""The one loop that times and scores every solver. The clock runs during the solver's steps alone."""

from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.errors import DivergedError, require
from proxlab.problems.base import Problem
from proxlab.solvers.base import Solver

Score = Callable[[Tensor], dict[str, Tensor]]


@dataclass
class Trace:
    """One solver on one batch."""

    size: int
    columns: dict[str, array] = field(default_factory=lambda: defaultdict(lambda: array("d")))
    """After each step: the seconds so far, and the sum of each score over the batch."""
    scores: dict[str, Tensor] = field(default_factory=dict)
    """After the last step, by sample."""
    estimate: Tensor = field(default_factory=lambda: torch.empty(0))
    diverged: str | None = None

    @property
    def steps(self) -> int:
        return len(self.columns["seconds"])


@torch.no_grad()
def trace(solver: Solver, problem: Problem, score: Score, on_step: Callable[[Trace], None]) -> Trace:
    result = Trace(len(problem))
    shape = (len(problem), *problem.operator.adjoint(problem.x[:1]).shape[1:])
    try:
        for u, seconds in _timed(solver, problem):
            if u.shape != shape:
                raise ValueError(f"the solver yielded shape {tuple(u.shape)}, not {shape}")
            result.scores, result.estimate = score(u), u
            result.columns["seconds"].append(seconds)
            for name, values in result.scores.items():
                result.columns[name].append(float(values.sum(dtype=torch.float64)))
            on_step(result)
    except DivergedError as error:
        result.diverged = f"{error} at step {result.steps + 1}"
    require(result.steps or result.diverged, "the solver yielded no iterate")
    return result


@torch.no_grad()
def trace_end(solver: Solver, problem: Problem, score: Score, on_step: Callable[[Trace], None]) -> Trace:
    """The same, but quicker: the scores before the last step are left as NaN."""
    last_two: deque[Tensor] = deque(maxlen=2)  # a score may compare an iterate with the one before

    def keep(u: Tensor) -> dict[str, Tensor]:
        last_two.append(u.clone())
        return {}

    result = trace(solver, problem, keep, on_step)
    try:
        for u in last_two:
            result.scores = score(u)
    except DivergedError as error:
        result.diverged = str(error)
    for name, values in result.scores.items():
        total = float(values.sum(dtype=torch.float64))
        result.columns[name] = array("d", [np.nan] * (result.steps - 1) + [total])
    return result


@torch.no_grad()
def retime(result: Trace, solver: Solver, problem: Problem) -> None:
    """Run the solver again, unscored, and keep the lesser time of each step."""
    again = [seconds for _, seconds in _timed(solver, problem)]
    if len(again) == result.steps:
        steps = np.diff([result.columns["seconds"], again], prepend=0)
        result.columns["seconds"] = array("d", steps.min(0).cumsum())


@torch.no_grad()
def warm_up(solver: Solver, problem: Problem) -> None:
    """Compile and load whatever the steps need."""
    try:
        list(islice(solver.iterates(problem), solver.warm_up_steps()))
    except DivergedError:
        return  # the trace will meet it again, and keep the steps before it


def pool(batches: list[Trace]) -> dict[str, np.ndarray]:
    """Total seconds and mean scores by step. A batch that stopped early stays where it is."""
    steps = min((b.steps for b in batches if b.diverged), default=max(b.steps for b in batches))
    totals: dict[str, Any] = defaultdict(lambda: np.zeros(steps))
    for batch in batches:
        for name, column in batch.columns.items():
            after = 0.0 if name == "step_size" or not column else column[-1]
            totals[name] += np.pad(column[:steps], (0, max(steps - len(column), 0)), constant_values=after)
    samples = sum(batch.size for batch in batches)
    means = {name: total / samples for name, total in totals.items() if name != "seconds"}
    return {"step": np.arange(1, steps + 1), "seconds": totals["seconds"], **means}


def _timed(solver: Solver, problem: Problem) -> Iterator[tuple[Tensor, float]]:
    def clock() -> float:
        if problem.x.is_cuda:
            torch.cuda.synchronize(problem.x.device)
        return perf_counter()

    seconds, start = 0.0, clock()
    for u in islice(solver.iterates(problem), solver.depth):
        seconds += clock() - start
        yield u, seconds
        start = clock()
