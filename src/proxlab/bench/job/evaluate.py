"""Trace every rung of a solver on the whole test split, each sample once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.bench.job.scores import Gap, Optimum, Quality
from proxlab.bench.job.trace import Score, Trace, pool, trace, warm_up
from proxlab.data.base import Split
from proxlab.ops.record import fingerprint
from proxlab.problems.tv import Regression
from proxlab.solvers.base import Solver

BATCH_PIXELS = 2**19
"""Images are traced in batches of this many pixels: 32 of 128², or 4 of 362²."""
SAMPLES = 8


@dataclass
class Evaluation:
    curves: list[dict[str, np.ndarray]] = field(default_factory=list)
    """One for each rung. All the rest describes the last."""
    batches: list[Trace] = field(default_factory=list)
    summary: Counter = field(default_factory=Counter)
    diverged: str | None = None

    @property
    def metrics(self) -> dict[str, float]:
        curve = self.curves[-1]
        return dict(self.summary) | {name: float(curve[name][-1]) for name in self.batches[0].scores}

    @property
    def estimate(self) -> Tensor:
        return torch.cat([batch.estimate for batch in self.batches])

    @property
    def scores(self) -> dict[str, Tensor]:
        names = self.batches[0].scores.keys() - {"step_size"}
        return {name: torch.cat([b.scores[name].cpu() for b in self.batches]) for name in sorted(names)}


def evaluate(
    solver: Solver,
    test: Split,
    best: Optimum | None,
    *,
    learned: bool,
    keep_estimate: bool,
    on_progress: Callable[[float], None],
) -> Evaluation:
    """`best` is the optimum of a regression, which is traced whole; any other problem has none."""
    before = fingerprint(test.problem)
    size = (
        len(test)
        if best
        else max(1, BATCH_PIXELS // test.problem.operator.adjoint(test.problem.x[:1]).numel())
    )
    starts = range(0, len(test), size)
    rungs = solver.rungs()
    total, done = len(starts) * sum(rung.depth for rung in rungs), 0

    def on_step(step: int) -> None:
        on_progress((done + step) / total)

    result = Evaluation()
    warm_up(rungs[-1], test.problem[:size])
    for rung in rungs:
        result.batches, result.summary = [], Counter()
        for start in starts:
            # A new slice for each pass, so that nothing that a problem caches is computed off the clock.
            rows = slice(start, start + size)
            batch = trace(rung, test.problem[rows], _score(test[rows], best), on_step)
            batch.estimate = batch.estimate[: None if keep_estimate else max(SAMPLES - start, 0)].to(
                "cpu", copy=True
            )
            result.batches.append(batch)
            done += rung.depth
            if batch.diverged:
                result.diverged = batch.diverged
                break
            result.summary.update(
                {name: value * batch.size / len(test) for name, value in _summary(rung).items()}
            )
        curve = pool(result.batches)
        result.curves.append(
            {"depth": np.full_like(curve["step"], rung.depth) if learned else curve["step"], **curve}
        )
        if result.diverged:
            break
    if fingerprint(test.problem) != before:
        raise ValueError("the solver wrote to its problem, so its scores mean nothing")
    return result


def _score(split: Split, best: Optimum | None) -> Score:
    if best and isinstance(split.problem, Regression):
        return Gap(split.problem, best)
    return Quality(split.problem, split.truth)


def _summary(solver: Any) -> dict[str, float]:
    """A solver's own account of the batch that it has just solved. It cannot replace a score."""
    own = solver.summary() if hasattr(solver, "summary") else {}
    return {name: float(value) for name, value in own.items()}
