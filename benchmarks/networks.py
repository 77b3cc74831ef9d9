"""The networks on k8.npz beside the authors' code, and on haxby2001 beside apgd: mean test gaps.

The authors' figures are those of hcherkaoui/carpet on the same file. Needs PROXLAB_TEST_DATA.
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from timing import show, show_ratio

from proxlab.cli.run import main as proxlab

DATA = Path(
    os.environ.get("PROXLAB_TEST_DATA") or sys.exit("set PROXLAB_TEST_DATA to the folder of real data")
)
K8 = ("data=arrays", f"data.path={DATA / 'reference/k8.npz'}", "data.n_train=1000")
HAXBY = ("data=bold", f"data.path={DATA / 'data/fmri/haxby2001'}", "data.lam_scale=dataset", "depth=11")
PLAIN = "solver.layers=plain"
AUTHORS_TAUT = {0.1: {3: 2.1e-2, 5: 1.5e-2}, 0.8: {3: 9.5e-4, 5: 4.0e-4}}
AUTHORS_LISTA = {0.1: 4.0e-2, 0.8: 8.9e-3}
AUTHORS_SECONDS = {0.1: 369, 0.8: 159}


def run(*overrides: str, table: str = "curve") -> tuple[pd.Series, float]:
    """The gap by depth, or by lam for the probe's table, and the seconds of training."""
    with TemporaryDirectory() as folder:
        proxlab([*overrides, "logger=none", f"out={folder}"])
        seconds = json.loads(next(Path(folder).glob("**/result.json")).read_text())["seconds"]["train"]
        rows = pd.read_csv(next(Path(folder).glob(f"**/{table}.csv")))
    rows = (
        rows.query("step == depth").set_index("depth")
        if table == "curve"
        else rows.round({"lam": 2}).set_index("lam")
    )
    return rows.gap, seconds


def against_the_authors(lam: float) -> None:
    gaps, seconds = run(*K8, f"lam={lam}", "solver=lpgd_taut", "depth=5")
    for depth, theirs in AUTHORS_TAUT[lam].items():
        show_ratio(f"lpgd_taut, lam {lam}, depth {depth}", gaps[depth], "authors", theirs, 10)
    show(
        "  seconds to train",
        f"{seconds:.1f}",
        f"authors {AUTHORS_SECONDS[lam]}, another CPU",
        "target 5",
        seconds <= 5,
    )
    gaps, _ = run(*K8, f"lam={lam}", "solver=lista", "depth=5")
    show_ratio(f"lista, lam {lam}, depth 5", gaps[5], "authors", AUTHORS_LISTA[lam], 2)
    gaps, _ = run(*K8, f"lam={lam}", "solver=lpgd_lpgd", "depth=5")
    show_ratio(f"lpgd_lpgd, lam {lam}, depth 5", gaps[5], "authors' LPGD-Taut", AUTHORS_TAUT[lam][5], 3)


def any_lam() -> None:
    ranged, dedicated, apgd = (
        run("experiment=any_lam", *K8, "lam=0.1", *solver.split(), table="across_lam")[0]
        for solver in (f"solver=lpgd_any_lam {PLAIN}", f"solver=lpgd_one_lam {PLAIN}", "solver=apgd")
    )
    show_ratio("any lam at 0.1, 10 plain layers", ranged[0.1], "dedicated", dedicated[0.1], 1 / 3)
    show_ratio("any lam at 0.1, 10 plain layers", ranged[0.1], "apgd", apgd[0.1], 10)
    worst = (ranged / apgd).idxmax()
    show_ratio(f"any lam at its worst, {worst}, plain", ranged[worst], "apgd", apgd[worst], 1)


def haxby(start: str) -> None:
    ours, theirs = (
        run(*HAXBY, f"solver={name}", f"solver.start={start}")[0] for name in ("lpgd_taut_plain", "apgd")
    )
    for depth, gap in ours.items():
        target = 100 if depth <= 5 and start == "pinv" else 1
        show_ratio(f"haxby2001 from {start}, plain, depth {depth}", gap, "apgd", theirs[depth], target)


if __name__ == "__main__":
    against_the_authors(0.1)
    against_the_authors(0.8)
    any_lam()
    haxby("pinv")
    haxby("zero")
