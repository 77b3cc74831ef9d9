"""How long a stack will still take: a bar on a terminal, and a line now and then in a log."""

import sys
from time import monotonic

from tqdm import tqdm

USUAL_STEPS = 30
"""Until the first batch is done, it is taken to need this many steps, or a quarter more than it has had."""
WORTH_LOGGING = 2
"""Seconds. A log gets no line about a shorter job."""
SHORTEST_SILENCE, LONGEST_SILENCE = 5, 60
"""Seconds between a log's lines, which grow rarer as the job goes on."""


class Progress:
    def __init__(self, total: int, done: int, depth: int, shown: bool) -> None:
        """Of `total` slices, an earlier run has `done` some. A batch takes at most `depth` steps."""
        self.total, self.done, self.resumed, self.depth, self.shown = total, done, done, depth, shown
        self.started = self.batch_started = self.first_step = self.next_line = monotonic()
        self.bar = tqdm(
            total=total,
            initial=done,
            bar_format="{desc} |{bar}|",
            leave=False,
            disable=None if shown else True,
        )
        if shown and done:
            self.bar.write(f"Resuming after {done} of {total} slices", sys.stderr)

    def close(self) -> None:
        self.bar.close()

    def stepped(self, step: int, slices: int) -> None:
        """A batch of these many slices has had its `step`-th step, counted from 1."""
        now = monotonic()
        if step == 1:  # it includes the set-up, and so says little about the pace
            self.first_step = now
        elif self.done == self.resumed:
            steps = min(self.depth, max(USUAL_STEPS, 1.25 * step))
            self._show(steps * (now - self.first_step) / (step - 1) / slices, now - self.first_step)
        else:
            self._show(self._seconds_a_slice(), now - self.batch_started)

    def finished(self, slices: int) -> None:
        self.done, self.batch_started = self.done + slices, monotonic()
        self._show(self._seconds_a_slice(), 0)

    def _seconds_a_slice(self) -> float:
        return (self.batch_started - self.started) / (self.done - self.resumed)

    def _show(self, seconds_a_slice: float, spent_on_batch: float) -> None:
        left = max(seconds_a_slice * (self.total - self.done) - spent_on_batch, 0)
        text = f"Solving: {self.done}/{self.total} slices, {tqdm.format_interval(left)} left"
        now = monotonic()
        if not self.shown or now < self.next_line:
            return
        if not self.bar.disable:
            self.bar.n, self.next_line = self.done, now + self.bar.mininterval
            self.bar.set_description_str(text)
        elif left >= WORTH_LOGGING:
            self.next_line = now + min(max((now - self.started) / 2, SHORTEST_SILENCE), LONGEST_SILENCE)
            print(text, file=sys.stderr, flush=True)
