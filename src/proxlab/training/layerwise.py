"""Unsupervised training of an unrolled network, one rung an epoch."""

import math
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from proxlab.errors import DivergedError, require
from proxlab.solvers.network import Network
from proxlab.training import bfgs
from proxlab.training.base import Training
from proxlab.training.log_gap import LogGap, resample

VALIDATE_EVERY = 10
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

    def trainer_options(self) -> dict[str, Any]:
        return {"max_epochs": len(self.solver.stacks), "limit_val_batches": 0}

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

    def training_step(self, batch: Any) -> None:
        threads = torch.get_num_threads()
        torch.set_num_threads(threads if self.train_loss.problem.x.numel() > THREADED_ENTRIES else 1)
        try:
            self._train_rung()
        finally:
            torch.set_num_threads(threads)

    def _train_rung(self) -> None:
        *earlier, rung = self.solver.rungs()[: self.current_epoch + 1]
        parameters = list(rung.layers.parameters())
        given = parameters_to_vector(parameters).detach()
        flat, algorithm = given.clone(), torch.zeros_like(given)
        vector_to_parameters(flat, parameters)  # they are views of `flat` from here on

        @torch.no_grad()
        def score(weights: Tensor, loss: LogGap = self.val_loss) -> float:
            flat.copy_(weights)
            return float(loss(rung).nan_to_num(math.inf, math.inf))

        def loss_and_gradient(weights: Tensor) -> tuple[float, Tensor]:
            flat.copy_(weights)
            loss = self.train_loss(rung)
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            return loss.item(), torch.cat([gradient.reshape(-1) for gradient in gradients])

        starts = [given, algorithm]
        grown = list(earlier[-1].layers) if earlier else []
        for filler in rung.fillers(grown):
            flat.zero_()
            for layer, source in zip_longest(rung.layers, grown, fillvalue=filler):
                layer.load_state_dict(source.state_dict(), strict=False)
            starts.append(flat.clone())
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
