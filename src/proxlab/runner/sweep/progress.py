"""What the terminal shows: a bar while jobs run, and a table when they have."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from proxlab.result_file import SPLITS
from proxlab.runner.spec import Job, Outcome
from proxlab.runner.sweep.board import Board

BAR = "{percentage:3.0f}%|{bar:24}| {elapsed} {desc}"
HEADLINES = ("objective", "gap", "error", "mcc", "psnr", "ssim")


@contextmanager
def show_progress(jobs: list[Job], board: Board, sweep: bool, before: int, after: int) -> Iterator[None]:
    """A sweep's bar counts jobs, each of which gets a line as it ends. A single run's shows its stage.

    The count includes the jobs `before` and `after` these.
    """
    total = before + len(jobs) + after
    over = threading.Event()
    waiting = list(range(len(jobs)))

    def refresh(bar: tqdm) -> None:
        running = []
        for index in list(waiting):
            state = board.state(index)
            if isinstance(state, tuple):
                running.append((jobs[index].label, *state))
            elif state and state.status != "interrupted":  # Slurm may requeue an interrupted job
                waiting.remove(index)
                if sweep:
                    count = f"[{total - after - len(waiting)}/{total}]"
                    bar.write(f"{count} {jobs[index].label}: {status(state)}", file=sys.stderr)
        done = total - after - len(waiting)
        bar.n = done + (0 if sweep else sum(min(fraction, 1) for *_, fraction in running))
        stages = [
            f"{label}: {stage}" + f" {fraction:.0%}" * (fraction > 0) if sweep else stage
            for label, stage, fraction in running
        ]
        bar.set_description_str(f"{done}/{total} jobs  " * sweep + "; ".join(stages[:2]))

    def watch() -> None:
        with tqdm(total=total, bar_format=BAR, disable=None, leave=False, dynamic_ncols=True) as bar:
            pause = 0.2
            while not over.wait(pause):
                start = time.monotonic()
                refresh(bar)
                pause = max(0.2, 50 * (time.monotonic() - start))  # 2% of the time, on slow disks too
            refresh(bar)

    tqdm.set_lock(threading.RLock())  # its default, a semaphore, would be left behind by a kill
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def table(jobs: list[Job], outcomes: list[Outcome]) -> str:
    rows = [("job", "status", "result or cause")]
    rows += [
        (job.label, status(outcome), detail(outcome)) for job, outcome in zip(jobs, outcomes, strict=True)
    ]
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{label:{first}}  {state:{second}}  {text}" for label, state, text in rows)


def tally(outcomes: list[Outcome]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(map(status, outcomes)).items())


def status(outcome: Outcome) -> str:
    return f"{outcome.status} (skipped)" if outcome.skipped else outcome.status


def detail(outcome: Outcome) -> str:
    scores = [f"{name} {value:.4g}" for name in HEADLINES if (value := outcome.metrics.get(name)) is not None]
    return outcome.error or f"{', '.join(scores)} on the {SPLITS[outcome.split]} split".strip()
