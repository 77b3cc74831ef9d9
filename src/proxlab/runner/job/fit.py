"""Train a solver with Lightning, from the start or from where it stopped."""

import logging
import os
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning
from torch.multiprocessing import ProcessRaisedException

from proxlab.data.base import ProblemData
from proxlab.errors import InputError, require
from proxlab.runner.folder import CHECKPOINT, HISTORY
from proxlab.runner.job.checkpoints import AtomicIO, Resumable
from proxlab.runner.job.clock import Clock
from proxlab.runner.job.ddp import QuickExit, error_in_process
from proxlab.runner.job.trained import seconds_trained
from proxlab.runner.link import Link
from proxlab.runner.spec import Job
from proxlab.solvers import saved
from proxlab.training.base import Training, share_of_time_used

log = logging.getLogger(__name__)


class Fitting:
    """Building it checks the options; calling it trains, and returns the seconds of all attempts."""

    def __init__(
        self, job: Job, training: Training, data: ProblemData, device: torch.device, link: Link
    ) -> None:
        self.training = training
        self.data = data
        self.path = job.folder / CHECKPOINT
        self.clock = Clock()
        self.relay = Relay(link, self.clock)
        description = saved.describe(training.solver, data.splits.val.problem)
        options = {
            "num_sanity_val_steps": 0,
            "log_every_n_steps": 1,
            "enable_progress_bar": False,
            "enable_model_summary": False,
            **training.trainer_options(),
            **job.config["trainer"],
            "accelerator": device.type,
            "default_root_dir": job.folder,
            "logger": self.relay,
            # Not Slurm's environment: requeueing is the launcher's business.
            "plugins": [AtomicIO(), LightningEnvironment()],
        }
        ours = [self.clock, Progress(link), QuickExit(), Resumable(self.path, description, self.clock)]
        options["callbacks"] = [*options.get("callbacks", ()), *ours]
        logging.getLogger("pytorch_lightning.utilities.rank_zero").setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*LeafSpec")
        warnings.filterwarnings("ignore", ".*configure_optimizers. returned .None.")
        try:
            self.trainer = Trainer(**options)
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise InputError(f"trainer: {error}") from error
        _require_own_precision(self.trainer.precision, training)
        training.require_enough_budget(self.trainer)
        self.outcome: dict[str, int] = {}

    def __call__(self) -> float:
        before = seconds_trained(self.path)
        if before is not None:
            log.info("Resuming from %s, after %.1f s of training", self.path.name, before)
        self.relay.follow(self.path.with_name(HISTORY))
        self.clock.start(before or 0.0)
        resume = None if before is None else self.path
        if self.trainer.strategy.launcher:  # or Lightning would share out the whole machine
            threads = max(torch.get_num_threads() // self.trainer.num_devices, 1)
            os.environ |= {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "MKL", "OPENBLAS")}
        try:
            self.trainer.fit(self.training, datamodule=self.data, ckpt_path=resume, weights_only=True)
        except ProcessRaisedException as error:
            raise error_in_process(error) from error
        logged = {name: float(value) for name, value in self.trainer.callback_metrics.items()}
        self.outcome = self.training.outcome(logged)
        return self.clock.seconds()


def _require_own_precision(precision: str, training: Training) -> None:
    """Lightning's other precisions would convert the weights, or round steps that need every bit."""
    harmless = ["32-true"]  # the default, which converts nothing
    if all(weights.dtype == torch.float64 for weights in training.parameters()):
        harmless += ["64-true", "16-mixed", "bf16-mixed"]
    require(precision in harmless, f"remove trainer.precision={precision}: this solver chooses its own")


class Relay(Logger):
    """Passes what a LightningModule logs to the supervisor, with the training time so far."""

    name, version = "proxlab", 0

    def __init__(self, link: Link, clock: Clock) -> None:
        self.link = link
        self.clock = clock
        self.seconds = 0.0

    def follow(self, history: Path) -> None:
        """Rows since the last checkpoint are kept, so time would run back if repeating them is quicker."""
        if history.exists():
            logged = re.findall(rb'"seconds": (\d+\.\d+)[,}]', history.read_bytes())
            self.seconds = max(map(float, logged), default=0.0)

    @rank_zero_only
    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        self.seconds = max(self.seconds, round(self.clock.seconds(), 3))
        values = {name: float(value) for name, value in metrics.items()}
        self.link.tell("log", {"step": step, **values, "seconds": self.seconds})

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The config is in the run files already."""


class Progress(Callback):
    def __init__(self, link: Link) -> None:
        self.link = link

    @rank_zero_only
    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        by_epochs = (trainer.current_epoch + index / trainer.num_training_batches) / (
            trainer.max_epochs or -1
        )
        by_steps = trainer.global_step / trainer.max_steps
        self.link.progress("training", max(by_epochs, by_steps, share_of_time_used(trainer)))
