"""The TV networks' YAML files and trainer limits, from the command line."""

from pathlib import Path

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


@pytest.mark.parametrize("limit", ["max_epochs=1", "fast_dev_run=true", "limit_train_batches=0.5"])
def test_a_limit_that_skips_rungs_is_refused_before_any_work(lab, limit):
    line = lab.refuses("solver=lista_analysis", "depth=3", SMALL, f"+trainer.{limit}")
    assert "would leave rungs untrained" in line and not Path("run").exists()


def test_a_time_limit_that_cuts_training_short_leaves_no_scores(lab):
    line = lab("solver=lpgd_taut", "depth=3", SMALL, "+trainer.max_time={seconds:0}", code=1).err
    assert "of the 3 rungs" in line and lab.result()["status"] == "failed"
    assert not Path("run/curve.csv").exists() and not Path("run/model.ckpt").exists()
