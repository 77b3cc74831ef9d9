"""The TV networks' YAML files and trainer limits, from the command line."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import proxlab

SOLVERS = Path(proxlab.__file__).with_name("conf") / "solver"
SMALL = ["data=simulated", "data.n=200", "solver.training.evaluations=12", "solver.training.signals=80"]
OWN_NETWORK = """
import torch
from proxlab.solvers.network import Network
from proxlab.solvers.regression import FirstOrder

class Relaxed(FirstOrder):
    def updates(self, problem):
        u = problem.start(self.start)
        for step in self.steps(problem):
            u = u + self.relaxation * (problem.prox(step.descend(u), self.tau * problem.mu) - u)
            yield u

class Learned(Network, Relaxed):
    def __init__(self, **options):
        super().__init__(**options)
        self.relaxation = torch.nn.Parameter(torch.ones(()))
"""


def test_a_copy_of_the_training_node_trains_a_users_network(lab):
    training = yaml.safe_load((SOLVERS / "lista.yaml").read_text(encoding="utf-8"))["training"]
    Path("mine/solver").mkdir(parents=True)
    Path("mine/relaxed.py").write_text(OWN_NETWORK)
    node = {"_target_": "relaxed.Learned", "depth": "${depth}", "training": training}
    Path("mine/solver/relaxed.yaml").write_text(yaml.safe_dump(node))
    lab("--config-dir", "mine", "solver=relaxed", "depth=2", SMALL)
    weights = torch.load("run/model.ckpt")["state_dict"]
    assert 1 != weights["solver.relaxation"] != weights["solver.rung_copies.1.relaxation"] != 1


@pytest.mark.parametrize("lam_scale", ["signal", "dataset"])
def test_a_run_and_fit_give_the_same_weights(lab, lam_scale):
    random = np.random.default_rng(0)
    A, x = random.normal(size=(33, 20)), random.normal(size=(90, 33))
    np.savez("mine.npz", A=A, x=x)
    job = (
        f"data=arrays data.path=mine.npz data.n_train=55 data.lam_scale={lam_scale} solver=lpgd_taut depth=3"
    )
    lab(job.split(), SMALL[2:], "seed=4")
    model = proxlab.fit(A, x[:55], depth=3, lam_scale=lam_scale, seed=4, evaluations=12, signals=80)
    weights = proxlab.load("run/model.ckpt").solver.state_dict()
    torch.testing.assert_close(model.solver.state_dict(), weights, rtol=0, atol=0)
    model.save("fitted.ckpt")
    lab(job.split(), "model=fitted.ckpt", "train=false", "out=fitted")
    assert lab.curve("fitted") == lab.curve()


def test_the_loss_is_logged_as_each_rung_trains(lab):
    lab("solver=lista", "depth=2", *SMALL[:2], "solver.training.evaluations=120", SMALL[3])
    rows = lab.history()
    assert (np.diff([row["step"] for row in rows]) > 0).all()
    for depth in (1, 2):
        *steps, end = (row for row in rows if row["depth"] == depth)
        losses = [row["train/loss"] for row in steps]
        assert 10 < len(losses) <= 50 and (np.diff(losses) < 0).all()
        assert np.log10(losses[-1]) == pytest.approx(end["val_log10_gap"], abs=1)


@pytest.mark.parametrize("limit", ["max_epochs=1", "fast_dev_run=true", "limit_train_batches=0.5"])
def test_a_limit_that_skips_rungs_is_refused_before_any_work(lab, limit):
    line = lab.refuses("solver=lista_analysis", "depth=3", SMALL, f"+trainer.{limit}")
    assert "would leave rungs untrained" in line and not Path("run").exists()


def test_a_time_limit_that_cuts_training_short_leaves_no_scores(lab):
    line = lab("solver=lpgd_taut", "depth=3", SMALL, "+trainer.max_time={seconds:0}", code=1).err
    assert "of the 3 rungs" in line and lab.result()["status"] == "failed"
    assert not Path("run/curve.csv").exists() and not Path("run/model.ckpt").exists()


def test_ddp_shares_out_the_signals_and_ends_where_one_process_does(lab):
    """Of 5 signals 1 validates, which is too few to share. The 81 mixtures do not divide evenly."""
    job = [
        "data=simulated",
        "data.n=10",
        "solver=lpgd_any_lam",
        "depth=2",
        "solver._target_=counting.Counting",
    ]
    job += ["solver.training.evaluations=100", "solver.training.signals=81", "trainer.accelerator=cpu"]
    lab(job, "out=one")
    assert "81 signals" in lab.journal()
    lab.forget()
    lab(job, "trainer=ddp", "trainer.devices=2")
    assert {line for line in lab.journal() if "signals" in line} == {"40 signals", "41 signals"}
    assert lab.history() == [pytest.approx(row, rel=1e-10) for row in lab.history("one")]
    assert lab.curve() == lab.curve("one")
