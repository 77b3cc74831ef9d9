"""`solve_tv`: certified solutions for a user's own operator and signals."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.arrays import as_tensor, require_one_layout
from proxlab.ops.matrix_free import fixed_noise
from proxlab.ops.tv.prox import require_tol
from proxlab.problems.given import Given
from proxlab.problems.tv import Regression
from proxlab.solvers.saved import Model
from proxlab.solvers.tv.derivative import with_derivative
from proxlab.solvers.tv.exact import Solution, optimum

SAME_OPERATOR = 1e-6
"""The relative difference in their responses to noise, up to which two operators count as one."""


def solve_tv(A: Any, x: Any, mu: Any, tol: float | None = None, warm_start: Any = None) -> Solution:
    """argmin over u of ½‖x − Au‖² + mu‖Du‖₁ for each signal, with a certificate. Differentiable.

    A: (m, k): an array or a tensor, a sparse matrix, a scipy LinearOperator or a proxlab operator.
    x: (n, m), tensor or array; the results are the same kind, in float64. mu: a number or (n,).
    tol: the relative gap to certify: by default 1e-9, and 1e-6 for the images of a `Blur`.
    warm_start: estimates (n, k), or a model from `load`. It changes the time, never the answer.
    """
    require_tol(tol or 0)
    given = Given.of(A, x, mu)
    u, gap, converged = optimum(given.problem, tol, _start(given, warm_start))
    return Solution(*map(given.for_user, (with_derivative(u, given.problem, given.followed), gap, converged)))


def _start(given: Given, warm_start: Any) -> Tensor | None:
    problem = given.problem
    if warm_start is None:
        return None
    if isinstance(warm_start, Model):
        return _estimate(warm_start, problem)
    if len(problem.shape) == 1:
        require_one_layout(warm_start, "warm_start", *problem.shape)
    start, shape = as_tensor(warm_start, "warm_start").detach().to(problem.x), (*given.batch, *problem.shape)
    require(start.shape == shape, f"warm_start has shape {tuple(start.shape)}, not {shape}")
    return start.reshape(len(problem), *problem.shape)


@torch.no_grad()
def _estimate(model: Model, problem: Regression) -> Tensor:
    trained_for, message = model.template.to(problem.x.device), "the model was trained for another A"
    require(isinstance(trained_for, Regression), message)
    assert isinstance(trained_for, Regression)
    require(trained_for.shape == problem.shape and trained_for.x.shape[1:] == problem.x.shape[1:], message)
    noise = fixed_noise(2, *problem.shape).to(problem.x.device)
    ours, theirs = problem.operator(noise), trained_for.operator(noise)
    require((ours - theirs).norm() <= SAME_OPERATOR * ours.norm(), message)
    posed = replace(trained_for, x=problem.x, mu=problem.mu, lam=None, scale=None)
    return model.solver.to(problem.x.device)(posed)
