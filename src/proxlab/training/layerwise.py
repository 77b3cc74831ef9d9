"""The runner's shell around `rungs.py`: one rung an epoch, with its logs, checkpoints and DDP."""

import math
from typing import Any

from pytorch_lightning import Trainer

from proxlab.errors import require
from proxlab.solvers.network import Network
from proxlab.training.base import Training
from proxlab.training.log_gap import Team
from proxlab.training.rungs import Budget, RungTraining

ROWS_A_RUNG = 50
"""The most losses that a rung logs. A step may take only a millisecond, so a row for each would slow it."""


class Layerwise(Training):
    """Logs `train/loss`, the mean gap on the training signals, and after each rung `val_log10_gap`."""

    solver: Network

    def __init__(self, solver: Network, evaluations: int = 400, signals: int = 3000, seed: int = 0) -> None:
        super().__init__(solver)
        self.budget = Budget(evaluations, signals, seed)
        self.automatic_optimization = False
        self.rungs_trained = 0
        self.steps_taken = 0
        """Over all rungs. Lightning's own count has one step a rung."""
        solver.separate_rungs()  # now, as DDP and a checkpoint need every weight before the fit starts

    def trainer_options(self) -> dict[str, Any]:
        return {"max_epochs": len(self.solver.stacks), "limit_val_batches": 0}

    def require_enough_budget(self, trainer: Trainer) -> None:
        rungs, epochs = len(self.solver.stacks), trainer.max_epochs or 0
        too_low = {
            "fast_dev_run": getattr(trainer, "fast_dev_run", False) and rungs > 1,
            "max_epochs": 0 <= epochs < rungs,
            "max_steps": trainer.max_steps == 0,
            "limit_train_batches": trainer.limit_train_batches < 1,
        }
        for key, stops_early in too_low.items():
            require(
                not stops_early,
                f"trainer.{key} would leave rungs untrained: depth={self.solver.depth} takes {rungs} epochs "
                "of one batch. For a shorter run, lower depth or solver.training.evaluations",
            )

    def configure_optimizers(self) -> None:
        """BFGS lives for one rung, so there is no state for Lightning to keep."""

    def problems(self) -> tuple[Any, Any]:
        """Those to train and to validate on."""
        splits = self.trainer.datamodule.splits  # type: ignore[attr-defined]
        return splits.train.problem, splits.val.problem

    def on_fit_start(self) -> None:
        train, val = (problem.to(self.device) for problem in self.problems())
        team = Team(self.global_rank, self.trainer.world_size)
        self.rung_training = RungTraining(self.solver, train, val, self.budget, team)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["steps_taken"] = self.steps_taken

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.rungs_trained = checkpoint["epoch"] + 1
        self.steps_taken = checkpoint.get("steps_taken", self.rungs_trained)  # 0.1.0 logged a step a rung

    def on_fit_end(self) -> None:
        """Whether a time limit or a callback will stop the fit too soon cannot be known before it."""
        rungs = len(self.solver.stacks)
        require(
            self.rungs_trained >= rungs,
            f"training was stopped after {self.rungs_trained} of the {rungs} rungs of "
            f"depth={self.solver.depth}: lower depth, or relax trainer.max_time or early stopping",
        )

    def training_step(self, batch: Any) -> None:
        depth = self.solver.rungs()[self.current_epoch].depth
        asked = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        every = max(asked, math.ceil(self.budget.at(depth) / ROWS_A_RUNG))

        def on_step(step: int, log_gap: float) -> None:
            if step % every == 0:
                self._log_row(depth, {"train/loss": math.exp(log_gap)})
            self.steps_taken += 1

        log_gap = self.rung_training.train(self.current_epoch, on_step)
        scores = {"rung": float(depth), "val_log10_gap": log_gap / math.log(10)}
        self.log_dict(scores, prog_bar=True, logger=False)  # for callbacks
        self._log_row(depth, scores)
        self.steps_taken += 1
        self.rungs_trained = self.current_epoch + 1
        if self.rungs_trained >= len(self.solver.stacks):
            self.trainer.should_stop = True  # a higher max_epochs has nothing more to train

    def _log_row(self, depth: int, values: dict[str, float]) -> None:
        if self.logger:
            self.logger.log_metrics({**values, "depth": depth, "epoch": self.current_epoch}, self.steps_taken)
