"""An operator as it acts on a signal's level and on its jumps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

ROUNDING_STEPS = 16
"""The error of an entry that took a little arithmetic, such as centring, in units of its type's epsilon."""
FLOAT32_ERROR = ROUNDING_STEPS * torch.finfo(torch.float32).eps


def without_rounded_level(matrix: Tensor, epsilon: float = 0.0) -> Tensor:
    """A float64 matrix whose rows sum to 0 but for float32 rounding, with those sums made 0; else itself.

    Such a matrix does not see the level of u. Taken at its word, it would fit noise with a level of
    millions. `epsilon` is that of the type that it came in, which counts where it is coarser.
    """
    row = matrix[len(matrix) // 2]  # one row settles it for most matrices
    if row.sum().abs() > max(epsilon, FLOAT32_ERROR) * row.abs().sum():
        return matrix
    sizes = matrix.abs()
    shares = rounded_shares(matrix.sum(1, keepdim=True), sizes.sum(1, keepdim=True), matrix, epsilon)
    return matrix if shares is None else matrix - shares * sizes


def rounded_shares(sums: Tensor, sizes: Tensor, entries: Tensor, epsilon: float) -> Tensor | None:
    """Each row's sum over the sum of its magnitudes, if all of those are rounding error but not all 0."""
    shares = (sums / sizes).nan_to_num(0.0)
    rounded = 0 < shares.abs().max() <= max(epsilon, FLOAT32_ERROR)
    # Entries with more digits than float32 holds were never rounded to it, so their sums are meant.
    return shares if rounded and (entries.float() == entries).all() else None


class Jumps(ABC):
    """With u = Lz, Au = a·(z₁ + shiftᵀz₂..ₖ) + B z₂..ₖ, where a = A·1 and B is orthogonal to a.

    So the level of u can be solved for apart, which leaves a lasso in the jumps.
    """

    def __init__(self, a: Tensor, k: int, size: Tensor) -> None:
        """`size` is the norm of the terms that were summed into a."""
        norm = a.norm()
        self.hides_level = bool(norm <= ROUNDING_STEPS * torch.finfo(a.dtype).eps * k**0.5 * size)
        if self.hides_level:  # a was rounding error
            a, norm = torch.zeros_like(a), torch.ones_like(norm)
        self.flat_response = a
        self.direction = a / norm
        self.shift = self.along_steps(self.direction) / norm

    @abstractmethod
    def along_steps(self, r: Tensor) -> Tensor:
        """The inner product of r with the response to a unit step, at each of the k − 1 places."""

    @abstractmethod
    def pull(self, r: Tensor) -> Tensor:
        """Bᵀr, for each residual r."""

    @property
    @abstractmethod
    def size(self) -> Tensor:
        """The Frobenius norm of B, or an estimate."""

    def signal(self, level: Tensor, jumps: Tensor) -> Tensor:
        """The u with these jumps whose Au has the component level·a."""
        return torch.cat([(level - jumps @ self.shift)[:, None], jumps], 1).cumsum_(1)


class StoredJumps(Jumps):
    """With B as a matrix, `responses`."""

    def __init__(self, synthesis: Tensor) -> None:
        """`synthesis` is AL: column j is the response to a unit step at j."""
        self._steps = synthesis[:, 1:]
        super().__init__(synthesis[:, 0], synthesis.shape[1], synthesis.norm())
        self.responses = torch.addr(self._steps, self.flat_response, self.shift, alpha=-1)

    def along_steps(self, r: Tensor) -> Tensor:
        return r @ self._steps

    def pull(self, r: Tensor) -> Tensor:
        return r @ self.responses

    @property
    def size(self) -> Tensor:
        return self.responses.norm()

    @cached_property
    def gram(self) -> Tensor:
        return self.responses.T @ self.responses


class ImplicitJumps(Jumps):
    """From products with A and Aᵀ alone. `noise` is one signal of standard normal entries, (1, k)."""

    def __init__(self, multiply: Callable[[Tensor, bool], Tensor], noise: Tensor) -> None:
        self._multiply, self._noise = multiply, noise
        a, response = multiply(torch.cat([torch.ones_like(noise), noise]), False)
        super().__init__(a, noise.shape[1], response.norm())

    def along_steps(self, r: Tensor) -> Tensor:
        sums = self._multiply(torch.atleast_2d(r), True).cumsum(1)
        return (sums[:, -1:] - sums[:, :-1]).reshape(*r.shape[:-1], sums.shape[1] - 1)

    def pull(self, r: Tensor) -> Tensor:
        return self.along_steps(torch.addr(r, r @ self.direction, self.direction, alpha=-1))

    @cached_property
    def size(self) -> Tensor:
        return self._multiply(self._noise.cumsum(1), False).norm()
