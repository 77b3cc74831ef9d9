"""What a sweep costs beyond its jobs, and what a second core brings. Each figure includes start-up."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import show

PROXLAB = Path(sys.executable).with_name("proxlab")
TRAINING = ["solver=lpgd_taut", "depth=3", "seed=range(24)", "logger=none"]
TRIVIAL_JOBS = 40


def seconds(*arguments: str, cores: int = 2) -> float:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start = time.perf_counter()
    subprocess.run(
        [PROXLAB, *arguments],
        check=True,
        capture_output=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    return time.perf_counter() - start


def gaps(sweep: Path) -> dict[str, list[str]]:
    tables = {path.parent.name: path.read_text().splitlines() for path in sweep.glob("*/curve.csv")}
    return {name: [row["gap"] for row in csv.DictReader(lines)] for name, lines in tables.items()}


def overhead(home: Path, logger: str) -> tuple[float, float]:
    """The seconds of two trivial jobs (a lone job starts sooner), and what each further job adds."""
    trivial = ["-m", "solver=pgd", "depth=1", f"logger={logger}"]
    two = seconds(*trivial, "seed=0,1", f"out={home}/two-{logger}")
    many = seconds(*trivial, f"seed=range({TRIVIAL_JOBS + 2})", f"out={home}/many-{logger}")
    return two, (many - two) / TRIVIAL_JOBS


def main(home: Path) -> None:
    seconds("solver=lpgd_taut", "depth=1", f"out={home}/compile")
    helping = min(seconds("--help") for _ in range(3))
    show("proxlab --help", f"{helping:.2f} s", "", "under 1 s", helping < 1)

    (start, each), (logged_start, logged) = overhead(home, "none"), overhead(home, "wandb")
    show("a trivial job adds", f"{each:.3f} s", f"after a start of {start:.1f} s", "under 0.3 s", each < 0.3)
    show(
        "with wandb", f"{logged:.3f} s", f"after a start of {logged_start:.1f} s", "under 0.3 s", logged < 0.3
    )

    one = seconds("-m", *TRAINING, f"out={home}/serial", cores=1)
    two = seconds("-m", *TRAINING, "hydra/launcher=joblib", f"out={home}/parallel")
    show(
        "24 training jobs, two cores",
        f"{two:.1f} s",
        f"one core {one:.1f} s",
        f"{one / two:.2f}x, target 1.7x",
        one / two >= 1.7,
    )
    serial, parallel = gaps(home / "serial"), gaps(home / "parallel")
    same = sum(curve == parallel.get(name) for name, curve in serial.items())
    show("curves equal to the last digit", f"{same}", "", "24", same == 24)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
