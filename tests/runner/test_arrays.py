"""What is asked of Slurm, with shell scripts in the place of its commands. test_slurm.py uses a real one."""

import os
import re
from pathlib import Path

import pytest

COMMANDS = {
    "sbatch": """
        count=$(ls sent | wc -l)
        [ "$count" = "$REFUSED_ARRAY" ] && echo "QOSMaxSubmitJobPerUserLimit" >&2 && exit 1
        cp "$1" "sent/$count"
        echo "Submitted batch job 1$count"
    """,
    "scontrol": 'echo "$SLURM_LIMITS"',
    "scancel": "touch cancelled",
    "squeue": "true",
    "srun": "true",
}


@pytest.fixture(autouse=True)
def commands(lab, monkeypatch):
    Path("bin").mkdir()
    Path("sent").mkdir()
    for name, script in COMMANDS.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{lab.home / 'bin'}:{os.environ['PATH']}")


def arrays():
    """Each submission's --array, or None for a single job."""
    scripts = (path.read_text() for path in sorted(Path("sent").iterdir()))
    return [(found := re.search(r"--array=(\S+)", script)) and found[1] for script in scripts]


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ("", ["0-4%5"]),
        ("MaxArraySize            = 3", ["0-2%3", "0-1%2"]),
        ("MaxArraySize = 1001\nSchedulerParameters = max_array_tasks=2", ["0-1%2", "0-1%2", None]),
        ("MaxArraySize = 0", [None] * 5),
    ],
)
def test_no_array_is_larger_than_the_cluster_allows(lab, monkeypatch, limits, expected):
    monkeypatch.setenv("SLURM_LIMITS", limits)
    ended = lab("-m", "seed=range(5)", "hydra/launcher=slurm", code=1)
    assert arrays() == expected and ended.out.count("never started") == 5


@pytest.mark.parametrize("launcher", ["submitit_slurm", "slurm hydra.launcher.submitit_folder=logs/a/%j"])
def test_the_command_ends_with_the_queue_wherever_the_logs_go(lab, monkeypatch, launcher):
    monkeypatch.setenv("SLURM_LIMITS", "MaxArraySize = 3")
    lab(f"-m seed=range(5) hydra/launcher={launcher} hydra.launcher.array_parallelism=4".split(), code=1)
    assert arrays() == ["0-2%2", "0-1%1"]


def test_a_refused_array_cancels_those_before_it(lab, monkeypatch):
    monkeypatch.setenv("SLURM_LIMITS", "MaxArraySize = 2")
    monkeypatch.setenv("REFUSED_ARRAY", "1")
    assert "QOSMaxSubmitJob" in lab.refuses("-m", "seed=range(4)", "hydra/launcher=slurm")
    assert Path("cancelled").exists()
