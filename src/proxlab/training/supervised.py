"""What all training against true images shares: the budget, the schedule and the choice of weights."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from proxlab.errors import DivergedError, require
from proxlab.problems.tomography import psnr
from proxlab.solvers.ct.fixed_point import FixedPoint
from proxlab.training.base import Training

WARM_UP = 0.02
"""The share of the steps over which the learning rate rises; it then falls linearly to 0."""


class Supervised(Training):
    """`epochs` of `steps` steps. Keeps the weights with the best validation PSNR, the first included."""

    solver: FixedPoint

    def __init__(self, solver: FixedPoint, *, epochs: int, steps: int, batch_size: int, lr: float) -> None:
        super().__init__(solver)
        for key, value in {"epochs": epochs, "steps": steps, "batch_size": batch_size}.items():
            require(
                isinstance(value, int) and value >= 1,
                f"solver.training.{key}={value} must be a whole number from 1",
            )
        require(list(solver.parameters()), "this solver has nothing to train: set train=false")
        require(lr > 0, f"solver.training.lr={lr} must be positive")
        self.epochs, self.steps, self.batch_size, self.lr = epochs, steps, batch_size, lr
        self.automatic_optimization = False  # a recipe may use several optimisers
        self.best: dict[str, Any] = {}

    @property
    def data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def loss(self, batch: Any, index: int) -> Tensor:
        raise NotImplementedError

    def trainer_options(self) -> dict[str, Any]:
        return {"max_epochs": self.epochs}

    def configure_optimizers(self) -> list[Optimizer]:
        return [torch.optim.Adam(self.solver.parameters(), self.lr)]

    def on_train_start(self) -> None:
        require(
            len(self.data.splits.val), "there is nothing to train on: raise data.n_train, or set train=false"
        )
        if not self.best:
            self.validate()

    def training_step(self, batch: Any, index: int) -> None:
        loss = self.loss(batch, index)
        if not loss.isfinite():
            raise DivergedError(f"the training loss is {float(loss.detach())} in epoch {self.current_epoch}")
        self.solver.zero_grad()
        self.manual_backward(loss)
        torch.nn.utils.clip_grad_norm_(self.solver.parameters(), 1.0)
        total, done = self.epochs * self.steps, self.current_epoch * self.steps + index
        pace = min((done + 1) / (WARM_UP * total), 1 - done / total)
        optimisers = self.optimizers()
        for optimiser in optimisers if isinstance(optimisers, list) else [optimisers]:
            for group in optimiser.param_groups:
                group["lr"] = pace * group.setdefault("peak_lr", group["lr"])
            optimiser.step()
        self.log("train/loss", loss.detach(), batch_size=self.batch_size)

    def on_train_epoch_end(self) -> None:
        self.log("val/psnr", self.validate(), rank_zero_only=True)

    def on_train_end(self) -> None:
        self.solver.load_state_dict(self.best["weights"])

    def validate(self) -> float:
        val = self.data.splits.val.to(self.device)
        with torch.no_grad():
            score = float(psnr(self.solver(val.problem), val.truth).mean())
        if not self.best or score > self.best["psnr"]:
            self.best = {"psnr": score, "weights": copy.deepcopy(dict(self.solver.state_dict()))}
        return score

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["best"] = self.best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best = checkpoint["best"]
