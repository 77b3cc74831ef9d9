from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from proxlab.cli import report, run

QUICK = ["data.n=60", "solver.training.evaluations=4", "solver.training.signals=32"]


def experiment(name, out, *overrides):
    run.main(["-m", f"experiment={name}", "logger=none", f"out={out}", *overrides])


def figures(out):
    report.main([f"runs={out}"])
    return {path.stem for path in (out / "report").glob("*.png")}


def table(out, name):
    return pd.concat(map(pd.read_csv, out.glob(f"**/tables/{name}.csv")))


def test_norm_ratio_follows_the_norm_of_l(tmp_path):
    experiment("norm_ratio", tmp_path, "probes.norm_ratio.sizes=[20,100]")
    assert figures(tmp_path) == {"norm_ratio_growth"}
    values = pd.read_csv(tmp_path / "report/norm_ratio_values.csv")
    assert (values["mean"] > values.bound).all()
    np.testing.assert_allclose(values["mean"], 2 * values.conjecture, rtol=0.25)


def test_a_deeper_inner_network_is_more_exact(tmp_path):
    experiment("inexact_prox", tmp_path, "solver=pgd_ista", "lam=0.1", "depth=2", "data.n=60")
    assert {"inexact_prox_inner_error", "inexact_prox_inner_depth"} < figures(tmp_path)
    shallow, deep = (table(folder, "inner_error").error for folder in sorted(tmp_path.glob("*inner_depth*")))
    assert (deep > 0).all() and deep[0] < shallow[0]
    needed = table(tmp_path, "inner_depth").groupby("accuracy").inner_depth.mean()
    assert len(needed) == 7 and needed.is_monotonic_decreasing


def test_shift_meets_the_curve_at_the_training_setting(tmp_path):
    experiment("shift", tmp_path, "solver=lpgd_taut", "lam=0.1", "depth=2", *QUICK)
    assert {"shift_shift_noise", "shift_shift_sparsity"} < figures(tmp_path)
    gap = pd.read_csv(next(tmp_path.glob("*/curve.csv"))).gap.iloc[-1]
    for name, trained_at in [("shift_noise", 1), ("shift_sparsity", 2)]:
        gaps = table(tmp_path, name).pipe(lambda rows: rows.set_index(rows.columns[0])).gap
        assert gaps[trained_at] == pytest.approx(gap) and gaps.is_unique


def test_any_lam_tests_each_network_where_it_was_trained(tmp_path):
    experiment("any_lam", tmp_path, "solver=lpgd_one_lam,lpgd_any_lam", "lam=0.4", "depth=1", *QUICK)
    assert "any_lam_across_lam" in figures(tmp_path)
    ranged, dedicated = (table(folder, "across_lam") for folder in sorted(tmp_path.glob("*solver=*")))
    assert dedicated.lam.tolist() == [0.4] and ranged.lam.tolist()[::17] == [0.05, 0.9]


def test_a_users_own_solver_and_data(tmp_path):
    own = Path(__file__).parents[2] / "examples/own"
    overrides = ["data=blurred_steps", "solver=pgd,heavy_ball", "logger=none", f"out={tmp_path}"]
    run.main(["-m", "--config-dir", str(own), *overrides])
    assert figures(tmp_path) == {"blurred_steps_convergence"}
    gaps = pd.read_csv(tmp_path / "report/blurred_steps_summary.csv").set_index("solver").gap
    assert 0 < gaps["heavy_ball"] < gaps["pgd"]
