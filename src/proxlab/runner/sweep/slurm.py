"""Submit a sweep as Slurm job arrays, and follow them to their end.

Hydra's launcher would submit one array whatever its size, give up at the first lost job, and wait for ever
on a cluster without accounting. So it only runs each job on its node, and the rest is done here.
"""

import io
import re
import shutil
import subprocess
import time
from contextlib import redirect_stderr, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra.core.singleton import Singleton

from proxlab.errors import InputError, require
from proxlab.runner.spec import Launch

DEFAULT_ARRAY_SIZE = 1000
"""Within Slurm's default MaxArraySize, for a cluster that does not tell its own."""


def folder(launch: Launch, first_job: int) -> Path:
    """For the scripts, logs and board of one batch of jobs. The nodes must see it, so it lies in `out`."""
    require(shutil.which("sbatch"), "hydra/launcher=slurm needs Slurm, and sbatch is not on the PATH")
    require(
        "%" not in str(launch.out), f"Slurm reads the % in {launch.out} as a pattern: choose another out="
    )
    path = launch.out / ".slurm" / (f"{launch.token}-{first_job}" if first_job else launch.token)
    path.mkdir(parents=True)
    return path


def run(launcher: Any, jobs: list[list[str]], name: str) -> None:
    """Return when all `jobs`, given as overrides, have left the queue. Ctrl-C or a refusal cancels them."""
    try:
        _submit(launcher, jobs, name)
        _wait_for(name)
    except (KeyboardInterrupt, InputError):
        with suppress(FileNotFoundError):
            subprocess.run(["scancel", f"--name={name}"], check=False)
            _wait_for(name)
        raise


def _submit(launcher: Any, jobs: list[list[str]], name: str) -> None:
    size, at_once = _array_size(), launcher.params["array_parallelism"]
    try:
        executor = _executor(launcher.params | {"name": name})
        for start in range(0, len(jobs), size):
            array = jobs[start : start + size]
            # Slurm counts running jobs for each array, and the user's limit is for the sweep.
            executor.update_parameters(slurm_array_parallelism=max(at_once * len(array) // len(jobs), 1))
            with redirect_stderr(io.StringIO()), executor.batch():  # or sbatch's error is printed twice
                for number, overrides in enumerate(array, start):
                    # The arguments that the launcher's own `launch` gives to each job.
                    executor.submit(
                        launcher, overrides, "hydra.sweep.dir", number, str(number), Singleton.get_state()
                    )
    except Exception as error:  # submitit has several types, for its own checks and for sbatch's
        raise InputError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from error


def _executor(options: dict[str, Any]) -> Any:
    """As Hydra's launcher builds it: submitit wants `slurm_` before every option that only Slurm has."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    executor = submitit.AutoExecutor(
        options.pop("submitit_folder"), "slurm", slurm_max_num_timeout=options.pop("max_num_timeout")
    )
    general = {field.name for field in fields(BaseQueueConf)}
    executor.update_parameters(
        **{key if key in general else f"slurm_{key}": value for key, value in options.items()}
    )
    return executor


def _array_size() -> int:
    """The most jobs that this cluster takes in one array. With arrays turned off, that is one."""
    config = ""
    with suppress(OSError):
        config = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True).stdout
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks) *= *(\d+)", config)
    return max(min(map(int, limits), default=DEFAULT_ARRAY_SIZE), 1)


def _wait_for(name: str) -> None:
    """Poll the queue, less and less often. If `squeue` fails, the jobs may still be running."""
    start = time.monotonic()
    while True:
        queue = subprocess.run(["squeue", "--noheader", "--all", f"--name={name}"], capture_output=True)
        if queue.returncode == 0 and not queue.stdout.strip():
            return
        time.sleep(min(1 + (time.monotonic() - start) / 60, 30))
