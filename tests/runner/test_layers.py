"""Adaptive layers are the default, and strand nothing that was made with plain ones."""

from pathlib import Path

import numpy as np

from proxlab.report.grouping import name_runs
from proxlab.report.runs import find_runs

DEEP = [
    "data=simulated",
    "solver=lpgd_taut",
    "depth=8",
    "data.n=40",
    "solver.training.evaluations=4",
    "solver.training.signals=16",
]


def test_a_model_brings_its_kind_of_layers_and_its_own_curve(lab):
    lab(DEEP, "out=adaptive")
    lab(DEEP, "solver.layers=plain", "out=plain")
    for kind in "adaptive", "plain":
        lab(DEEP, f"model={kind}/model.ckpt", "train=false", f"out=again/{kind}")
        estimates = (np.load(f"{folder}/samples.npz")["estimate"] for folder in (kind, f"again/{kind}"))
        np.testing.assert_array_equal(*estimates)
    assert "layers=plain, not adaptive" in lab.refuses(
        DEEP, "model=plain/model.ckpt", "solver.layers=adaptive"
    )
    assert "solver.layers was" in lab.refuses(DEEP, "out=plain")

    runs, _ = find_runs(Path())
    name_runs(runs)
    assert len(runs) == 4 and all(f"layers={run.folder.name}" in run.label for run in runs)
