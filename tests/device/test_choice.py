"""How a job comes by its device and its precision."""

import subprocess
import sys

import pytest
import torch
from device_jobs import run_jobs

from proxlab.errors import InputError
from proxlab.runner.job.machine import choose_device

CT = "data=ellipses data.size=8 data.views=4 data.n_val=1 data.n_test=1 solver=ffpn"
TV = "data=simulated data.n=20 solver=lista solver.training.evaluations=2 solver.training.signals=12"

WATCHED_PRELOAD = """
import os, pkgutil, torch

def refuse(*arguments):
    raise SystemExit("CUDA was touched")

torch.cuda.is_available = torch.cuda._lazy_init = refuse

import proxlab
from proxlab.runner.server import PRELOAD

names = [module.name for module in pkgutil.walk_packages(proxlab.__path__, "proxlab.")]
wanted = ("proxlab.data.", "proxlab.solvers.", "proxlab.training.")
os.environ[PRELOAD] = " ".join(name for name in names if name.startswith(wanted))
import proxlab.runner.job.preload
"""


def test_the_fork_server_leaves_cuda_alone():
    """Even asking whether there is a GPU starts the driver, and then no forked job could use it."""
    subprocess.run([sys.executable, "-c", WATCHED_PRELOAD], check=True)


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.mark.parametrize(("devices", "index"), [(1, 0), ("auto", 0), ([1], 1), ([1, 0], 1)])
def test_a_job_takes_the_first_of_its_gpus(two_gpus, devices, index):
    assert choose_device({"accelerator": "auto", "devices": devices}) == torch.device("cuda", index)


@pytest.mark.parametrize("devices", [[2], [0, 2], [-1], [], ["first"]])
def test_a_gpu_that_is_not_there_is_refused(two_gpus, devices):
    with pytest.raises(InputError, match=r"trainer\.devices=.* \[0, 1\]"):
        choose_device({"accelerator": "cuda", "devices": devices})


@pytest.mark.parametrize(
    ("job", "precision", "refused"),
    [(CT, "bf16-mixed", True), (CT, 64, True), (TV, "bf16-true", True), (TV, 64, False)],
)
def test_lightning_may_not_change_a_solvers_precision(elsewhere, tmp_path, job, precision, refused):
    overrides = [*job.split(), "depth=1", f"+trainer.precision={precision}"]
    [run] = elsewhere(run_jobs, overrides, ["cpu"], tmp_path)
    assert run["error"].startswith("remove trainer.precision=") if refused else run["error"] is None
