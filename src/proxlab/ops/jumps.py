"""An operator as it acts on a signal's level and on its jumps."""

from functools import cached_property

import torch
from torch import Tensor


class Jumps:
    """With u = Lz, Au = a·(z₁ + shiftᵀz₂..ₖ) + B z₂..ₖ, where a = A·1 and B is orthogonal to a.

    So the level of u can be solved for apart, which leaves a lasso in the jumps.
    """

    def __init__(self, synthesis: Tensor) -> None:
        """`synthesis` is AL: column j is the response to a unit step at j."""
        a, steps = synthesis[:, 0], synthesis[:, 1:]
        norm = float(a.norm())
        if norm <= torch.finfo(a.dtype).eps * synthesis.shape[1] ** 0.5 * float(synthesis.norm()):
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
