"""What a launcher calls for each job: in this process, in a joblib worker or on a cluster's node."""

import os
import subprocess
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle
from pathlib import Path

from omegaconf import DictConfig

from proxlab.processes import die_with
from proxlab.runner.lock import LockedError, take_lock
from proxlab.runner.spec import Launch, Outcome
from proxlab.runner.supervisor import Supervisor
from proxlab.runner.sweep.board import Board

_seats: list[ExitStack] = []  # this worker's GPU lock, kept open for as long as it lives


@dataclass(frozen=True)
class Work:
    launch: Launch
    board: Board
    pool_owner: int | None
    """With joblib, the id of the command's process, which started the workers."""

    def __call__(self, config: DictConfig) -> Outcome:
        index = config.index
        job, share_data = self.board.job(index)
        if self.pool_owner not in (None, os.getpid()):
            _die_with(self.pool_owner)
            # Only a job for one device gets a GPU of its own. DDP, or a list of devices, sees them all.
            single = job.config["trainer"].get("devices") == 1
            if gpus := visible_gpus():
                os.environ["CUDA_VISIBLE_DEVICES"] = take_gpu(self.board.path) if single else ",".join(gpus)
        self.board.post_progress(index, "starting", 0)
        outcome = Supervisor(job, self.launch, partial(self.board.post_progress, index)).run(share_data)
        self.board.post_outcome(index, outcome)
        return outcome


@cache
def take_gpu(board: Path) -> str:
    """Lock the first free seat. The seats cycle through the GPUs, so workers spread evenly over them."""
    for seat, gpu in enumerate(cycle(visible_gpus())):
        with suppress(LockedError):
            _seats.append(take_lock(board / f"seat-{seat}"))
            return gpu
    return ""


@cache
def visible_gpus() -> list[str]:
    """Cached, because a worker then narrows CUDA_VISIBLE_DEVICES to its own GPU."""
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
    die_with(parent, until=threading.Event())
