"""Follow a Slurm job array to its end.

submitit alone would give up at the first lost job, or wait for ever on a cluster without accounting.
"""

import logging
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from proxlab.bench.spec import Launch
from proxlab.errors import InputError, require


def folder(launch: Launch) -> Path:
    """For the scripts, logs and board of one array. The nodes must see it, so it lies in `out`."""
    require(shutil.which("sbatch"), "hydra/launcher=slurm needs Slurm, and sbatch is not on the PATH")
    require(
        "%" not in str(launch.out), f"Slurm reads the % in {launch.out} as a pattern: choose another out="
    )
    path = launch.out / ".slurm" / launch.token
    path.mkdir(parents=True)
    return path


def follow(submit: Callable[[], object], name: str, path: Path) -> None:
    """Call `submit`, and return when the array `name` has left the queue. Ctrl-C cancels the array."""
    errors: list[Exception] = []

    def submit_and_wait() -> None:
        try:
            submit()
        except Exception as error:
            errors.append(error)

    # It would warn at each poll of a cluster without accounting.
    logging.getLogger("submitit").addFilter(lambda record: record.levelno > logging.WARNING)
    thread = threading.Thread(target=submit_and_wait, daemon=True)
    try:
        thread.start()
        while not any(path.glob("*/*_submission.sh")):
            if errors:
                raise InputError(f"Slurm refused the jobs: {' '.join(str(errors[0]).split())}")
            time.sleep(0.1)
        _wait_for(name)
    except KeyboardInterrupt:
        subprocess.run(["scancel", f"--name={name}"], check=False)
        _wait_for(name)
        raise


def _wait_for(name: str) -> None:
    """Ask less and less often. A controller that does not answer is no sign that the jobs have ended."""
    start = time.monotonic()
    while True:
        queue = subprocess.run(["squeue", "--noheader", "--all", f"--name={name}"], capture_output=True)
        if queue.returncode == 0 and not queue.stdout.strip():
            return
        time.sleep(min(1 + (time.monotonic() - start) / 60, 30))
