"""What the benchmark needs of every way to train."""

from typing import Any

from pytorch_lightning import LightningModule, Trainer

from proxlab.solvers.base import Solver


class Training(LightningModule):
    """Trains `solver` in place, on `self.trainer.datamodule` (a `ProblemData`).

    After `Trainer.fit` the solver holds the weights selected on validation data. All progress lives in
    the checkpoint, so that a fit resumed from the end of any epoch ends where an unbroken one does.
    A loss that is not finite raises `DivergedError`.
    """

    def __init__(self, solver: Solver) -> None:
        super().__init__()
        self.solver = solver

    def trainer_options(self) -> dict[str, Any]:
        """This method's arguments to `Trainer`: `max_epochs` and the like."""
        raise NotImplementedError

    def require_enough_budget(self, trainer: Trainer) -> None:
        """Refuse a trainer whose limits this method cannot work with."""

    def outcome(self, logged: dict[str, float]) -> dict[str, int]:
        """What the run records of a finished fit. Under DDP only the `logged` values reach this process."""
        return {}
