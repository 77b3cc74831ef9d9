"""One gradient step on ½‖x − Bu‖², in each form that can be learned.

Every parameter starts at zero, where the layer is the algorithm's step u − τBᵀ(Bu − x), and is
relative to the operator's scale, so that training does not depend on units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from proxlab.ops.linear import Convolution, Dense, Operator, toeplitz


@dataclass
class GradientStep:
    """A layer, bound to a batch."""

    descend: Callable[[Tensor], Tensor]
    gains: Tensor
    """Positive multipliers, 1 in the algorithm, for whatever else the update rule learns."""


def zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape, dtype=torch.float64))


class Layer(nn.Module):
    def __init__(self, operator: Operator, tau: float, gains: int) -> None:
        super().__init__()
        self.tau = tau
        self.log_gains = zeros(gains)

    def forward(self, operator: Operator, x: Tensor) -> GradientStep:
        return GradientStep(self.descent(operator, x), self.log_gains.exp())

    def descent(self, operator: Operator, x: Tensor) -> Callable[[Tensor], Tensor]:
        raise NotImplementedError

    def fixed(self) -> "Layer":
        """This layer with constants in place of its parameters."""
        for name, value in list(self.named_parameters()):
            delattr(self, name)
            self.register_buffer(name, value.detach(), persistent=False)
        return self


class StepSize(Layer):
    """Only the step size is learned."""

    def __init__(self, operator: Operator, tau: float, gains: int) -> None:
        super().__init__(operator, tau, gains)
        self.log_step = zeros()

    def descent(self, operator: Operator, x: Tensor) -> Callable[[Tensor], Tensor]:
        step = self.tau * self.log_step.exp()
        if isinstance(operator, Dense) and operator.matrix.shape[1] <= 2 * len(operator.matrix):
            return affine(x, step * operator.matrix, -step * operator.gram)  # one product a step, not two
        return lambda u: u - step * operator.adjoint(operator(u) - x)


class Coupled(Layer):
    """u − W(Bu − x)."""

    def __init__(self, operator: Dense, tau: float, gains: int) -> None:
        super().__init__(operator, tau, gains)
        self.w = zeros(*operator.matrix.shape)

    def descent(self, operator: Dense, x: Tensor) -> Callable[[Tensor], Tensor]:  # type: ignore[override]
        w = self.tau * operator.matrix + math.sqrt(self.tau) * self.w
        return lambda u: torch.addmm(u, x - operator(u), w)


class Free(Layer):
    """Wx x + Wu u."""

    reach = 1.0
    """How far a unit of each parameter moves the weights."""

    def __init__(self, operator: Dense, tau: float, gains: int) -> None:
        super().__init__(operator, tau, gains)
        m, k = operator.matrix.shape
        self.wx, self.wu = zeros(m, k), zeros(k, k)

    def changes(self, operator: Dense) -> tuple[Tensor, Tensor]:
        return self.wx, self.wu

    @torch.no_grad()
    def couple(self, operator: Dense, w: Tensor) -> None:
        """Become u − Wᵀ(Bu − x), for W of B's shape."""
        change = (w - self.tau * operator.matrix) / self.reach
        self.wx.copy_(change / math.sqrt(self.tau))
        self.wu.copy_(-operator.matrix.T @ change)

    def descent(self, operator: Dense, x: Tensor) -> Callable[[Tensor], Tensor]:  # type: ignore[override]
        wx, wu = self.changes(operator)
        return affine(
            x,
            torch.add(self.tau * operator.matrix, wx, alpha=self.reach * math.sqrt(self.tau)),
            torch.add(-self.tau * operator.gram, wu, alpha=self.reach),
        )


class Kernels(Free):
    """Wx and Wu are convolutions, each reaching a kernel's length beyond the operator's."""

    reach = 0.1  # neighbouring taps act alike on a smooth signal, so their steps add up

    def __init__(self, operator: Convolution, tau: float, gains: int) -> None:
        Layer.__init__(self, operator, tau, gains)
        taps = len(operator.kernel)
        self.wx, self.wu = zeros(3 * taps - 2), zeros(2 * taps - 1)

    def changes(self, operator: Dense) -> tuple[Tensor, Tensor]:
        (m, k), lead = operator.matrix.shape, len(self.wu) // 2
        return toeplitz(self.wx, m, k, lead), toeplitz(self.wu, k, k, lead)


def affine(x: Tensor, wx: Tensor, wu_less_identity: Tensor) -> Callable[[Tensor], Tensor]:
    bias = x @ wx
    wu = wu_less_identity + torch.eye(wx.shape[1], dtype=wx.dtype, device=wx.device)
    return lambda u: torch.addmm(bias, u, wu)
