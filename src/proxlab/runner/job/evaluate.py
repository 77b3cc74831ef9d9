"""Trace every rung of a solver on a whole split, each sample once."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import Split
from proxlab.ops.device import steps_on_cpu
from proxlab.ops.precision import full_precision
from proxlab.ops.record import fingerprint
from proxlab.problems.tv import Regression
from proxlab.runner.job.live import LiveCurve
from proxlab.runner.job.scores import Gap, Optimum, Quality
from proxlab.runner.job.trace import Score, Trace, pool, retime, trace, trace_end, warm_up
from proxlab.solvers.base import Solver
from proxlab.solvers.imaging.stopping import Stopping

SAMPLES = 8
BRIEF_SECONDS, RETIMINGS = 0.1, 2
"""A trace as brief as this is mostly noise, so it is timed again."""
BRIEF_PIXELS = 2**16
"""For images, the limit is for each so many pixels, so that a network and its rivals are timed alike."""


class Evaluation:
    """`best` is the optimum of a regression, which is traced whole; any other problem has none.

    `end_only` scores the last step of the deepest rung alone, and takes no care over the clock.
    """

    def __init__(
        self,
        split: Split,
        best: Optimum | None,
        *,
        learned: bool = False,
        keep_estimate: bool = False,
        end_only: bool = False,
    ) -> None:
        self.split = split
        self.end_only = end_only
        self.best = best
        self.learned = learned
        self.kept = len(split) if keep_estimate else SAMPLES
        self.rows = [slice(0, len(split))] if best else split.batch_rows()
        self.curves: list[dict[str, np.ndarray]] = []
        """One for each rung. All the rest describes the last."""
        self.batches: list[Trace] = []
        self.summary: dict[str, float] = {}
        self.on_cpu: set[str] = set()
        """The solver's steps that left the split's device for the CPU."""

    def run(
        self, solver: Solver, on_progress: Callable[[float], None], live: LiveCurve | None = None
    ) -> None:
        if isinstance(solver, Stopping):
            # The clock waits for each step anyway, and must not count steps after the last image has stopped.
            solver.look_every = 1
        with full_precision(), steps_on_cpu() as self.on_cpu:
            self._trace_rungs(solver, on_progress, live)

    def _trace_rungs(
        self, solver: Solver, on_progress: Callable[[float], None], live: LiveCurve | None
    ) -> None:
        before = fingerprint(self.split.problem)
        rungs = solver.rungs()[-1:] if self.end_only else solver.rungs()
        total, done = len(self.rows) * sum(rung.depth for rung in rungs), 0

        def on_step(batch: Trace) -> None:
            nonlocal done
            done += 1
            on_progress(done / total)
            if live and len(self.batches) == len(self.rows) - 1:
                live.follow(self.batches, batch, solver.depth)

        if not self.end_only:
            warm_up(rungs[-1], self.split.problem[self.rows[0]])
        for rung in rungs:
            self._trace(rung, on_step)
            curve = pool(self.batches)
            depth = np.full_like(curve["step"], rung.depth) if self.learned else curve["step"]
            self.curves.append({"depth": depth, **curve})
            if self.diverged:
                break
            if live:
                live.end_rung(curve, rung.depth)
        if fingerprint(self.split.problem) != before:
            raise ValueError("the solver wrote to its problem, so its scores mean nothing")

    @property
    def diverged(self) -> str | None:
        return self.batches[-1].diverged

    @property
    def metrics(self) -> dict[str, float]:
        """A solver's summary cannot replace a score."""
        return dict(self.summary) | {
            name: float(self.curves[-1][name][-1]) for name in self.batches[0].scores
        }

    @property
    def estimate(self) -> Tensor:
        return torch.cat([batch.estimate for batch in self.batches])

    @property
    def scores(self) -> dict[str, Tensor]:
        names = sorted(self.batches[0].scores.keys() - {"step_size"})
        return {name: torch.cat([batch.scores[name].cpu() for batch in self.batches]) for name in names}

    def _trace(self, rung: Any, on_step: Callable[[Trace], None]) -> None:
        self.batches, self.summary = [], defaultdict(float)
        follow = trace_end if self.end_only else trace
        for rows in self.rows:
            # A new slice for each pass, so that nothing that a problem caches is computed off the clock.
            batch = follow(rung, self.split.problem[rows], self._score(rows), on_step)
            batch.estimate = batch.estimate[: max(self.kept - rows.start, 0)].to("cpu", copy=True)
            self.batches.append(batch)
            if batch.diverged:
                return
            for name, value in rung.summary().items():
                self.summary[name] += float(value) * batch.size / len(self.split)
            if rows == self.rows[0]:
                self.summary.update({name: float(value) for name, value in rung.diagnosis().items()})
        x = self.split.problem.x
        brief = BRIEF_SECONDS * (max(x.numel() / BRIEF_PIXELS, 1) if self.best and x.ndim > 2 else 1)
        if not self.end_only and len(self.rows) == 1 and batch.columns["seconds"][-1] < brief:
            for _ in range(RETIMINGS):
                retime(batch, rung, self.split.problem[:])

    def _score(self, rows: slice) -> Score:
        split = self.split[rows]
        if self.best and isinstance(split.problem, Regression):
            return Gap(split.problem, self.best, split.truth)
        return Quality(split.problem, split.truth)
