"""An operator as it acts on a signal's level and on its jumps."""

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
    sums, sizes = matrix.sum(1, keepdim=True), matrix.abs()
    shares = (sums / sizes.sum(1, keepdim=True)).nan_to_num(0.0)
    rounded = 0 < shares.abs().max() <= max(epsilon, FLOAT32_ERROR)
    # Entries with more digits than float32 holds were never rounded to it, so their sums are meant.
    if rounded and (matrix.float() == matrix).all():
        return matrix - shares * sizes
    return matrix


class Jumps:
    """With u = Lz, Au = a·(z₁ + shiftᵀz₂..ₖ) + B z₂..ₖ, where a = A·1 and B is orthogonal to a.

    So the level of u can be solved for apart, which leaves a lasso in the jumps.
    """

    def __init__(self, synthesis: Tensor) -> None:
        """`synthesis` is AL: column j is the response to a unit step at j."""
        a, steps = synthesis[:, 0], synthesis[:, 1:]
        norm = float(a.norm())
        error = ROUNDING_STEPS * torch.finfo(a.dtype).eps
        if norm <= error * synthesis.shape[1] ** 0.5 * float(synthesis.norm()):
            a, norm = torch.zeros_like(a), 1.0  # A hides the level, and a was rounding error
        self.flat_response = a
        self.direction = a / norm
        self.shift = self.direction @ steps / norm
        self.responses = torch.addr(steps, a, self.shift, alpha=-1)

    @cached_property
    def gram(self) -> Tensor:
        return self.responses.T @ self.responses

    def signal(self, level: Tensor, jumps: Tensor) -> Tensor:
        """The u with these jumps whose Au has the component level·a."""
        return torch.cat([(level - jumps @ self.shift)[:, None], jumps], 1).cumsum_(1)
