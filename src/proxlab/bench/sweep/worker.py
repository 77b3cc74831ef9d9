"""What a launcher calls for each job: in this process, in a joblib worker or on a cluster's node."""

import os
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle
from pathlib import Path

from omegaconf import DictConfig

from proxlab.bench.lock import LockedError, take_lock
from proxlab.bench.spec import Launch, Outcome
from proxlab.bench.supervisor import Supervisor
from proxlab.bench.sweep.board import Board

_seats: list[ExitStack] = []  # held for as long as this worker lives


@dataclass(frozen=True)
class Work:
    launch: Launch
    board: Board
    pool_owner: int | None
    """The process whose pool of workers shares this machine, if there is one."""

    def __call__(self, config: DictConfig) -> Outcome:
        index = config.index
        job, share = self.board.job(index)
        if self.pool_owner not in (None, os.getpid()):
            _die_with(self.pool_owner)
            # DDP takes every GPU, and a list of devices is the user's own choice.
            single = job.config["trainer"].get("devices") == 1
            if gpus := visible_gpus():
                os.environ["CUDA_VISIBLE_DEVICES"] = take_gpu(self.board.path) if single else ",".join(gpus)
        self.board.post_progress(index, "starting", 0)
        outcome = Supervisor(job, self.launch, partial(self.board.post_progress, index)).run(share)
        self.board.post_outcome(index, outcome)
        return outcome


@cache
def take_gpu(board: Path) -> str:
    """The GPU of the first seat that no living worker holds. Seats go round the GPUs."""
    for seat, gpu in enumerate(cycle(visible_gpus())):
        with suppress(LockedError):
            _seats.append(take_lock(board / f"seat-{seat}"))
            return gpu
    return ""


@cache
def visible_gpus() -> list[str]:
    """As at the worker's start."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return list(filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")))
    with suppress(OSError, subprocess.CalledProcessError):
        listing = subprocess.check_output(
            ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], text=True
        )
        return listing.split()
    return []


@cache
def _die_with(parent: int) -> None:
    """joblib's workers would outlive a killed command, and go on holding its folders."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
