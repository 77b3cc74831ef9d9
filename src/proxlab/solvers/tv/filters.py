"""The learned gradient step for a blur."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import interpolate

from proxlab.ops.blur import Blur, filtered
from proxlab.solvers.tv.weights import Layer, zeros

KNOTS = 8


class Filters(Layer):
    """Wx and Wu are convolutions, whose gains depart from the algorithm's by smooth functions of frequency.

    They are written u + W(x − Bu) + V(u − Bu/‖B‖), so that an offset in x stays an offset in u.
    """

    def __init__(self, operator: Blur, tau: float, gains: int) -> None:
        super().__init__(operator, tau, gains)
        self.knots = zeros(2, KNOTS, KNOTS)

    def descent(self, operator: Blur, x: Tensor) -> Callable[[Tensor], Tensor]:  # type: ignore[override]
        b, root = operator.gains, self.tau**0.5
        w, v = interpolate(self.knots[None], b.shape, mode="bilinear", align_corners=True)[0]
        wx = self.tau * b + root * w
        wu, bias = 1 - wx * b + v * (1 - root * b), filtered(x, wx)
        return lambda u: bias + filtered(u, wu)
