"""A user's A, x and mu as a problem of TV regression, and its results in the form in which x came."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from proxlab.errors import require
from proxlab.ops.arrays import as_tensor, like
from proxlab.ops.blur import Blur
from proxlab.ops.linear import Dense
from proxlab.ops.matrix_free import is_matrix_free, matrix_free, of_array, with_gradient
from proxlab.ops.torch_operator import is_differentiated, is_transformed
from proxlab.problems.tv import MatrixFreeRegression, Regression, TVRegression, checked_batch, checked_matrix
from proxlab.problems.tv2d import ImageRegression

LONG, FEW = 512, 1 / 64
"""From this k on, with fewer signals than this share of k, the k × k Gram matrix does not repay itself."""


@dataclass(frozen=True)
class Given:
    problem: Regression
    """Outside autograd's graph, with one axis of samples."""
    followed: Regression
    """The same inside it. It shares the operator of `problem`, unless A requires a gradient."""
    batch: tuple[int, ...]
    """The axes of x that count its samples."""
    kind: Any
    """Results are tensors on its device if this is a tensor, and else arrays."""

    @classmethod
    def of(cls, A: Any, x: Any, mu: Any) -> "Given":
        require(
            not is_transformed(), "solve_tv, tv_path and lam_max work with torch.autograd, not torch.func"
        )
        samples = as_tensor(x, "x")
        A = A.matrix if isinstance(A, Dense) else A
        is_array = isinstance(A, Tensor) and not is_matrix_free(A)
        require(
            not is_array or unpack_dual(A).tangent is None,
            "A has only backward derivatives, not forward ones",
        )
        if isinstance(A, Blur):
            problem, followed = _of_blur(A, x, mu, samples.device)
        elif is_matrix_free(A):
            problem, followed = _of_products(A, x, mu, samples.shape[-1] if samples.ndim else 0)
        else:
            problem, followed = _of_array(A, x, mu)
        wants_gradient = isinstance(mu, Tensor) and is_differentiated(mu)
        batch = samples.shape[: samples.ndim - len(problem.shape)]
        return cls(problem, followed, tuple(batch), samples if wants_gradient else x)

    def for_user(self, values: Tensor, axis: int = 0) -> Any:
        """A result whose `axis` counts the samples."""
        shaped = values.reshape((*values.shape[:axis], *self.batch, *values.shape[axis + 1 :]))
        return shaped.to(self.kind.device) if isinstance(self.kind, Tensor) else like(self.kind, shaped)


def lam_max(A: Any, x: Any) -> Any:
    """The smallest mu for which the solution is constant. A is as for `solve_tv`; x (n, m) gives (n,)."""
    given = Given.of(A, x, 0.0)
    return given.for_user(given.followed.lam_max())


def _of_array(A: Any, x: Any, mu: Any) -> tuple[Regression, Regression]:
    matrix = checked_matrix(A)
    signals, weights = checked_batch(x, mu, matrix.shape[:1], matrix.shape)
    matrix, k = matrix.to(signals.device), matrix.shape[1]
    problem: Regression
    if signals.is_cpu and k >= LONG and len(signals) < FEW * k:
        problem = MatrixFreeRegression(of_array(matrix), signals.detach(), weights.detach())
    else:
        problem = TVRegression(Dense(matrix), signals.detach(), weights.detach())
    if isinstance(A, Tensor) and A.requires_grad:
        return problem, TVRegression(Dense(matrix + (A - A.detach()).to(matrix)), signals, weights)
    return problem, replace(problem, x=signals, mu=weights)


def _of_products(A: Any, x: Any, mu: Any, m: int) -> tuple[Regression, Regression]:
    operator = matrix_free(A, m)
    signals, weights = (part.cpu() for part in checked_batch(x, mu, operator.shape[:1], operator.shape))
    problem = MatrixFreeRegression(operator, signals.detach(), weights.detach())
    return problem, MatrixFreeRegression(with_gradient(operator, A), signals, weights)


def _of_blur(A: Blur, x: Any, mu: Any, device: torch.device) -> tuple[Regression, Regression]:
    images, weights = checked_batch(x, mu, A.gains.shape, A.gains.shape)
    gains = A.gains.to(device, torch.float64)
    blur = replace(A, gains=gains.detach())
    followed = replace(A, gains=gains) if gains.requires_grad else blur
    problem = ImageRegression(blur, images.detach(), weights.detach())
    return problem, replace(problem, operator=followed, x=images, mu=weights)
