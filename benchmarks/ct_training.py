"""How soon `ffpn` passes the published network from scratch, and the memory that training takes."""

import sys
import tempfile
import time
from pathlib import Path

from ct_reference import CHEST, reference
from programs import run
from timing import show

from proxlab import load
from proxlab.problems.imaging import psnr


def from_scratch(folder: Path) -> None:
    for name, keys in {"ellipses": [], "chest": [f"data.path={Path(CHEST).resolve()}"]}.items():
        start = time.perf_counter()
        budget = ["solver.training.epochs=1", "solver.training.steps=800", "solver.training.lr=4e-3"]
        run(folder / name, f"experiment=train_{name}", *keys, *budget)
        seconds, (test, published) = time.perf_counter() - start, reference(name)
        score = psnr(load(folder / name / "model.ckpt")(test.problem.x), test.truth).mean()
        met = bool(score > published.mean()) and seconds < 600
        ours, theirs = f"{score:.2f} dB in {seconds:.0f} s", f"published {published.mean():.2f} dB"
        show(f"{name}: from scratch, all told", ours, theirs, "above it in 600 s", met)


def memory(folder: Path) -> None:
    small = [
        "data=ellipses",
        "data.n_val=1",
        "data.n_test=1",
        "solver.training.steps=1",
        "solver.training.batch_size=1",
    ]
    cases = {"ffpn_paper": (10, 200), "unrolled": (10, 50)}
    for solver, depths in cases.items():
        low, high = (
            run(folder / f"{solver}{depth}", f"solver={solver}", f"depth={depth}", *small)["peak_memory"]
            / 1e6
            for depth in depths
        )
        text = f"{low:.0f} and {high:.0f} MB"
        if solver == "unrolled":
            print(f"unrolled: peak at depths {depths}: {text}")
        else:
            show(f"{solver}: peak at depths {depths}", text, "", "flat, within 10%", high < 1.1 * low)


PARTS = {"from_scratch": from_scratch, "memory": memory}
with tempfile.TemporaryDirectory() as scratch:
    for part in sys.argv[1:] or PARTS:
        PARTS[part](Path(scratch))
