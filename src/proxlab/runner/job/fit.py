"""Train a solver with Lightning, from the start or from where it stopped."""

import logging
import re
import time
import warnings
from typing import Any

import torch
from numba.core.event import install_timer
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning
from torch.multiprocessing import ProcessRaisedException

from proxlab.data.base import ProblemData
from proxlab.errors import InputError, require
from proxlab.runner.folder import CHECKPOINT
from proxlab.runner.job.build import require_known
from proxlab.runner.job.checkpoints import AtomicIO, Resumable, seconds_trained
from proxlab.runner.job.ddp import QuickExit, error_in_process
from proxlab.runner.link import Link
from proxlab.runner.spec import Job
from proxlab.solvers import saved
from proxlab.training.base import Training

log = logging.getLogger(__name__)


class Fitting:
    """Building it checks the options; calling it trains, and returns the seconds of all attempts."""

    def __init__(
        self, job: Job, training: Training, data: ProblemData, device: torch.device, link: Link
    ) -> None:
        self.training = training
        self.data = data
        self.path = job.folder / CHECKPOINT
        self.resumable = Resumable(self.path, saved.describe(training.solver, data.splits.val.problem))
        options = {
            "num_sanity_val_steps": 0,
            "log_every_n_steps": 1,
            "enable_progress_bar": False,
            "enable_model_summary": False,
            **training.trainer_options(),
            **job.config["trainer"],
            "accelerator": device.type,
            "default_root_dir": job.folder,
            "logger": Relay(link),
            # Not Slurm's environment: requeueing is the launcher's business.
            "plugins": [AtomicIO(), LightningEnvironment()],
        }
        options["callbacks"] = [*options.get("callbacks", ()), Progress(link), QuickExit(), self.resumable]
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
        self.resumable.origin = time.time() - (before or 0)
        compiling: list[float] = []
        try:
            with install_timer("numba:compiler_lock", compiling.append):
                resume = None if before is None else self.path
                self.trainer.fit(self.training, datamodule=self.data, ckpt_path=resume, weights_only=True)
        except ProcessRaisedException as error:
            raise error_in_process(error) from error
        logged = {name: float(value) for name, value in self.trainer.callback_metrics.items()}
        self.outcome = self.training.outcome(logged)
        return time.time() - self.resumable.origin - sum(compiling)


def check_trainer(options: dict[str, Any]) -> None:
    require_known("trainer", Trainer, options)
    strategy = str(options.get("strategy", "auto"))
    several = options.get("devices") != 1 and not re.fullmatch(r"\[\d+\]", str(options.get("devices")))
    spawns = strategy.startswith("ddp_spawn") or (strategy == "auto" and not several)
    require(spawns, "use trainer=ddp for several devices: other strategies would repeat the whole command")


def _require_own_precision(precision: str, training: Training) -> None:
    """Lightning's other precisions would convert the weights, or round steps that need every bit."""
    harmless = ["32-true"]  # the default, which converts nothing
    if all(weights.dtype == torch.float64 for weights in training.parameters()):
        harmless += ["64-true", "16-mixed", "bf16-mixed"]
    require(precision in harmless, f"remove trainer.precision={precision}: this solver chooses its own")


class Relay(Logger):
    """Passes what a LightningModule logs to the supervisor."""

    name, version = "proxlab", 0

    def __init__(self, link: Link) -> None:
        self.link = link

    @rank_zero_only
    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        self.link.tell("log", {"step": step} | {name: float(value) for name, value in metrics.items()})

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
        self.link.progress("training", max(by_epochs, by_steps, 0))
