"""What `proxlab` does with a command line: plan its jobs, run them, and say how they ended."""

import signal
import sys
import textwrap
from collections.abc import Sequence

from proxlab import presets
from proxlab.cli.app import FAILED, INTERRUPTED, REFUSED, exit_on_error
from proxlab.cli.caches import writable_caches
from proxlab.cli.command import Command, Parser
from proxlab.cli.flags import answer_flags
from proxlab.cli.grid import read_grid
from proxlab.cli.plan import plan
from proxlab.cli.study import Study
from proxlab.errors import InputError
from proxlab.runner.spec import FINISHED, Job, Launch, Outcome
from proxlab.runner.sweep.launch import Sweep
from proxlab.runner.sweep.progress import detail, status, table, tally

PATHS = ("out", "model", "data.path", "data.mask")
USAGE = """\
Train a solver and trace it on a test split, or sweep over many.

examples:
  proxlab data=simulated solver=lpgd_taut lam=0.1 depth=10
  proxlab -m solver=apgd,lista,lpgd_taut lam=0.1,0.8 depth=5,40 out=outputs/first
  proxlab -m experiment=simulation hydra/launcher=joblib
  proxlab -m experiment=simulation hydra/launcher=slurm trainer=gpu
  proxlab -m hydra/sweeper=optuna solver=admm 'solver.penalty=interval(0.01,10)'
  proxlab data=arrays data.path=signals.npz data.n_train=1000 model=model.ckpt train=false

The same command with the same out= skips finished jobs and resumes the rest.

keys (--cfg job shows those of the data and the solver):
  lam=0.1              the TV weight, as a fraction of its largest useful value
  depth=N              layers of a network, or an algorithm's iteration limit
  seed=0               seeds training and, unless data.seed is set, the data
  model=FILE           weights to start from; train=false only evaluates them
  split=test           val traces the validation split, and never scores the test split
  save_estimate=false  write the test split's estimates to estimate.npy
  out=DIR              the folder; by default a new one under outputs/
  overwrite=false      start again, replacing the run files in out

groups:
"""


def run_command(argv: Sequence[str] | None) -> None:
    with exit_on_error(), writable_caches():
        command = Command("config", Parser(USAGE + _groups(), sweeps=True).parse_intermixed_args(argv), PATHS)
        if answer_flags(command):
            return
        grid = read_grid(command)
        jobs, launch, hydra = plan(command, grid, last_command=argv is None)
        _require_a_valid_job(jobs)
        handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            optuna = grid.sweeper == "optuna"
            sweep = Study(command, grid, jobs, launch, hydra) if optuna else Sweep(jobs, launch, hydra)
            outcomes = sweep.run()
        finally:
            signal.signal(signal.SIGTERM, handler)
    for warning in dict.fromkeys(warning for outcome in outcomes for warning in outcome.warnings):
        print(f"proxlab: warning: {warning}", file=sys.stderr)
    if isinstance(sweep, Study):
        code = _close_study(sweep, outcomes, launch)
    else:
        code = _close_sweep(jobs, outcomes, launch) if launch.sweep else _close_run(outcomes[0], launch)
    if code:
        sys.exit(INTERRUPTED if sweep.stopped else code)


def _require_a_valid_job(jobs: list[Job]) -> None:
    """A bad value fails its own job alone; one that all jobs share stops the command."""
    errors = []
    for job in jobs:
        try:
            return job.check()
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _close_run(outcome: Outcome, launch: Launch) -> int:
    if outcome.status == "done":
        print(f"{status(outcome)}: {detail(outcome)}\n{launch.out}")
        return 0
    if outcome.refused:
        print(f"proxlab: error: {outcome.error}", file=sys.stderr)
        return REFUSED
    where = f" (out={launch.out})" if launch.out.exists() else ""
    print(f"proxlab: {status(outcome)}: {outcome.error}{where}", file=sys.stderr)
    return FAILED


def _close_sweep(jobs: list[Job], outcomes: list[Outcome], launch: Launch) -> int:
    print(f"{table(jobs, outcomes)}\n\n{tally(outcomes)}\n{launch.out}", flush=True)
    left = [outcome for outcome in outcomes if outcome.status not in FINISHED]
    if left:
        causes = {outcome.error for outcome in left}
        advice = (
            causes.pop() if len(causes) == 1 and left[0].refused else f"run it again with out={launch.out}"
        )
        print(f"proxlab: {len(left)} of {len(jobs)} jobs did not finish: {advice}", file=sys.stderr)
    return FAILED if left else 0


def _close_study(study: Study, outcomes: list[Outcome], launch: Launch) -> int:
    """A search may try values that fail, so it has succeeded if any trial has a score."""
    verdict = study.verdict()
    if study.stopped or not verdict:
        if not _close_sweep(study.jobs, outcomes, launch):
            cause = (
                f"stopped: run it again with out={launch.out}" if study.stopped else "no trial has a score"
            )
            print(f"proxlab: {cause}", file=sys.stderr)
        return FAILED
    print(f"{table(study.jobs, outcomes)}\n\n{tally(outcomes)}\n{launch.out}\n\n{verdict}")
    return 0


def _groups() -> str:
    lines = []
    for group in ("data", "solver", "experiment", "trainer", "logger"):
        options = ", ".join(presets.names(group))
        lines.append(
            textwrap.fill(options, 100, initial_indent=f"  {group + '=':21}", subsequent_indent=" " * 23)
        )
    return "\n".join(
        [*lines, f"  {'hydra/launcher=':21}basic, joblib, slurm", f"  {'hydra/sweeper=':21}basic, optuna"]
    )
