"""Unsupervised training of an unrolled network, rung by rung. `fit` and the runner both call this."""

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import zip_longest

import torch
from torch import Tensor, nn

from proxlab.errors import DivergedError, require
from proxlab.problems.tv import Regression
from proxlab.solvers.network import Network
from proxlab.training import bfgs
from proxlab.training.log_gap import ALONE, LogGap, Team, resample

VALIDATE_EVERY = 10
"""BFGS steps between two looks at the validation data."""
FULL_BUDGET_DEPTH = 5
THREADED_ENTRIES = 2**16
"""Below this one thread is quicker, and gives the same weights however the cores are shared out."""
GRADIENT_BITS = 22
"""Of a gradient's largest entry: about float32's, and far above the rounding error of its sums."""


@dataclass(frozen=True)
class Budget:
    """A rung may compute its gradient `evaluations` times on `signals` signals, which `seed` draws."""

    evaluations: int
    signals: int
    seed: int

    def __post_init__(self) -> None:
        for key, value in {"evaluations": self.evaluations, "signals": self.signals}.items():
            require(isinstance(value, int) and value >= 2, f"solver.training.{key}={value} must be 2 or more")

    def at(self, depth: int) -> int:
        """The evaluations of a rung. Deeper ones cost more each, so they get fewer."""
        return math.ceil(self.evaluations * min(FULL_BUDGET_DEPTH / depth, 1) ** 0.5)


class RungTraining:
    """Each rung starts from the one before, and minimises its last layer's log gap by full-batch BFGS.

    It keeps the weights that do best on validation data, and is never worse on `val` than with the
    layers that it trains at zero, where plain ones are its algorithm.
    """

    def __init__(
        self, network: Network, train: Regression, val: Regression, budget: Budget, team: Team = ALONE
    ) -> None:
        require(len(train) and len(val), "a network needs at least 2 training signals: raise data.n_train")
        network.separate_rungs()
        self.network, self.budget = network, budget
        train, val = map(_posed_alone, (train, val))
        # Its own stream: a resumed run, and every process of a parallel one, must draw the same signals.
        generator = torch.Generator().manual_seed(budget.seed)
        mixed_train = resample(train, budget.signals, generator)
        mixed_val = resample(val, budget.signals // 2, generator)
        self.train_loss, self.val_loss, self.measured_val_loss = (
            LogGap(problem, network.lam_range, team) for problem in (mixed_train, mixed_val, val)
        )
        # The same in every process: with other threads one would round otherwise, and leave the team's path.
        self.threaded = mixed_train.x.numel() / team.size > THREADED_ENTRIES

    def train(self, index: int, on_step: Callable[[int, float], None] = lambda *_: None) -> float:
        """Train the rung at `index`, after those below it, and return its log gap on the validation split.

        `on_step` is given the number and the training log gap of each step. Step 0 is the start.
        """
        *earlier, rung = self.network.rungs()[: index + 1]
        if earlier and not any(weight.any() for weight in rung.layers.parameters()):
            rung.grow_from(earlier[-1])
        kept = _keep_layers(rung, earlier[-1]) if earlier else []
        evaluations = math.ceil(self.budget.at(rung.depth) * (rung.deep_share if kept else 1))
        threads = torch.get_num_threads()
        torch.set_num_threads(threads if self.threaded else 1)
        try:
            return self._train(rung, earlier, evaluations, on_step)
        finally:
            torch.set_num_threads(threads)
            for weight in kept:
                weight.requires_grad_()

    def _train(
        self, rung: Network, earlier: list[Network], evaluations: int, on_step: Callable[[int, float], None]
    ) -> float:
        vector = WeightVector([weight for weight in rung.parameters() if weight.requires_grad])

        @torch.no_grad()
        def score(weights: Tensor, loss: LogGap = self.val_loss) -> float:
            vector.write(weights)
            return float(loss(rung).nan_to_num(math.inf, math.inf))

        def lowest(candidates: list[Tensor], loss: LogGap) -> tuple[Tensor, float]:
            return min(((weights, score(weights, loss)) for weights in candidates), key=lambda pair: pair[1])

        def loss_and_gradient(weights: Tensor) -> tuple[float, Tensor]:
            vector.write(weights)
            loss = self.train_loss(rung)
            return loss.item(), _coarse(self.train_loss.team.total(vector.gradient(loss)))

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
        best, best_score = lowest(starts, self.val_loss)
        path: Iterable[tuple[Tensor, float]]
        if evaluations > 1:
            path = bfgs.descend(loss_and_gradient, best, evaluations)
        else:  # too few for a step, so no gradient is needed
            path = [(best, score(best, self.train_loss))]
        for step, (weights, loss) in enumerate(path):
            on_step(step, loss)
            if step and step % VALIDATE_EVERY == 0 and (latest := score(weights)) < best_score:
                best, best_score = weights, latest
        if weights is not best and score(weights) < best_score:
            best = weights
        best, loss = lowest([best, algorithm], self.measured_val_loss)
        vector.write(best)
        if loss == math.inf:
            raise DivergedError(f"the network of depth {rung.depth} gives NaN or infinity")
        return loss


def _keep_layers(rung: Network, below: Network) -> list[nn.Parameter]:
    """Give `rung` the layers that it keeps as they are, and return the weights that this has frozen."""
    kept = rung.layers[: rung.kept_layers(below.depth)]
    kept.load_state_dict(below.layers[: len(kept)].state_dict())
    frozen = [weight for weight in kept.parameters() if weight.requires_grad]
    kept.requires_grad_(False)
    return frozen


def _coarse(gradient: Tensor) -> Tensor:
    """Without the last digits, which depend on how processes and threads shared out the sum.

    BFGS would amplify them, within a few hundred steps, to a different network.
    """
    _, exponent = math.frexp(float(gradient.abs().max()))
    unit = max(math.ldexp(1.0, exponent - GRADIENT_BITS), sys.float_info.min)
    return (gradient / unit).round() * unit


def _posed_alone(problem: Regression) -> Regression:
    """With mu computed again. Its last digit depends on the rows posed with it, which BFGS amplifies."""
    return problem if problem.lam is None else problem.with_data(problem.x)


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
