"""Adaptive layers are the default, and strand nothing that was made with plain ones."""

from pathlib import Path

import numpy as np

from proxlab.cli.folders import assign_folders
from proxlab.files import write_json
from proxlab.report.grouping import name_runs
from proxlab.report.runs import find_runs
from proxlab.runner.folder import RECORD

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


def test_a_growing_sweep_finds_a_run_that_began_without_the_key(tmp_path):
    job = {"solver._target_": "proxlab.solvers.tv.pgd.LPGDTaut", "seed": 0}
    record = {"identity": {"config": job, "content": {}}, "wandb_id": "a", "private": False}
    write_json(tmp_path / "old" / RECORD, record)
    jobs = [job | {"solver.layers": "adaptive", "seed": seed} for seed in (1, 0)]
    for typed, name in ([], "old"), (["solver.layers=adaptive"], "seed=0,solver.layers=adaptive"):
        assert assign_folders(tmp_path, jobs, [["seed=1", *typed], ["seed=0", *typed]])[1].name == name
