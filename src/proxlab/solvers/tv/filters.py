"""The learned gradient step for a blur."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import interpolate

from proxlab.ops.blur import Blur
from proxlab.solvers.tv.weights import Layer, zeros

KNOTS = {2: (8, "bilinear"), 3: (4, "trilinear")}
"""For images and for volumes: the learned gains along each axis of frequency, and what lies between them."""


class Filters(Layer):
    """Wx and Wu are convolutions, whose gains depart from the algorithm's by smooth functions of frequency.

    They are written u + W(x − Bu) + V(u − Bu/‖B‖), so that an offset in x stays an offset in u.
    """

    def __init__(self, operator: Blur, tau: float, gains: int) -> None:
        super().__init__(operator, tau, gains)
        knots, self.between = KNOTS[operator.gains.ndim]
        self.knots = zeros(2, *[knots] * operator.gains.ndim)

    def descent(self, operator: Blur, x: Tensor) -> Callable[[Tensor], Tensor]:  # type: ignore[override]
        b, root = operator.gains, self.tau**0.5
        w, v = interpolate(self.knots[None], b.shape, mode=self.between, align_corners=True)[0]
        wx = self.tau * b + root * w
        wu, bias = 1 - wx * b + v * (1 - root * b), operator.filtered(x, wx)
        return lambda u: bias + operator.filtered(u, wu)
