"""Run jobs on the configured launcher, and end with an outcome for every one."""

import os
from collections import Counter
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf, open_dict

from proxlab.errors import require
from proxlab.runner import server
from proxlab.runner.hydra_private import launcher_context
from proxlab.runner.spec import Job, Launch, Outcome
from proxlab.runner.supervisor import STOPPED, Supervisor
from proxlab.runner.sweep import slurm
from proxlab.runner.sweep.board import Board
from proxlab.runner.sweep.progress import show_progress
from proxlab.runner.sweep.worker import Work

POOL_RESTARTS = 3


class Sweep:
    """`hydra` is the composed `hydra` node, resolved. A single run is a sweep of one.

    A study runs in batches, each a sweep: `before` and `after` count its trials around this one.
    """

    def __init__(
        self, jobs: list[Job], launch: Launch, hydra: DictConfig, before: int = 0, after: int = 0
    ) -> None:
        self.jobs = jobs
        self.launch = launch
        self.hydra = deepcopy(hydra)
        self.before, self.after = before, after
        self.kind = hydra.launcher._target_.rpartition(".")[2]
        self.outcomes: dict[int, Outcome] = {}
        self.stopped = False

    def run(self) -> list[Outcome]:
        with ExitStack() as stack:
            stack.enter_context(env_override(server.environment()))
            board = Board(self._scratch(stack))
            pending = self._post(board)
            try:
                with show_progress(self.jobs, board, self.launch.sweep, self.before, self.after):
                    self._launch(board, pending)
            except KeyboardInterrupt:
                self.stopped = True
            return [self._account_for(board, index) for index in range(len(self.jobs))]

    def _scratch(self, stack: ExitStack) -> Path:
        if self.kind == "SlurmLauncher":
            return slurm.folder(self.launch, self.before)
        return Path(stack.enter_context(TemporaryDirectory(prefix="proxlab-", ignore_cleanup_errors=True)))

    def _post(self, board: Board) -> list[int]:
        """Post the jobs and return their order: those on the same data in a row, to load the data once."""
        first: dict[str, int] = {}
        order = sorted(range(len(self.jobs)), key=lambda i: first.setdefault(self.jobs[i].data_key, i))
        left = Counter(job.data_key for job in self.jobs)
        for index in order:
            job = self.jobs[index]
            left[job.data_key] -= 1
            needed_again = left[job.data_key] > 0 or self.after > 0
            # On Slurm each job has a worker of its own, so there is nobody to keep the data for.
            board.post_job(index, job, share_data=needed_again and self.kind != "SlurmLauncher")
        return order

    def _launch(self, board: Board, pending: list[int]) -> None:
        work = Work(self.launch, board, None)
        if self.kind == "SlurmLauncher":
            slurm.run(self._launcher(work), [[f"index={i}"] for i in pending], f"proxlab-{self.launch.token}")
            return
        if self.kind == "JoblibLauncher":
            workers = _pool_size(self.hydra.launcher.n_jobs, len(pending))
            self.hydra.launcher.update(n_jobs=workers, batch_size="1")
            work = Work(replace(self.launch, workers=workers), board, os.getpid())
        # One killed joblib worker takes the pool with it. The jobs that were running resume in a new one.
        for _ in range(1 + POOL_RESTARTS):
            with suppress(BrokenExecutor):
                returns = self._launcher(work).launch([[f"index={i}"] for i in pending], 0)
                self.outcomes.update(zip(pending, (job.return_value for job in returns), strict=True))
            if not (pending := [index for index in pending if not self._outcome(board, index)]):
                return

    def _launcher(self, work: Work) -> Any:
        """Hydra's launcher, told to make no folders or logs of its own. It passes `work` a job's index."""
        config = OmegaConf.create({"index": 0, "hydra": self.hydra})
        config.hydra.sweep.dir = str(work.board.path).replace("${", r"\${")
        config.hydra.sweep.subdir = "."
        config.hydra.output_subdir = None
        config.hydra.job.chdir = False
        config.hydra.hydra_logging = config.hydra.job_logging = {"root": None}
        return Plugins.instance().instantiate_launcher(launcher_context(_Numbered(), config), work, config)

    def _outcome(self, board: Board, index: int) -> Outcome | None:
        state = board.state(index)
        return state if isinstance(state, Outcome) else self.outcomes.get(index)

    def _account_for(self, board: Board, index: int) -> Outcome:
        """The job's outcome. One that began but never reported gets its result.json from here."""
        if outcome := self._outcome(board, index):
            return outcome
        if board.state(index) is None:
            return Outcome("interrupted" if self.stopped else "failed", "never started")
        ending = STOPPED if self.stopped else {"status": "failed", "error": "its worker was killed or lost"}
        return Supervisor(self.jobs[index], self.launch, partial(board.post_progress, index)).abandon(ending)


class _Numbered:
    """Stands in for Hydra's config loader. The configs are on the board, so a job needs only its index."""

    def load_sweep_config(self, master: DictConfig, overrides: list[str]) -> DictConfig:
        config = deepcopy(master)
        with open_dict(config):
            config.index = int(overrides[0].removeprefix("index="))
        return config


def _pool_size(n_jobs: int, jobs: int) -> int:
    from joblib import effective_n_jobs  # it imports numpy, which --help must not wait for

    require(n_jobs != 0, "hydra.launcher.n_jobs must not be 0")
    return min(effective_n_jobs(n_jobs), jobs)
