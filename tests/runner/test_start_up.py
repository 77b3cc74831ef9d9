"""A lone job that trains nothing starts without Lightning, and ends as it does with it."""

import os
import random
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytorch_lightning import LightningDataModule, seed_everything

from proxlab.cli.command import Command, Parser
from proxlab.cli.grid import read_grid
from proxlab.cli.jobs import PATHS
from proxlab.cli.plan import plan
from proxlab.data.tv.simulated import Simulated
from proxlab.runner import server
from proxlab.runner.job.execute import Execution
from proxlab.runner.spec import Job

TRIVIAL = ("data=simulated", "data.n=20", "solver=pgd", "depth=2")
SLOW = {"pytorch_lightning", "torchmetrics", "torch._dynamo", "sympy", "matplotlib", "pandas", "wandb"}


def test_a_run_that_trains_nothing_imports_nothing_slow_and_gives_the_same_result(lab, monkeypatch):
    lab(TRIVIAL, "out=with_lightning")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = lab.start(TRIVIAL)
    _, printed = process.communicate()
    assert process.returncode == 0
    lines = (printed + (lab.home / "run/run.log").read_text()).splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    assert {"hydra", "torch", "proxlab.data.base"} <= imported  # the command, the server and the job
    assert not SLOW & imported

    assert lab.curve() == lab.curve("with_lightning")
    without, usual = lab.result(), lab.result("with_lightning")
    for key in ("metrics", "validation", "data"):
        assert without[key] == usual[key]
    assert without["files"]["model.ckpt"] == usual["files"]["model.ckpt"]
    assert "skipped" in lab(TRIVIAL).out


@pytest.mark.parametrize(
    ("words", "last_command", "lightning"),
    [
        ("solver=pgd", True, False),
        ("-m solver=tv data=ellipses", True, False),
        ("solver=pgd", False, True),
        ("solver=lista", True, True),
        ("solver=pgd data._target_=mine.Signals", True, True),
        ("solver=pgd +probes.mine._target_=mine.probe", True, True),
        ("-m solver=pgd seed=0,1", True, True),
        ("-m hydra/sweeper=optuna solver=admm solver.penalty=interval(1,2)", True, True),
    ],
)
def test_only_a_lone_job_that_cannot_need_lightning_goes_without(lab, words, last_command, lightning):
    command = Command("config", Parser("", sweeps=True).parse_intermixed_args(words.split()), PATHS)
    _, launch, _ = plan(command, read_grid(command), last_command)
    assert (server.TRAINING in launch.modules) == lightning


def test_a_plain_run_is_composed_once(lab, monkeypatch):
    command = Command("config", Parser("", sweeps=True).parse_intermixed_args(TRIVIAL), PATHS)
    monkeypatch.setattr(command, "compose", compose := Mock(wraps=command.compose))
    [job], _, _ = plan(command, read_grid(command))
    assert compose.call_count == 1 and job.config["data"]["n"] == 20


def test_outside_a_job_a_data_set_is_a_data_module():
    assert isinstance(Simulated(lam=0.1), LightningDataModule)


def test_a_refused_command_takes_its_server_with_it(lab, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = lab.start("no_such_key=1")
    _, printed = process.communicate()  # which returns once the server has closed its output too
    assert process.returncode == 2 and "unknown key no_such_key" in printed
    assert "threadpoolctl" not in printed, "the last of the server's imports"


@settings(max_examples=5)
@given(st.integers(0, 2**32 - 1))
def test_a_job_seeds_all_that_lightning_would(seed):
    def state():
        variables = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PL_")}
        return random.random(), np.random.random(), float(torch.rand(1)), variables

    state()
    seed_everything(seed, verbose=False)
    expected = state()
    Execution(None, Job("", {"seed": seed, "out": "run"}, {}, []), False)._seed()
    assert state() == expected
