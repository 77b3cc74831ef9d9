"""Checkpoints from which an interrupted fit goes on exactly as an unbroken one."""

import random
import signal
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from proxlab.runner.job.clock import Clock
from proxlab.runner.job.trained import SECONDS
from proxlab.runner.job.writer import Writer
from proxlab.solvers.checkpoint import KEY, read

TRAINING_PER_SAVE = 20
"""Train this many times as long as the last save took before saving again."""


class Resumable(Checkpoint):
    """Saves at the end of an epoch, with the solver's description, the clock and the random state."""

    def __init__(self, path: Path, description: dict[str, Any], clock: Clock) -> None:
        self.path = path
        self.description = description
        self.clock = clock
        self.due = 0.0

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's handler would put off stopping until the batch ends, and a batch may be long.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        start = time.time()
        # Not after the last epoch: resumed there, Lightning would skip the hooks that end a fit.
        last = trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps
        # With DDP, the first process decides for all: their clocks differ.
        if trainer.strategy.broadcast(start >= self.due and not (last or trainer.should_stop)):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.due = time.time() + TRAINING_PER_SAVE * (time.time() - start)

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        name, keys, *rest = np.random.get_state()
        checkpoint[KEY] = self.description | {"finished": False}
        checkpoint[SECONDS] = self.clock.seconds()
        checkpoint["random"] = {
            "python": random.getstate(),
            "numpy": (name, np.asarray(keys).tolist(), *rest),
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state(module.device) if module.on_gpu else None,
        }

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        state = checkpoint["random"]
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])
        torch.set_rng_state(state["torch"])
        if state["cuda"] is not None and trainer.strategy.root_device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"], trainer.strategy.root_device)


class AtomicIO(TorchCheckpointIO):
    """Lightning's own writer moves a file in from the system's temporary folder, which is not atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        Writer(Path(path).parent).checkpoint(Path(path).name, checkpoint)

    def load_checkpoint(self, path: Any, *args: Any, **options: Any) -> dict[str, Any]:
        checkpoint = read(path)
        if "loops" in checkpoint:  # DDP hands its final weights back through here too, without them
            close_epoch(checkpoint["loops"]["fit_loop"])
        return checkpoint


def close_epoch(loop: dict[str, Any]) -> None:
    """Set Lightning's counters to the start of the next epoch.

    Lightning advances them only after the last hook in which we can save. Left as saved, they would make a
    resumed fit draw the batches of the epoch before and, with `max_steps`, cut an epoch short. They are
    private to Lightning, so pyproject.toml bounds its version.
    """
    for epochs in loop["epoch_progress"].values():
        epochs["completed"] = epochs["processed"]
    batches = loop["epoch_loop.batch_progress"]
    batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)
