"""What the TV experiments measure beside the curve. A probe makes a table from a solver and its data."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.data.base import ProblemData, Table
from proxlab.data.tv.simulated import Simulated
from proxlab.errors import require
from proxlab.ops.linear import Dense
from proxlab.problems.tv import Regression, TVRegression
from proxlab.solvers.base import Solver
from proxlab.solvers.network import Network
from proxlab.solvers.tv.exact import optimum
from proxlab.solvers.tv.ista import ISTA
from proxlab.solvers.tv.lpgd_lpgd import InexactPGD, InnerISTA

ACCURACIES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
MAX_INNER_DEPTH = 10_000


def norm_ratio(solver: Solver, data: Simulated, sizes: list[int], draws: int) -> Table:
    """‖AL‖²/‖A‖² for square matrices of normal entries."""
    generator = torch.Generator().manual_seed(data.seed)
    ks = [k for k in sizes for _ in range(draws)]
    operators = (Dense(torch.randn(k, k, generator=generator, dtype=torch.float64)) for k in ks)
    return {"k": ks, "ratio": [A.synthesis.squared_norm / A.squared_norm for A in operators]}


@torch.no_grad()
def inner_error(solver: InexactPGD, data: ProblemData) -> Table:
    """For each outer layer, the mean prox objective of the inner network's answer, less its minimum."""
    errors = [_mean_gap(prox, u) for prox, u in _prox_problems(solver, data)]
    return {"layer": list(range(1, len(errors) + 1)), "error": errors}


@torch.no_grad()
def inner_depth(solver: InexactPGD, data: ProblemData) -> Table:
    """The ISTA steps after which that error, over the inputs of all layers, is under each accuracy."""
    layers = [prox for prox, _ in _prox_problems(solver, data)]
    prox = replace(layers[0], x=torch.cat([p.x for p in layers]), mu=torch.cat([p.mu for p in layers]))
    best, ista = prox.objective(optimum(prox).u).mean(), ISTA(depth=MAX_INNER_DEPTH)
    ista.setup(prox)
    depths: list[int] = []
    for depth, u in enumerate(ista.iterates(prox), 1):
        error = prox.objective(u).mean() - best
        depths += [depth for accuracy in ACCURACIES[len(depths) :] if error <= accuracy]
        if len(depths) == len(ACCURACIES):
            break
    return {"accuracy": list(ACCURACIES[: len(depths)]), "inner_depth": depths}


@torch.no_grad()
def across_lam(solver: Solver, data: ProblemData, low: float, high: float, count: int) -> Table:
    """The test gap at `count` evenly spaced lams; for a network of one lam, at that lam."""
    test: Any = data.splits.test.problem
    dedicated = isinstance(solver, Network) and solver.lam_range is None
    lams = [test.lam] if dedicated else np.linspace(low, high, count).tolist()
    problems = (test.with_data(test.x, lam) for lam in lams)
    return {"lam": lams, "gap": [_mean_gap(problem, solver(problem)) for problem in problems]}


@torch.no_grad()
def shift(solver: Solver, data: Simulated, key: str, values: list[float]) -> Table:
    """The test gap when the signals are drawn again with other values of `snr` or `nonzeros`."""
    require(isinstance(data, Simulated), "the shift experiment needs data=simulated")
    gaps = []
    for value in values:
        shifted = copy(data)
        setattr(shifted, key, (value, value))  # both halves, as the validation split is in the first
        vars(shifted).pop("splits", None)
        problem: Any = shifted.splits.test.problem
        gaps.append(_mean_gap(problem, solver(problem)))
    return {key: list(values), "gap": gaps}


def _mean_gap(problem: Regression, u: Tensor) -> float:
    return float((problem.objective(u) - problem.objective(optimum(problem).u)).mean())


def _prox_problems(solver: InexactPGD, data: ProblemData) -> list[tuple[TVRegression, Tensor]]:
    """The denoising problem that each outer layer poses, and the inner network's answer to it."""
    require(isinstance(solver, InexactPGD), "only pgd_ista and lpgd_lpgd have an inner prox to probe")
    problem: Any = data.splits.test.problem
    identity, layers = Dense(torch.eye(*problem.shape).to(problem.x)), []

    def recorded(inner: InnerISTA, y: Tensor, mu: Tensor, *rest: Any) -> Tensor:
        layers.append((TVRegression(identity, y, mu), solver.nested(inner, y, mu, *rest)))
        return layers[-1][1]

    watched: Any = copy(solver)
    watched.nested = recorded
    watched(problem)
    return layers
