"""What all training against true images shares: the budget, the schedule and the choice of weights."""

import copy
import logging
import math
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch import Tensor
from torch.optim import Optimizer

from proxlab.data.imaging.base import TRAIN
from proxlab.errors import DivergedError, is_number, require, require_count
from proxlab.solvers.base import Solver
from proxlab.training.base import Training, share_of_time_used, timers

log = logging.getLogger(__name__)

WARM_UP = 0.02
"""The share of the steps over which the learning rate rises; it then falls linearly to 0."""
LOSSES_A_LOOK = 50
"""Off the CPU, reading a loss waits for the device, so this many are checked and logged together."""
VARIATIONS = (None, 2 / 3, None, 1.5, None, 1, None, 2, None, None, 1 / 2, None, 1, None, 3, None)
"""Batches in turn: as they come (None), or varied by their data set to this multiple of the measurements."""
UNKNOWN_EPOCH = -1
"""Stands for the epoch of the best weights in a checkpoint of release 0.1.0, which did not note it."""


class Supervised(Training):
    """`epochs` of `steps` steps. Keeps the weights with the best validation PSNR, the first included."""

    keeps_latest = False
    """Whether to keep the last weights instead, where that PSNR cannot rank them."""

    def __init__(self, solver: Solver, *, epochs: int, steps: int, batch_size: int, lr: float) -> None:
        super().__init__(solver)
        for key, value in {"epochs": epochs, "steps": steps, "batch_size": batch_size}.items():
            require_count(f"solver.training.{key}", value)
        require(list(solver.parameters()), "this solver has nothing to train: set train=false")
        require(is_number(lr) and lr > 0, f"solver.training.lr={lr} must be a positive number")
        self.epochs, self.steps, self.batch_size, self.lr = epochs, steps, batch_size, lr
        self.automatic_optimization = False  # a recipe may use several optimisers
        self.best: dict[str, Any] = {}
        self.unread_losses: dict[int, Tensor] = {}

    @property
    def data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def loss(self, batch: Any, index: int) -> Tensor:
        raise NotImplementedError

    def trainer_options(self) -> dict[str, Any]:
        return {"max_epochs": self.epochs}

    def require_enough_budget(self, trainer: Trainer) -> None:
        for key in ("max_epochs", "max_steps", "limit_train_batches"):
            require(getattr(trainer, key) != 0, f"trainer.{key}=0 trains nothing: set train=false instead")
        require(
            trainer.max_epochs not in (None, -1) or trainer.max_steps > 0 or timers(trainer),
            "the learning rate falls until training ends: set trainer.max_epochs, max_steps or max_time",
        )

    def configure_optimizers(self) -> list[Optimizer]:
        return [torch.optim.Adam(self.solver.parameters(), self.lr)]

    def on_train_start(self) -> None:
        require(
            len(self.data.splits.val), "there is nothing to train on: raise data.n_train, or set train=false"
        )
        if not self.best:
            self.validate(epoch=0)

    def on_train_epoch_start(self) -> None:
        self.rng = self.data.random(TRAIN, self.current_epoch, self.global_rank, 1)

    def training_step(self, batch: Any, index: int) -> None:
        loss = self.loss(batch, index)
        done = self.current_epoch * int(self.trainer.num_training_batches) + index
        self.log("train/loss", loss.detach(), batch_size=self.batch_size, logger=False)
        self.unread_losses[done] = loss.detach()
        if loss.is_cpu or len(self.unread_losses) == LOSSES_A_LOOK:
            self._read_losses()
        self.solver.zero_grad()
        self.manual_backward(loss)
        torch.nn.utils.clip_grad_norm_(self.solver.parameters(), 1.0)
        pace, optimisers = self._pace(done), self.optimizers()
        for optimiser in optimisers if isinstance(optimisers, list) else [optimisers]:
            for group in optimiser.param_groups:
                group["lr"] = pace * group.setdefault("peak_lr", group["lr"])
            optimiser.step()

    def on_train_batch_end(self, outputs: Any, batch: Any, index: int) -> None:
        if self.trainer.is_last_batch:  # before a checkpoint can keep weights that have diverged
            self._read_losses()

    def on_train_epoch_end(self) -> None:
        self._read_losses()
        epoch = self.current_epoch + 1
        self.log("val/psnr", self.validate(epoch), rank_zero_only=True)
        counts = {"epochs": float(epoch), "kept_epoch": float(self.best["epoch"])}
        self.log_dict(counts, logger=False, rank_zero_only=True)

    def on_train_end(self) -> None:
        self.solver.load_state_dict(self.best["weights"])

    def outcome(self, logged: dict[str, float]) -> dict[str, int]:
        epochs, kept = (round(logged.get(name, 0)) for name in ("epochs", "kept_epoch"))
        if kept == UNKNOWN_EPOCH:
            return {"epochs": epochs}
        if self.keeps_latest:
            log.info("Kept the last weights, of epoch %d", kept)
        elif kept:
            log.info("Kept the weights of epoch %d of %d, which did best on validation data", kept, epochs)
        else:
            log.warning(
                "Training did not help: no epoch of %d beat the initial weights on validation data, so the "
                "results are those of the initial weights. Raise solver.training.steps, or lower its lr",
                epochs,
            )
        return {"epochs": epochs, "kept_epoch": kept}

    @torch.no_grad()
    def validate(self, epoch: int) -> float:
        """The mean PSNR of the weights after `epoch` epochs, which are kept if none did better."""
        val = self.data.splits.val
        batches = (val[rows].to(self.device) for rows in val.batch_rows())
        self.solver.eval()  # a user's regulariser may have dropout or batch statistics
        score = float(torch.cat([b.problem.psnr(self.solver(b.problem), b.truth) for b in batches]).mean())
        self.solver.train()
        if not self.best or self.keeps_latest or score > self.best["psnr"]:
            weights = copy.deepcopy(dict(self.solver.state_dict()))
            self.best = {"psnr": score, "epoch": epoch, "weights": weights}
        return score

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["best"] = self.best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best = {"epoch": UNKNOWN_EPOCH} | checkpoint["best"]

    def _pace(self, done: int) -> float:
        """The share of the peak learning rate after `done` steps, for whichever limit ends training first."""
        trainer, total = self.trainer, math.inf
        if trainer.max_epochs not in (None, -1):
            total = trainer.max_epochs * trainer.num_training_batches
        if trainer.max_steps > 0:  # Lightning counts a step of each optimiser
            total = min(total, math.ceil(trainer.max_steps / len(trainer.optimizers)))
        time_used = 0.0
        if timers(trainer):  # every DDP process must use the same rate, and so one clock
            time_used = trainer.strategy.broadcast(share_of_time_used(trainer))
        rising = max((done + 1) / (WARM_UP * total), time_used / WARM_UP)
        return max(min(rising, 1 - done / total, 1 - time_used), 0.0)

    def _read_losses(self) -> None:
        unread, self.unread_losses = self.unread_losses, {}
        losses = torch.stack(list(unread.values())).tolist() if unread else []
        for step, loss in zip(unread, losses, strict=True):
            if not math.isfinite(loss):
                raise DivergedError(f"the training loss is {loss} in epoch {self.current_epoch + 1}")
            if self.logger and (step + 1) % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
                self.logger.log_metrics({"train/loss": loss, "epoch": self.current_epoch}, step)


def squared_error(estimate: Tensor, truth: Any) -> Tensor:
    """Each image's mean. It is never 0, so that its logarithm stays finite."""
    return (estimate - truth).square().flatten(1).mean(1) + 1e-12
