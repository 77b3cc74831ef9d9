"""Validation scores, and `split=val`, which never reads the test split."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from proxlab.data.imaging.restoration import Deblurring
from proxlab.data.tv.simulated import Simulated
from proxlab.errors import InputError
from proxlab.runner.tv_probes import shift
from proxlab.solvers.tv.exact import optimum
from proxlab.solvers.tv.pgd import ProximalGradient

RANDOM = np.random.default_rng(0)
A, U = RANDOM.normal(size=(5, 4)), RANDOM.normal(size=(30, 4))
X = U @ A.T + 0.1 * RANDOM.normal(size=(30, 5))
ARRAYS = ["data=arrays", "data.path=own.npz", "data.n_train=20"]
NETWORK = ["solver=lpgd_taut", "depth=2", "solver.training.evaluations=5"]
PROBE = [f"+probes.p.{option}" for option in ("low=0.1", "high=0.1", "count=1")]
PROBE += ["+probes.p._target_=proxlab.runner.tv_probes.across_lam"]


def test_a_poisoned_test_split_changes_nothing_and_the_model_then_tests_without_training(lab):
    np.savez("own.npz", A=A, x=X, u=U)
    assert "on the test split" in lab(ARRAYS, NETWORK, "out=tested").out
    poison = np.where(np.arange(30) < 20, 0, np.nan)[:, None]
    np.savez("own.npz", A=A, x=X + poison, u=U + poison)
    assert "NaN" in lab.refuses(ARRAYS, NETWORK)
    assert "on the validation split" in lab(ARRAYS, NETWORK, PROBE, "split=val", "save_estimate=true").out

    tested, result = lab.result("tested"), lab.result()
    assert (tested["split"], result["split"], result["metrics"]) == ("test", "val", {})
    assert tested["validation"].keys() == tested["metrics"].keys() == {"objective", "gap", "error"}
    assert result["validation"] == tested["validation"] != tested["metrics"]
    assert lab.curve()["gap"][-1] == result["validation"]["gap"]
    assert lab.table("run/tables/p.csv")["gap"] == pytest.approx([result["validation"]["gap"]])
    np.testing.assert_array_equal(np.load("run/samples.npz")["x"], X[:20:5])
    errors = np.sqrt(((np.load("run/estimate.npy") - U[:20:5]) ** 2).mean(1))
    assert result["validation"]["error"] == pytest.approx(errors.mean())

    np.savez("own.npz", A=A, x=X, u=U)
    assert "skipped" in lab(ARRAYS, NETWORK, PROBE, "split=val", "save_estimate=true").out
    assert "split was val" in lab.refuses(ARRAYS, NETWORK, PROBE)
    lab(ARRAYS, NETWORK, "model=run/model.ckpt", "train=false", "out=final")
    assert lab.result("final")["metrics"] == tested["metrics"]


def test_images_have_the_same_validation_scores_whichever_split_is_traced(lab):
    sizes = ["data.size=16", "data.n_val=2", "data.n_test=3"]
    lab("-m", "data=ellipses", sizes, "solver=tv", "solver.weight=5", "depth=4", "split=test,val")
    tested, validated = (result for _, result in sorted(lab.results().items()))
    assert tested["validation"].keys() == tested["metrics"].keys() >= {"psnr", "step_size"}
    assert validated["validation"] == tested["validation"] != tested["metrics"]


def test_test_pictures_stay_unopened(tmp_path):
    for name in "ab":
        Image.fromarray(RANDOM.integers(256, size=(8, 8), dtype=np.uint8)).save(tmp_path / f"{name}.png")
    for name in "cd":
        (tmp_path / f"{name}.png").write_text("poison")
    with pytest.raises(InputError, match=r"c\.png"):
        _ = Deblurring(path=tmp_path, size=8).splits
    data = Deblurring(path=tmp_path, size=8, n_val=2)
    data.reads_test = False
    assert len(data.splits.test) == 2


@pytest.mark.parametrize("reads_test", [True, False])
def test_the_shift_probe_draws_the_traced_split_again(reads_test):
    data, other = Simulated(lam=0.1, n=20), Simulated(lam=0.1, n=20, snr=9.0)
    data.reads_test = reads_test
    solver = ProximalGradient(depth=1)
    solver.setup(data.splits.val.problem)
    problem = (other.splits.test if reads_test else other.splits.val).problem
    gap = problem.objective(solver(problem)) - problem.objective(optimum(problem).u)
    assert shift(solver, data, "snr", [9.0])["gap"] == pytest.approx([float(gap.mean())])


def test_without_validation_samples_or_truth_there_are_no_such_scores(lab):
    np.savez("own.npz", A=A, x=X)
    job = [*ARRAYS[:2], "data.n_train=0", "solver=pgd"]
    assert "the validation split is empty" in lab.refuses(job, "split=val")
    lab(job)
    assert lab.result()["validation"] == {} and lab.result()["metrics"].keys() == {"objective", "gap"}


def test_divergence_on_validation_data_alone_keeps_the_test_scores(lab):
    assert "diverged on that split" in lab("solver.fault=blow_up_on_validation", "depth=3").err
    assert lab.result()["validation"] == {} and lab.result()["metrics"]["gap"] > 0


def test_a_sweep_certifies_each_split_once(lab):
    lab("-m", "depth=1,2")
    logs = "".join(path.read_text() for path in Path("run").glob("*/run.log"))
    assert logs.count("optima of the validation split") == logs.count("optima of the test split") == 1
