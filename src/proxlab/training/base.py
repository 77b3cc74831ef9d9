"""What the benchmark needs of every way to train."""

from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Timer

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


def timers(trainer: Trainer) -> list[Timer]:
    """The callbacks that end training by the clock, as `max_time` does."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return [timer for timer in callbacks if isinstance(timer, Timer) and timer.time_remaining() is not None]


def share_of_time_used(trainer: Trainer) -> float:
    times = [(timer.time_elapsed(), timer.time_remaining() or 0) for timer in timers(trainer)]
    return max((used / max(used + left, 1e-9) for used, left in times), default=0.0)
