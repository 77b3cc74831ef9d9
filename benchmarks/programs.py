"""Running a program as a user does."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def run(out: Path, *keys: str) -> dict:
    """The result.json of one `proxlab` job."""
    program = Path(sys.executable).with_name("proxlab")
    subprocess.run([program, *keys, "logger=none", f"out={out}"], check=True, capture_output=True)
    return json.loads((out / "result.json").read_text())


def measure(program: str, *arguments: str, cwd: Path | str) -> tuple[float, float]:
    """Its seconds, start-up included, and the peak GB of all its processes; shared pages count once."""
    command = [Path(sys.executable).with_name(program), *arguments]
    start, peak = time.perf_counter(), 0
    job = psutil.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            if job.wait(0.5):
                sys.exit(f"failed: {program} {' '.join(arguments)}")
            return time.perf_counter() - start, peak / 1e9
        with suppress(psutil.NoSuchProcess):
            peak = max(
                peak, sum(part.memory_full_info().pss for part in [job, *job.children(recursive=True)])
            )
