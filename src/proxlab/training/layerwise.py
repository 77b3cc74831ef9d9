"""Unsupervised training of an unrolled network, one rung an epoch."""

import math
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn

from proxlab.errors import DivergedError, require
from proxlab.solvers.network import Network
from proxlab.training import bfgs
from proxlab.training.base import Training
from proxlab.training.log_gap import LogGap, resample

VALIDATE_EVERY = 10
"""BFGS steps between two looks at the validation data."""
FULL_BUDGET_DEPTH = 5
THREADED_ENTRIES = 2**16
"""Below this one thread is quicker, and gives the same weights however the cores are shared out."""


class Layerwise(Training):
    """Each rung starts from the one before, and minimises its last layer's log gap by full-batch BFGS.

    A rung may compute its gradient `evaluations` times on `signals` signals; beyond depth 5, fewer times
    by the square root of the depth. It keeps the weights that do best on validation data, and is never
    worse on the validation split than its algorithm.
    """

    solver: Network

    def __init__(self, solver: Network, evaluations: int = 400, signals: int = 3000, seed: int = 0) -> None:
        super().__init__(solver)
        for key, value in {"evaluations": evaluations, "signals": signals}.items():
            require(isinstance(value, int) and value >= 2, f"solver.training.{key}={value} must be 2 or more")
        self.evaluations, self.signals, self.seed = evaluations, signals, seed
        self.automatic_optimization = False
        self.rungs_trained = 0
        solver.separate_rungs()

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

    def on_fit_start(self) -> None:
        splits = self.trainer.datamodule.splits  # type: ignore[attr-defined]
        train, val = splits.train.problem.to(self.device), splits.val.problem.to(self.device)
        require(len(train) and len(val), "a network needs at least 2 training signals: raise data.n_train")
        # Its own stream: a resumed run, and every process of a parallel one, must draw the same signals.
        generator = torch.Generator().manual_seed(self.seed)
        self.train_loss, self.val_loss, self.measured_val_loss = (
            LogGap(problem, self.solver.lam_range)
            for problem in (
                resample(train, self.signals, generator),
                resample(val, self.signals // 2, generator),
                val,
            )
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.rungs_trained = checkpoint["epoch"] + 1

    def on_fit_end(self) -> None:
        """Whether a time limit or a callback will stop the fit too soon cannot be known before it."""
        rungs = len(self.solver.stacks)
        require(
            self.rungs_trained >= rungs,
            f"training was stopped after {self.rungs_trained} of the {rungs} rungs of "
            f"depth={self.solver.depth}: lower depth, or relax trainer.max_time or early stopping",
        )

    def training_step(self, batch: Any) -> None:
        threads = torch.get_num_threads()
        torch.set_num_threads(threads if self.train_loss.problem.x.numel() > THREADED_ENTRIES else 1)
        try:
            self._train_rung()
        finally:
            torch.set_num_threads(threads)
        self.rungs_trained = self.current_epoch + 1
        if self.rungs_trained >= len(self.solver.stacks):
            self.trainer.should_stop = True  # a higher max_epochs has nothing more to train

    def _train_rung(self) -> None:
        *earlier, rung = self.solver.rungs()[: self.current_epoch + 1]
        vector = WeightVector([weight for weight in rung.parameters() if weight.requires_grad])

        @torch.no_grad()
        def score(weights: Tensor, loss: LogGap = self.val_loss) -> float:
            vector.write(weights)
            return float(loss(rung).nan_to_num(math.inf, math.inf))

        def loss_and_gradient(weights: Tensor) -> tuple[float, Tensor]:
            vector.write(weights)
            loss = self.train_loss(rung)
            return loss.item(), vector.gradient(loss)

        given = vector.read()
        _reset_layers(rung)
        algorithm = vector.read()
        starts = [given, algorithm]
        grown = list(earlier[-1].layers) if earlier else []
        if earlier:
            rung.own_weights().load_state_dict(earlier[-1].own_weights().state_dict())
        for filler in rung.fillers(grown):
            _reset_layers(rung)
            for layer, source in zip_longest(rung.layers, grown, fillvalue=filler):
                layer.load_state_dict(source.state_dict(), strict=False)
            starts.append(vector.read())
        best = weights = min(starts, key=score)
        best_score = score(best)
        budget = math.ceil(self.evaluations * min(FULL_BUDGET_DEPTH / rung.depth, 1) ** 0.5)
        for count, weights in enumerate(bfgs.descend(loss_and_gradient, best, budget), 1):
            if count % VALIDATE_EVERY == 0 and (latest := score(weights)) < best_score:
                best, best_score = weights, latest
        best = min(best, weights, key=score)
        best = min(best, algorithm, key=lambda weights: score(weights, self.measured_val_loss))
        loss = score(best, self.measured_val_loss)
        if loss == math.inf:
            raise DivergedError(f"the network of depth {rung.depth} gives NaN or infinity")
        self.log_dict({"rung": float(rung.depth), "val_log10_gap": loss / math.log(10)}, prog_bar=True)


class WeightVector:
    """Parameters of any floating type as the one float64 vector that BFGS works on."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self.parameters = parameters
        self.flat = self.read()
        self.narrow = []
        # A float64 parameter becomes a view of the vector, so that one copy writes all of them.
        for parameter, part in zip(parameters, self.flat.split([p.numel() for p in parameters]), strict=True):
            if parameter.dtype == self.flat.dtype:
                parameter.data = part.view_as(parameter)
            else:
                self.narrow.append((parameter.data, part.view_as(parameter)))

    def read(self) -> Tensor:
        return _joined(self.parameters).detach()

    def write(self, weights: Tensor) -> None:
        self.flat.copy_(weights)
        for parameter, part in self.narrow:
            parameter.copy_(part)

    def gradient(self, loss: Tensor) -> Tensor:
        return _joined(torch.autograd.grad(loss, self.parameters, materialize_grads=True))


def _joined(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors]).double()


@torch.no_grad()
def _reset_layers(rung: Network) -> None:
    """With its parameters at zero, a layer takes the algorithm's step."""
    for weight in rung.layers.parameters():
        if weight.requires_grad:
            weight.zero_()
