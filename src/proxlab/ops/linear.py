"""Linear operators. Each acts on a batch: the first axis counts signals."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.conjugate_gradients import conjugate_gradients
from proxlab.ops.record import Record
from proxlab.ops.tv.jumps import StoredJumps

CG_STEPS = 6
"""A solver repeats its data step from where it left off, so each need not be exact."""
LONGEST_CONVOLUTION = 2**15
"""Its matrix then takes 8 GB."""
ADJOINT_TOLERANCE = 1e-3
"""It allows for float32. An adjoint that is only nearly right fails by more."""


@dataclass(frozen=True, eq=False)
class Operator(Record, ABC):
    """A, its adjoint and its norm."""

    @abstractmethod
    def __call__(self, u: Tensor) -> Tensor: ...

    @abstractmethod
    def adjoint(self, r: Tensor) -> Tensor: ...

    @cached_property
    @abstractmethod
    def squared_norm(self) -> float:
        """ρ = ‖A‖²."""

    def damped_inverse(self, r: Tensor, damping: Tensor) -> Tensor:
        """The v with (AᵀA + damping)·v = Aᵀr, by default roughly. There is one damping a sample."""
        unit = self.squared_norm  # without it, the steps would need ‖A‖⁶ to fit in float32

        def normal(v: Tensor) -> Tensor:
            return (self.adjoint(self(v)) + damping * v) / unit

        return conjugate_gradients(normal, self.adjoint(r) / unit, CG_STEPS)

    def safely_whitened(self, r: Tensor, damping: Tensor) -> Tensor:
        """Kr, for a K as near to (AAᵀ + damping)⁻¹ as is cheap, and never larger."""
        return r / (self.squared_norm + damping)


@dataclass(frozen=True, eq=False)
class Dense(Operator):
    """A matrix of shape (m, k)."""

    matrix: Tensor

    def __call__(self, u: Tensor) -> Tensor:
        return u @ self.matrix.T

    def adjoint(self, r: Tensor) -> Tensor:
        return r @ self.matrix

    @cached_property
    def squared_norm(self) -> float:
        m, k = self.matrix.shape
        gram = self.gram if k <= m else self.matrix @ self.matrix.T
        return float(torch.linalg.eigvalsh(gram)[-1:].sum())

    @cached_property
    def gram(self) -> Tensor:
        return self.matrix.T @ self.matrix

    def gram_with_differences(self, beta: float) -> tuple[Tensor, Tensor]:
        """AᵀA + βDᵀD, and the matrix D."""
        d = torch.eye(len(self.gram)).to(self.gram).diff(dim=0)
        return self.gram + beta * d.T @ d, d

    @cached_property
    def pinv(self) -> "Dense":
        return Dense(torch.linalg.pinv(self.matrix))

    @cached_property
    def synthesis(self) -> "Dense":
        """AL, with L the cumulative sum: the operator on z, for u = Lz."""
        return Dense(self.matrix.flip(1).cumsum(1).flip(1))

    @cached_property
    def jumps(self) -> StoredJumps:
        return StoredJumps(self.synthesis.matrix)


@dataclass(frozen=True, eq=False)
class Convolution(Dense):
    """The full convolution with `kernel`. At the lengths of fMRI, BLAS on its matrix beats an FFT."""

    kernel: Tensor

    @classmethod
    def full(cls, kernel: Tensor, k: int) -> "Convolution":
        """For signals of length k; the output has k + len(kernel) − 1 entries."""
        require(
            k <= LONGEST_CONVOLUTION,
            f"a Convolution stores its matrix, so k={k} is too long: use a sparse one",
        )
        return cls(toeplitz(kernel, k + len(kernel) - 1, k, 0), kernel)


class Product(torch.autograd.Function):
    """`multiply(values, transposed)` with derivatives of every order: a linear map's is its adjoint."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, multiply: Callable[[Tensor, bool], Tensor], transposed: bool
    ) -> Tensor:
        ctx.multiply, ctx.transposed = multiply, transposed
        # Autocast would make a sparse product fail on a CPU, and round it to 16 bits on a GPU.
        with torch.autocast(values.device.type, enabled=False):
            return multiply(values.detach(), transposed)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return Product.apply(gradient, ctx.multiply, not ctx.transposed), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return Product.apply(tangents[0], ctx.multiply, ctx.transposed)


def require_adjoint(
    operator: Operator, u: Tensor, noise: Tensor, name: str, tolerance: float = ADJOINT_TOLERANCE
) -> None:
    """Check ⟨Au, r⟩ = ⟨u, Aᵀr⟩. u and `noise`, which is shaped like Au, have standard normal entries."""
    x = operator(u)
    length = x.double().norm()
    # For r = noise, ⟨Au, r⟩ is only about ‖Au‖, and is compared with that small size.
    # r = Au is the one that shows a wrong factor.
    for r, size in (noise, length), (x, length**2):
        there, here = (x.double() * r).sum(), (u.double() * operator.adjoint(r)).sum()
        require(
            (there - here).abs() <= tolerance * size,
            f"the adjoint of {name} is wrong: ⟨Au, r⟩ is {there:.6g}, "
            f"but ⟨u, Aᵀr⟩ differs by {here - there:.3g}",
        )


@torch.no_grad()
def largest_eigenvalue(normal: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> float:
    """Of a symmetric map that is not negative, by power iteration."""
    for _ in range(steps):
        start = normal(start / start.norm())
    return float(start.norm())


@torch.no_grad()
def largest_ritz_value(normal: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> float:
    """The same by Lanczos's iteration, which needs less than half as many steps."""
    tridiagonal = start.new_zeros(steps + 1, steps + 1)
    previous, q = torch.zeros_like(start), start / start.norm()
    for k in range(steps):
        z = normal(q) - tridiagonal[k - 1, k] * previous
        tridiagonal[k, k] = (z * q).sum()
        z -= tridiagonal[k, k] * q
        tridiagonal[k + 1, k] = tridiagonal[k, k + 1] = z.norm()
        previous, q = q, z / tridiagonal[k + 1, k].clamp(min=torch.finfo(z.dtype).tiny)
    return float(torch.linalg.matrix_norm(tridiagonal[:, :-1].cpu(), 2))


def toeplitz(kernel: Tensor, rows: int, columns: int, lead: int) -> Tensor:
    """T[i, j] = kernel[i − j + lead], and 0 beyond the kernel. Differentiable in the kernel."""
    before = columns - 1 - lead
    diagonals = torch.nn.functional.pad(kernel, (before, rows + columns - 1 - before - len(kernel)))
    return diagonals.unfold(0, columns, 1).flip(1)


def diff_adjoint(v: Tensor) -> Tensor:
    """Dᵀv along the last axis, for D = `Tensor.diff`."""
    return -torch.nn.functional.pad(v, (1, 1)).diff()


def differences(u: Tensor) -> Tensor:
    """Du over all axes of images (n, *shape), as (n, axes, *shape) with a 0 at each line's end."""
    ends = {axis: u.narrow(axis, -1, 1) for axis in range(1, u.ndim)}
    return torch.stack([u.diff(dim=axis, append=end) for axis, end in ends.items()], 1)


def differences_adjoint(p: Tensor) -> Tensor:
    """Dᵀp, for a p laid out as `differences` gives it."""
    first, *others = [edges.roll(1, axis) - edges for axis, edges in enumerate(p.unbind(1), 1)]
    return sum(others, first)
