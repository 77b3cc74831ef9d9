"""TV regression: P(u) = ½‖x − Au‖² + μ‖Du‖₁."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from proxlab.errors import is_number, require, require_choice
from proxlab.ops.arrays import as_tensor, epsilon_of, one_a_signal, require_one_layout
from proxlab.ops.linear import Dense, Operator
from proxlab.ops.matrix_free import MatrixFree, is_matrix_free
from proxlab.ops.tv.jumps import Jumps, without_rounded_level
from proxlab.ops.tv.prox import prox_tensor_rows
from proxlab.problems.base import Problem

EPS = torch.finfo(torch.float64).eps
MOST_ROUNDINGS = 8192
"""Errors in longer sums mostly cancel. Counting each would lift the floor far above the tolerance."""


def dot(a: Tensor, b: Tensor) -> Tensor:
    """The inner product of each pair of samples, (n,)."""
    return torch.linalg.vecdot(a.flatten(1), b.flatten(1))


def per_sample(values: Tensor, samples: Tensor) -> Tensor:
    """(n,) values, shaped to broadcast against the samples."""
    return values.view(-1, *[1] * (samples.ndim - 1))


def require_lam(lam: Any) -> None:
    require(is_number(lam) and lam > 0, f"lam={lam} must be a number above 0: a fraction of λmax")


@dataclass(frozen=True, eq=False)
class Regression(Problem, ABC):
    """Least squares plus mu times a total variation, in float64. Methods give one value a sample."""

    mu: Tensor
    lam: float | None = None
    """mu as a fraction of λmax, where it was posed as one."""
    scale: float | None = None
    """The λmax that `lam` is a fraction of; None for each signal's own."""

    per_sample: ClassVar[tuple[str, ...]] = ("x", "mu")
    tolerance: ClassVar[float] = 1e-9
    """The relative gap to which the benchmark certifies an optimum."""

    @classmethod
    def pose(cls, operator: Operator, x: Tensor, lam: float, scale: float | None = None) -> Self:
        require_lam(lam)
        return cls(operator, x, x.new_zeros(len(x)), lam, scale).with_data(x)

    def with_data(self, x: Tensor, lam: float | None = None) -> Self:
        share: Any = self.lam if lam is None else lam
        require_lam(share)
        problem = replace(self, x=x, mu=x.new_zeros(len(x)), lam=float(share))
        return replace(problem, mu=share * problem.lam_scale())

    def lam_scale(self) -> Tensor:
        return self.lam_max() if self.scale is None else torch.full_like(self.mu, self.scale)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one u."""

    @abstractmethod
    def variation(self, u: Tensor) -> Tensor:
        """‖Du‖₁."""

    @abstractmethod
    def prox(self, y: Tensor, weight: Tensor) -> Tensor:
        """The differentiable prox of `weight` (n,) times the variation."""

    @abstractmethod
    def lam_max(self) -> Tensor:
        """A mu from which the solution is constant."""

    @abstractmethod
    def gap(self, u: Tensor) -> Tensor:
        """The duality gap: an upper bound on P(u) − P*."""

    def least_squares(self) -> Tensor:
        """A†x, for the problems that runs pose."""
        raise NotImplementedError

    def start(self, kind: str) -> Tensor:
        require_choice("solver.start", kind, ("pinv", "zero"))
        return self.least_squares() if kind == "pinv" else self.x.new_zeros(len(self), *self.shape)

    def objective(self, u: Tensor) -> Tensor:
        residual = self.x - self.operator(u)
        return 0.5 * dot(residual, residual) + self.mu * self.variation(u)

    def certificate(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """The objective and the gap."""
        return self.objective(u), self.gap(u)

    @cached_property
    def flat_response(self) -> Tensor:
        """a = A·1, as a batch of one."""
        return self.operator(self.x.new_ones(1, *self.shape))

    @cached_property
    def level(self) -> Tensor:
        """The best constant u: aᵀx / aᵀa."""
        a = self.flat_response.flatten()
        return self.x.flatten(1) @ (a / (float(a.detach() @ a.detach()) or 1.0))

    def centred(self) -> Tensor:
        """What the best constant u leaves of x. Working on this, an offset costs no digits."""
        return torch.addcmul(self.x, per_sample(self.level, self.x), self.flat_response, value=-1)

    @cached_property
    def _norms(self) -> tuple[Tensor, Tensor]:
        """The rounding error of x, and the norm of the centred x."""
        entries = min(max(self.shape[-1], self.x.shape[-1]), MOST_ROUNDINGS)
        return 8 * EPS * entries * self.x.flatten(1).norm(dim=1), self.centred().flatten(1).norm(dim=1)

    @cached_property
    def flat(self) -> Tensor:
        """Whether a constant u explains x to rounding error, so that λmax is 0."""
        noise, left = self._norms
        return left <= noise

    def rounding(self) -> Tensor:
        """The floor: differences of objectives below this are rounding error."""
        noise, left = self._norms
        return noise * (left + noise)


@dataclass(frozen=True, eq=False)
class SignalRegression(Regression, ABC):
    """Signals: A is (m, k), x is (n, m), and (Du)ᵢ = uᵢ₊₁ − uᵢ."""

    operator: Dense | MatrixFree

    @property
    def jumps(self) -> Jumps:
        return self.operator.jumps

    def residual(self, u: Tensor) -> Tensor:
        return self.x - self.operator(u)

    def variation(self, u: Tensor) -> Tensor:
        return u.diff().abs().sum(1)

    def prox(self, y: Tensor, weight: Tensor) -> Tensor:
        return prox_tensor_rows(y, weight)

    @cached_property
    def flat_response(self) -> Tensor:
        return self.jumps.flat_response[None]

    def lam_max(self) -> Tensor:
        """The smallest mu whose solution is constant: ‖Bᵀx‖∞, for the responses B to each jump."""
        return _peak(self.jumps.pull(self.centred())) * ~self.flat

    def gap(self, u: Tensor) -> Tensor:
        return self.certificate(u)[1]

    def certificate(self, u: Tensor) -> tuple[Tensor, Tensor]:
        r = self.residual(u)
        return self.certificate_from(u, r, self.jumps.pull(r))

    def certificate_from(self, u: Tensor, r: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
        """P(u), and P(u) − (θᵀx − ½‖θ‖²) for θ = s·r⊥: the residual less its part along a, shrunk to fit.

        `pull` is Bᵀr. The gap is summed as ½‖r − θ‖² + mu‖Du‖₁ − θᵀAu, in which nothing large cancels.
        """
        jumps, z = self.jumps, u.diff()
        whole, along = dot(r, r), (r @ jumps.direction).square()
        peak, penalty = _peak(pull), self.mu * z.abs().sum(1)
        s = torch.where(peak <= self.mu, 1.0, self.mu / peak)
        if not self.mu.all():  # then only Bᵀθ = 0 is feasible, which holds to rounding error at best
            s[(self.mu == 0) & (peak <= self._norms[0] * jumps.size / self.shape[0])] = 1
        misfit = 0.5 * torch.lerp(along, whole, (1 - s).square())
        return 0.5 * whole + penalty, (misfit + penalty - s * dot(pull, z)).clamp_min(0)


@dataclass(frozen=True, eq=False)
class TVRegression(SignalRegression):
    """With A as an array, which is what runs and networks use."""

    operator: Dense

    @classmethod
    def pose(cls, operator: Any, x: Tensor, lam: float, scale: float | None = None) -> Self:
        matrix = without_rounded_level(operator.matrix)
        return super().pose(operator if matrix is operator.matrix else Dense(matrix), x, lam, scale)

    @classmethod
    def of(cls, A: Any, x: Any, mu: Any) -> Self:
        """From a user's arrays or tensors, checked. x is (..., m), and is flattened to (n, m)."""
        matrix = checked_matrix(A)
        signals, weights = checked_batch(x, mu, matrix.shape[:1], matrix.shape)
        return cls(Dense(matrix.to(signals.device)), signals.detach(), weights.detach())

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.operator.matrix.shape[1],)

    def residual(self, u: Tensor) -> Tensor:
        return torch.addmm(self.x, u, self.operator.matrix.T, alpha=-1)

    def least_squares(self) -> Tensor:
        return self.operator.pinv(self.x)


@dataclass(frozen=True, eq=False)
class MatrixFreeRegression(SignalRegression):
    """With an A that is used through its products alone."""

    operator: MatrixFree

    @property
    def shape(self) -> tuple[int, ...]:
        return self.operator.shape[1:]


def _peak(values: Tensor) -> Tensor:
    return values.abs().amax(1) if values.shape[1] else values.new_zeros(len(values))


def checked_matrix(A: Any) -> Tensor:
    """A user's dense A in float64, outside autograd's graph."""
    require(not is_matrix_free(A), f"A must be a dense array or tensor here, not a {type(A).__name__}")
    matrix = as_tensor(A, "A").detach().double()
    require(matrix.ndim == 2 and matrix.numel(), f"A must be a matrix (m, k), not {tuple(matrix.shape)}")
    require(matrix.sum().isfinite(), "A holds NaN or infinity")
    return without_rounded_level(matrix, epsilon_of(A))


def checked_batch(x: Any, mu: Any, sample: Sequence[int], of_a: Sequence[int]) -> tuple[Tensor, Tensor]:
    """A user's x as (n, *sample) and mu as (n,), in float64, for an A of shape `of_a`."""
    samples, axes = as_tensor(x, "x").double(), len(sample)
    require(
        samples.shape[-axes:] == tuple(sample),
        f"x has shape {tuple(samples.shape)}, but A {tuple(of_a)} needs (n, {', '.join(map(str, sample))})",
    )
    if axes == 1:
        require_one_layout(x, "x", *sample)
    weights = one_a_signal(mu, samples.flatten(-axes))
    require(samples.sum().isfinite(), "x holds NaN or infinity")
    require(((weights >= 0) & (weights < torch.inf)).all(), "mu must be finite and zero or more")
    return samples.reshape(-1, *sample), weights
