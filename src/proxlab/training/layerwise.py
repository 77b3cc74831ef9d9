"""Unsupervised training of an unrolled network, one rung an epoch."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from proxlab.errors import DivergedError, require
from proxlab.problems.tv import Regression
from proxlab.solvers.exact import optimum
from proxlab.solvers.network import Network
from proxlab.training.base import Training

LAMS_IN_RANGE = 16
HISTORY = 30
VALIDATE_EVERY = 5


class LogGap:
    """The logarithm of the mean gap over some signals; for a range of lam, its mean over the range."""

    def __init__(self, problem: Regression, lam_range: Any, limit: int) -> None:
        self.groups = 1 if lam_range is None else LAMS_IN_RANGE
        count = min(len(problem), max(limit // self.groups, 1)) * self.groups
        problem = problem[torch.arange(count) * len(problem) // count]
        if lam_range is not None:
            lams = problem.mu.new_tensor(np.geomspace(*lam_range, self.groups)).repeat(count // self.groups)
            problem = replace(problem, mu=lams * problem.lam_scale())
        best = optimum(problem)
        self.problem = problem
        # Measured from just under the optimum, so that the logarithm is always defined.
        self.bound = problem.objective(best.u) - best.gap - problem.rounding()

    def __call__(self, network: Network) -> Tensor:
        gaps = self.problem.objective(network(self.problem)) - self.bound
        return gaps.view(-1, self.groups).mean(0).clamp_min(1e-300).log().mean()


class Layerwise(Training):
    """Each rung starts from the one before, and minimises its last layer's log gap by full-batch L-BFGS.

    It keeps the weights that do best on validation data. Those it was given are candidates, and so
    is the algorithm itself, so that no rung is worse there than either.
    """

    solver: Network

    def __init__(self, solver: Network, iterations: int = 200, max_signals: int = 4000) -> None:
        super().__init__(solver)
        for key, value in {"iterations": iterations, "max_signals": max_signals}.items():
            require(isinstance(value, int) and value >= 1, f"solver.training.{key}={value} must be 1 or more")
        self.iterations, self.max_signals = iterations, max_signals
        self.automatic_optimization = False

    def trainer_options(self) -> dict[str, Any]:
        return {"max_epochs": len(self.solver.stacks), "limit_val_batches": 0, "log_every_n_steps": 1}

    def configure_optimizers(self) -> None:
        """SciPy's L-BFGS lives for one rung; on so few weights it is many times quicker than torch's."""

    def on_fit_start(self) -> None:
        train, val, _ = self.trainer.datamodule.splits  # type: ignore[attr-defined]
        require(len(train) and len(val), "a network needs at least 2 training signals: raise data.n_train")
        self.train_loss, self.val_loss = (
            LogGap(split.problem.to(self.device), self.solver.lam_range, self.max_signals)
            for split in (train, val)
        )

    def training_step(self, batch: Any) -> None:
        rungs = self.solver.rungs()
        rung = rungs[self.current_epoch]
        given = _weights_of(rung)
        starts = [given, np.zeros_like(given)]
        if self.current_epoch:
            grown = _weights_of(rungs[self.current_epoch - 1])
            starts.append(np.pad(grown, (0, len(given) - len(grown))))
        loss = self._fit(rung, starts)
        if not math.isfinite(loss):
            raise DivergedError(f"the network of depth {rung.depth} gives NaN or infinity")
        self.log_dict({"rung": float(rung.depth), "val_log10_gap": loss / math.log(10)}, prog_bar=True)

    def _fit(self, rung: Network, starts: list[np.ndarray]) -> float:
        """Descend from the best of `starts`; leave the best weights in the rung and return their loss."""
        parameters = list(rung.parameters())
        flat = parameters_to_vector(parameters).detach()
        torch.nn.utils.vector_to_parameters(flat, parameters)  # they are views of `flat` from here on
        best_loss, best, count = math.inf, starts[0], 0

        @torch.no_grad()
        def consider(weights: np.ndarray) -> None:
            nonlocal best_loss, best
            flat.copy_(torch.from_numpy(weights))
            loss = float(self.val_loss(rung))
            if loss < best_loss:
                best_loss, best = loss, weights.copy()

        def after_iteration(weights: np.ndarray) -> None:
            nonlocal count
            count += 1
            if count % VALIDATE_EVERY == 0:
                consider(weights)

        def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            flat.copy_(torch.from_numpy(weights))
            loss = self.train_loss(rung)
            if not loss.isfinite():
                return 1e3, np.zeros_like(weights)  # above any logarithm, so the line search steps back
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            return loss.item(), torch.cat([g.reshape(-1) for g in gradients]).numpy(force=True)

        for start in starts:
            consider(start)
        limits = {"maxiter": self.iterations, "maxfun": 2 * self.iterations, "ftol": 0, "gtol": 0}
        options = {"maxcor": HISTORY, **limits}
        end = minimize(
            loss_and_gradient, best, jac=True, method="L-BFGS-B", callback=after_iteration, options=options
        )
        consider(end.x)
        flat.copy_(torch.from_numpy(best))
        return best_loss


def _weights_of(network: Network) -> np.ndarray:
    return parameters_to_vector(network.parameters()).numpy(force=True)
