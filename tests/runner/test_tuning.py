"""Settings that are left at null, in a job."""

import numpy as np
import pytest

from proxlab import load

SMALL = ["data=simulated", "data.n=40"]


def assert_model_gives_the_runs_estimates(folder="run"):
    with np.load(f"{folder}/samples.npz") as samples:
        np.testing.assert_allclose(load(f"{folder}/model.ckpt")(samples["x"]), samples["estimate"], atol=1e-9)


def test_admm_is_tuned_by_default_and_its_model_keeps_the_penalty(lab):
    lab(SMALL, "solver=admm")
    tuned = lab.result()["tuned"]
    assert_model_gives_the_runs_estimates()
    lab(SMALL, "solver=admm", f"solver.penalty={tuned['penalty']!r}", "out=given")
    assert lab.result("given")["tuned"] == {} and lab.curve("given") == lab.curve()
    lab(SMALL, "solver=admm", "depth=3", "model=run/model.ckpt", "out=kept")
    assert lab.result("kept")["tuned"] == tuned


def test_a_network_is_tuned_as_its_algorithm_and_then_trained(lab):
    lab(SMALL, "depth=2", "solver=condat_vu", "out=algorithm")
    lab(SMALL, "depth=2", "solver=lista_analysis", "solver.dual_step=null", "solver.training.evaluations=9")
    network, algorithm = lab.result(), lab.result("algorithm")
    assert network["tuned"] == pytest.approx(algorithm["tuned"]) and network["tuned"]
    assert network["validation"]["gap"] < 0.9 * algorithm["validation"]["gap"]
    assert_model_gives_the_runs_estimates()


def test_a_users_setting_is_found_decades_away_and_a_users_tune_still_counts(lab):
    lab("solver=halving", "solver._target_=toys.Scaled", "lam=1e-6")
    assert lab.result()["tuned"] == {"gain": pytest.approx(1, rel=0.05)}
    lab("solver._target_=toys.SelfTuned", "out=own")
    with np.load("own/samples.npz") as samples:
        np.testing.assert_array_equal(samples["estimate"], samples["x"] / 2)
    assert lab.result("own")["tuned"] == {"samples": 4}


def test_without_validation_data_a_setting_stays_at_its_start(lab):
    np.savez("own.npz", A=np.eye(3), x=np.arange(12.0).reshape(4, 3))
    ended = lab("data=arrays", "data.path=own.npz", "data.n_train=0", "solver=admm")
    assert "no validation data on which to tune solver.penalty" in ended.err
    assert lab.result()["tuned"] == {} and load("run/model.ckpt").solver.penalty == 2
