"""What a user waits for beyond importing torch: a trivial run, and a first call that compiles its kernels.

`python benchmarks/start_up.py OTHER/src` times another checkout beside this one.
"""

import compileall
import os
import shutil
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import show_ratio

PROXLAB = str(Path(sys.executable).with_name("proxlab"))
TRIVIAL = [PROXLAB, "solver=pgd", "depth=2"]
TORCH = ["-c", "import torch"]
FIRST_CALLS = {
    "first prox_tv": ["-c", "import torch, proxlab; proxlab.prox_tv(torch.randn(4, 50), 0.1)"],
    "first solve_tv": [
        "-c",
        "import torch, proxlab; proxlab.solve_tv(torch.randn(5, 8), torch.randn(4, 5), 0.1)",
    ],
    "first trivial run": [*TRIVIAL, "logger=none"],
}
RUNS = {
    "trivial run": TRIVIAL,
    "trivial run, logger=none": [*TRIVIAL, "logger=none"],
    "tiny network, logger=none": [PROXLAB, "solver=lpgd_taut", "depth=1", "logger=none"],
}
REPEATS = 3
"""Of each run. A first call takes too long to repeat."""


def seconds(arguments: list[str], source: Path, cache: Path) -> float:
    """Of one Python process, with proxlab taken from `source` and numba's cache in `cache`."""
    environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(cache)}
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], env=environment, cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
        return time.perf_counter() - start


def installed(source: Path, place: Path) -> Path:
    """A copy of `source` with its bytecode and without numba's cache, as pip leaves it."""
    shutil.copytree(source, place, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(place, quiet=1)
    return place


def report(case: str, torch: float, ours: float, other: float | None = None) -> None:
    case = f"{case}: {ours:.2f} s"
    if other is None:
        print(f"{case:<40} {ours - torch:.3g}", flush=True)  # the target is a ratio to the other checkout
    else:
        show_ratio(case, ours - torch, f"other, {other:.2f} s:", other - torch, 2)


def main(checkouts: list[Path], home: Path) -> None:
    sources = [installed(source, home / f"source-{number}") for number, source in enumerate(checkouts)]
    torch = min(seconds(TORCH, sources[0], home) for _ in range(REPEATS))
    print(f"import torch: {torch:.2f} s. Each case has its whole time, and then the seconds beyond that.")
    empty = (home / str(number) for number in count())
    for case, arguments in FIRST_CALLS.items():
        places = [(source, next(empty)) for source in sources]
        report(case, torch, *(seconds(arguments, *place) for place in places))
    # The first trivial run has filled the last caches.
    for case, arguments in RUNS.items():
        rounds = [[seconds(arguments, *place) for place in places] for _ in range(REPEATS)]
        report(case, torch, *map(min, zip(*rounds, strict=True)))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main([Path(__file__).resolve().parents[1] / "src", *map(Path, sys.argv[1:2])], Path(scratch))
