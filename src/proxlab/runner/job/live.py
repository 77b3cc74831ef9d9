"""The points of a curve, passed on as soon as they are final, for whoever watches the job."""

from collections.abc import Callable, Iterable

import numpy as np

from proxlab.runner.job.trace import Trace, pool
from proxlab.runner.tracking.payload import thinned

INTERVAL = 1.0
"""Seconds of the solver's own time. A trace that has taken this long is never timed again."""


class LiveCurve:
    """A grown network gives one point a rung, and any other solver its steps, as in wandb's final curve."""

    def __init__(self, send: Callable[[list[dict[str, float]]], None], rungs: int) -> None:
        self.send = send
        self.by_rung = rungs > 1
        self.due = INTERVAL
        self.sent = 0

    def follow(self, finished: list[Trace], last: Trace, depth: int) -> None:
        """Call it at each step of the last batch, since a point is the mean over all batches."""
        if not self.by_rung and (seconds := last.columns["seconds"][-1]) >= self.due:
            self.due = seconds + INTERVAL
            self._send(pool([*finished, last]), (index for index in thinned(depth) if index < last.steps))

    def end_rung(self, curve: dict[str, np.ndarray], depth: int) -> None:
        steps = len(curve["step"])
        if not self.by_rung:
            self._send(curve, thinned(steps))
        elif steps == depth:
            self._send(curve, [depth - 1])

    def _send(self, curve: dict[str, np.ndarray], indices: Iterable[int]) -> None:
        if new := [index for index in indices if index >= self.sent]:
            self.send([{name: float(column[index]) for name, column in curve.items()} for index in new])
            self.sent = new[-1] + 1
