"""Whole jobs on any device, in this process: all of a run but its supervisor."""

import gc
import logging
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import stand_in
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from pytorch_lightning import Trainer
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy

from proxlab.data.imaging import htc
from proxlab.presets import CONF
from proxlab.runner.job import execute, fit, machine
from proxlab.runner.spec import Job
from proxlab.solvers.deepinv import base as borrowed
from proxlab.solvers.imaging import fixed_point
from proxlab.training import pool


class StandInAccelerator(CPUAccelerator):
    def setup_device(self, device):
        """Nothing to do, and no complaint that this is not the CPU."""


class TrainerWithStandIn(Trainer):
    def __init__(self, **options):
        if options["accelerator"] == stand_in.NAME:
            options |= {
                "accelerator": StandInAccelerator(),
                "strategy": SingleDeviceStrategy(stand_in.DEVICE),
            }
        super().__init__(**options)


def prepare_process(device):
    sys.path.insert(0, str(Path(__file__).parents[2]))  # to find the functions that tests send here
    if device == stand_in.NAME:
        stand_in.register()
        fit.Trainer = TrainerWithStandIn
    execute.redirect_output = lambda log: None
    # Two devices can be compared only if both train in float32.
    pool.has_bfloat16 = borrowed.has_bfloat16 = lambda device: False
    # Further steps repeat the same operations, and would take half of a tiny job's time.
    fixed_point.jacobian_norms = partial(fixed_point.jacobian_norms, steps=2)
    # The Helsinki challenge fixes the images' size, so only a short arc makes training quick.
    htc.ARCS = [(1, 1)] * len(htc.ARCS)
    gc.freeze()  # so that the collector no longer goes through all that was imported


class Listener:
    """In the place of the pipe to the supervisor."""

    def __init__(self):
        self.found, self.logged, self.warnings = {}, [], []

    def tell(self, method, *arguments):
        keep = {"report": self.found.update, "log": self.logged.append, "warn": self.warnings.append}
        if method in keep:
            keep[method](*arguments)

    def ask(self, method, *arguments):
        return method == "claim"  # the folder is free, and no earlier job has left anything to share

    def progress(self, stage, share):
        pass


def configured(overrides):
    with initialize_config_dir(str(CONF), version_base=None):
        config = compose("config", [*overrides, "logger=none", "save_estimate=true"])
    return OmegaConf.to_container(config, resolve=True)


def run_jobs(overrides, devices, folder):
    """What the job reports, logs and writes on each of the devices."""
    config = configured(overrides)
    return [_run(config | {"out": str(Path(folder, device))}, device) for device in devices]


def _run(config, device):
    job, listener = Job("", config, dict.fromkeys(["data", "solver", "experiment"]), []), Listener()
    job.folder.mkdir(parents=True)
    stand_in.counts.clear()
    logging.getLogger("proxlab").handlers.clear()
    with patch.object(machine, "choose_device", return_value=torch.empty(0, device=device).device):
        execute.execute(listener, job, 1, False)
    found = listener.found | {"logged": listener.logged, "counts": stand_in.counts.copy()}
    if found["status"] == "done":
        found["estimate"] = np.load(job.folder / "estimate.npy")
        found["curve"] = pd.read_csv(job.folder / "curve.csv").drop(columns="seconds")
    return found


def smearing():
    """A user's own operator, for data=imaging."""
    return lambda u: u + 0.5 * u.roll(1, -1), lambda r: r + 0.5 * r.roll(-1, -1)
