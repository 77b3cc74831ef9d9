"""Runs that no solver made."""

import json

import pandas as pd

from proxlab.report.colours import paint
from proxlab.report.grouping import name_runs
from proxlab.report.runs import Run


def result(solver="pgd", *, seed=0, depth=3, lam=0.1, status="done", data="abc", learned=False, **options):
    return {
        "format": 1,
        "status": status,
        "error": None if status == "done" else "the objective is not finite",
        "names": {"data": "arrays", "solver": solver, "experiment": None},
        "config": {
            "seed": seed,
            "lam": lam,
            "depth": depth,
            "out": f"{solver}/{seed}",
            "model": options.pop("model", None),
            "data": {"lam": lam, "path": "a.npz"},
            "solver": {"depth": depth, "start": "pinv", **options},
        },
        "data": {"fingerprint": data, "n_test": 100},
        "metrics": {"gap": 0.5} if status == "done" else {},
        "seconds": {"train": 10.0 * learned, "solve": 0.1},
        "learned": learned,
        "parameters": 0,
        "peak_memory": 10**8,
        "gap_floor": 1e-13,
        "certified": True,
    }


def curve(gaps, pace=1.0):
    steps = pd.Series(range(1, len(gaps) + 1), dtype=float)
    rows = {"depth": steps, "step": steps, "seconds": pace * steps, "gap": gaps}
    return pd.DataFrame(rows).assign(objective=lambda rows: 1 + rows.gap)


def runs_of(*pairs):
    runs = [Run(None, outcome, rows) for outcome, rows in pairs]
    name_runs(runs)
    paint(runs)
    return runs


def save(folder, outcome, rows):
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(outcome))
    rows.to_csv(folder / "curve.csv", index=False)


CURVE = curve([3.0, 2.0, 1.0])
