"""One run: its files, its scores, and what it refuses."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from proxlab import lam_max, load, prox_tv
from proxlab.runner.job.writer import Writer

X = np.random.default_rng(0).normal(size=(23, 4))


def objective(u, x, mu):
    return 0.5 * ((x - u) ** 2).sum(1) + mu * np.abs(np.diff(u)).sum(1)


def test_the_gap_is_the_mean_excess_over_the_optimum_on_the_test_split(lab):
    np.save("x.npy", X)
    lab("data.path=x.npy", "lam=0.3", "save_estimate=true")
    x, u = X[16:], np.load("run/estimate.npy")
    mu = 0.3 * lam_max(np.eye(4), x)
    expected = objective(u, x, mu).mean()
    gap = expected - objective(prox_tv(x, mu), x, mu).mean()
    result = lab.result()
    error = np.sqrt(((u - x) ** 2).mean(1)).mean()  # the toy's truth is x
    assert result["metrics"] == pytest.approx({"objective": expected, "gap": gap, "error": error}, rel=1e-12)
    assert lab.curve()["gap"][-1] == result["metrics"]["gap"]
    assert result["certified"] and 0 < result["gap_floor"] < 1e-10
    assert result["data"]["n_test"] == 7
    with np.load("run/samples.npz") as samples:
        assert {name: samples[name].tolist() for name in samples} == {
            "x": x.tolist(),
            "truth": x.tolist(),
            "estimate": u.tolist(),
            "fitted": u.tolist(),
        }


def test_a_network_leaves_every_rung_and_a_model_that_loads(lab):
    lab(
        "data=simulated", "solver=lpgd_taut", "depth=2", "solver.training.evaluations=5", "save_estimate=true"
    )
    result, curve = lab.result(), lab.table("run/curve.csv")
    assert list(curve) == ["depth", "step", "seconds", "objective", "gap", "error"]
    assert (curve["depth"], curve["step"]) == ([1, 2, 2], [1, 1, 2])
    assert 0 < curve["seconds"][1] < curve["seconds"][2] == result["seconds"]["solve"]
    assert (result["format"], result["status"], result["error"], result["learned"]) == (1, "done", None, True)
    assert result["names"] == {"data": "simulated", "solver": "lpgd_taut", "experiment": None}
    assert result["seconds"]["train"] > 0 and result["parameters"] > 0
    assert result["environment"]["versions"]["torch"] == torch.__version__
    assert yaml.safe_load(Path("run/.hydra/config.yaml").read_text()) == result["config"]
    x = np.load("run/samples.npz")["x"]
    np.testing.assert_allclose(load("run/model.ckpt")(x), np.load("run/estimate.npy")[:8], atol=1e-12)
    assert sorted(path.name for path in Path().iterdir()) == ["journal", "run"]

    again = ["data=simulated", "solver=lpgd_taut", "depth=2", "model=run/model.ckpt", "train=false"]
    lab(again, "out=evaluated")
    assert lab.curve("evaluated") == lab.curve()
    assert "lam" in lab.refuses(again, "lam=0.5", "out=other")
    assert "another operator" in lab.refuses(again, "data.seed=1", "out=other")
    assert not Path("other").exists()


def test_an_algorithm_has_depth_equal_to_step_and_exact_takes_one(lab):
    lab("-m", "solver=pgd,exact", "depth=3")
    assert lab.curve("run/data=signals,depth=3,solver=pgd")["depth"] == [1, 2, 3]
    exact = lab.curve("run/data=signals,depth=3,solver=exact")
    assert exact["depth"] == exact["step"] == [1] and abs(exact["gap"][0]) < 1e-12


def test_images_are_traced_in_batches_that_stop_on_their_own(lab):
    lab("data=pictures", "data.side=512", "data.n_test=5", "solver=halving", "save_estimate=true")
    level = np.arange(1, 6)
    psnr = [-20 * np.log10(level * 0.5 ** np.minimum(step, level)) for step in range(1, 6)]
    assert lab.curve()["psnr"] == pytest.approx(np.mean(psnr, axis=1), abs=1e-4)
    assert lab.table("run/tables/images.csv")["psnr"] == pytest.approx(psnr[-1], abs=1e-4)
    # An image that has stopped does not move, whichever batch it is in.
    assert lab.curve()["step_size"][-1] == pytest.approx(1 / 31 / 5)
    assert lab.result()["metrics"]["steps"] == pytest.approx(3)
    assert np.load("run/estimate.npy")[:, 0, 0] == pytest.approx(level * (1 - 0.5**level))


def test_a_probe_sees_the_trained_solver(lab):
    lab("solver=learned_shrink", "+probes.weights._target_=toys.weights")
    trained = torch.load("run/model.ckpt", weights_only=True)["state_dict"]["solver.weight"]
    assert lab.table("run/tables/weights.csv") == {"entry": [0, 1, 2, 3], "weight": trained.tolist()}


def test_text_in_a_runs_tables_is_no_formula(tmp_path):
    Writer(tmp_path).table("scans.csv", {"=name": np.array(["=1+1.nii", "b"]), "shift": [-1, np.float32(2)]})
    assert (tmp_path / "scans.csv").read_text() == "'=name,shift\n'=1+1.nii,-1\nb,2.0\n"


def test_peak_memory_is_each_jobs_own(lab):
    lab("-m", "solver.fault=memory,null")
    greedy, modest = (result["peak_memory"] for _, result in sorted(lab.results().items()))
    assert 150e6 < greedy - modest < 250e6


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("blow_up", "diverged", "not finite at step 3"),
        ("raise", "failed", "ZeroDivisionError: a bug in the solver"),
        ("kill", "failed", "killed by SIGKILL"),
        ("exit", "failed", "no result"),
        ("shape", "failed", "shape (1, 4), not (7, 4)"),
        ("tamper", "failed", "wrote to its problem"),
    ],
)
def test_a_solver_that_misbehaves_gets_a_reason_and_no_score(lab, fault, status, cause):
    [line] = lab(f"solver.fault={fault}", code=1).err.splitlines()
    result = lab.result()
    assert (result["status"], result["metrics"]) == (status, {})
    assert cause in result["error"] and cause in line
    if fault == "blow_up":
        assert lab.curve()["step"] == [1, 2]
    if fault == "raise":
        assert "in misbehave" in Path("run/run.log").read_text()


def test_training_that_diverges_is_a_result(lab):
    lab("solver=learned_shrink", "solver.training.diverge=true", code=1)
    assert (lab.result()["status"], lab.result()["error"]) == ("diverged", "the loss is NaN")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("lamm=0.1", "unknown key lamm: did you mean lam?"),
        ("+typo=1", "unknown key typo"),
        ("+solver.typo=1", "unknown key solver.typo"),
        ("+data.typo=1", "unknown key data.typo"),
        ("+trainer.typo=1", "unknown key trainer.typo"),
        ("+logger.typo=1", "unknown key logger.typo"),
        ("solver=learned_shrink +solver.training.typo=1", "unknown key solver.training.typo"),
        ("solver=pgd +solver.typo=1", "unknown key solver.typo"),
        ("λ=0.1", "unknown key λ"),
        ("solver=pdg", "solver=pdg is not one of"),
        ("solver._target_=toys.Missing", "toys.Missing"),
        ("lam=0", "lam=0 must be"),
        ("lam=nan", "lam=nan must be"),
        ("lam=high", "lam=high must be"),
        ("lam=0.1,0.2", "-m"),
        ("-m lam=-1 depth=1,2", "lam=-1 must be"),
        ("-m solver=pgd,shrink solver.falt=1", "unknown key solver.falt"),
        ("-m lamm=1,2", "unknown key lamm"),
        ("-m +typo=1,2", "unknown key typo"),
        ("-m experiment=simulation,iterative", "one at a time"),
        ("solver.fault=a,b", "-m"),
        ("-m seed=range(0)", "no jobs"),
        ("-m seed=range(1000000000)", "10,000 jobs at most"),
        ("split=train", "split=train is not one of"),
        ("depth=0", "depth=0 must be"),
        ("depth=2.5", "depth=2.5 must be"),
        ("seed=-1", "seed=-1 must be"),
        ("overwrite=no", "overwrite=no must be true or false"),
        ("model=gone.ckpt", "gone.ckpt does not exist"),
        ("model=journal", "journal is damaged"),
        ("data=arrays", "data.path= is required"),
        ("data=arrays data.path=gone.npz data.n_train=4", "gone.npz"),
        ("data=pictures solver=halving lam=0.2", "lam has no effect"),
        ("solver=halving", "solver=halving cannot serve data=signals; these can: admm, apgd"),
        ("trainer.accelerator=tpu", "trainer.accelerator=tpu is not one of"),
        ("+trainer.strategy=ddp", "use trainer=ddp"),
        ("logger=wandb logger.mode=on", "logger.mode=on is not one of"),
        ("out=journal", "is a file"),
        ("out=/proc/run", "cannot write in /proc"),
        ("-m seed=0,1 out=journal/sweep", "is a file"),
        ("hydra.run.dir=here", "out="),
        ("depth", "KEY=VALUE"),
    ],
)
def test_bad_input_stops_before_any_work_with_one_line(lab, words, cause):
    assert cause in lab.refuses(words.split())
    assert [path.name for path in Path().iterdir()] == ["journal"]
    assert "solve" not in lab.journal()


def test_the_gpu_trainer_is_refused_without_a_gpu(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "needs a CUDA device" in lab.refuses("trainer=gpu")


@pytest.mark.parametrize("name", ["a b, (é) [1]", "it's {x}=1 $5 \\ 100%", "1e3"])
def test_paths_may_hold_anything(lab, name):
    np.save(f"{name}.npy", X)
    lab(f"data.path={name}.npy", f"out={name}")
    lab("-m", f"data.path={name}.npy", f"model={name}/model.ckpt", "seed=1,2", f"out={name}/sweep")
    assert [result["metrics"] for result in lab.results(f"{name}/sweep").values()] == [
        lab.result(name)["metrics"]
    ] * 2


def test_a_users_file_may_not_shadow_a_shipped_one(lab):
    Path("mine/solver").mkdir(parents=True)
    Path("mine/solver/pgd.yaml").write_text("_target_: toys.Shrink\n")
    assert "mine/solver/pgd.yaml has the name of" in lab.refuses("--config-dir", "mine", "solver=pgd")


def test_help_gives_examples_and_imports_nothing_heavy():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    script += "from proxlab.cli.run import main; main()"
    text = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True)
    assert "proxlab -m solver=" in text and "lpgd_lpgd" in text
    assert not {"torch", "numpy", "numba", "wandb", "pytorch_lightning"} & set(text.splitlines()[-1].split())


def test_an_uncertified_optimum_is_flagged(lab):
    assert "7 of 7 optima are not certified" in lab("data._target_=toys.DoubtfulSignals").err
    assert lab.result()["certified"] is False
    assert lab.result()["gap_floor"] == pytest.approx(0.5)
