"""BFGS for the piecewise-smooth losses of unrolled networks.

The L-BFGS of torch and SciPy insist on the strong Wolfe conditions, which kinks defeat, and shrink their
first guess of the inverse Hessian to the sharpest curvature that they meet. This one asks for the weak
conditions (Lewis and Overton, 2013) and keeps that guess as large as the line search will bear.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

MAX_HISTORY_ENTRIES = 10**7
MAX_HISTORY = 1000
LINE_SEARCH_TRIES = 20
PATIENCE, LEAST_GAIN = 60, 2e-3
"""It stops once this many steps together gain less than this: 0.2% of the gap, for a logarithmic loss."""


class InverseHessian:
    """The BFGS update of a multiple of the identity, as its steps S and gradient changes Y."""

    def __init__(self, weights: Tensor, steps: int) -> None:
        capacity = min(steps, MAX_HISTORY, max(MAX_HISTORY_ENTRIES // len(weights), 4))
        self.s, self.y = weights.new_empty(2, capacity, len(weights))
        self.products = weights.new_zeros(capacity, capacity)
        self.size = 0

    def update(self, s: Tensor, y: Tensor) -> None:
        if self.size == len(self.s):  # forget the older half
            self.size //= 2
            kept, recent = slice(self.size), slice(len(self.s) - self.size, None)
            self.s[kept], self.y[kept] = self.s[recent], self.y[recent]
            self.products[kept, kept] = self.products[recent, recent].clone()
        self.s[self.size], self.y[self.size] = s, y
        self.products[: self.size + 1, self.size] = self.s[: self.size + 1] @ y
        self.size += 1

    def times(self, gradient: Tensor, scale: float) -> Tensor:
        """The two-loop recursion, each loop as one triangular solve."""
        s, y, r = self.s[: self.size], self.y[: self.size], self.products[: self.size, : self.size]
        alpha = torch.linalg.solve_triangular(r, (s @ gradient)[:, None], upper=True)[:, 0]
        q = scale * (gradient - alpha @ y)
        rest = (r.diagonal() * alpha - y @ q)[:, None]
        return q + torch.linalg.solve_triangular(r.T, rest, upper=False)[:, 0] @ s


def descend(
    function: Callable[[Tensor], tuple[float, Tensor]], weights: Tensor, budget: int
) -> Iterator[tuple[Tensor, float]]:
    """Yield the start and then ever better weights, each with its loss.

    `function` gives loss and gradient, and is called about `budget` times.
    """
    loss, gradient = function(weights)
    yield weights, loss
    hessian, scale, calls = InverseHessian(weights, budget), 0.01, 1
    recent = deque([math.inf], maxlen=PATIENCE)
    while calls < budget and recent[0] - loss > LEAST_GAIN and gradient.any():
        direction = -hessian.times(gradient, scale)
        slope, low, high = float(gradient @ direction), 0.0, math.inf
        step = min(1.0, 1 / float(direction.norm()))
        for _ in range(LINE_SEARCH_TRIES):
            trial = weights + step * direction
            new_loss, new_gradient = function(trial)
            calls += 1
            if not new_loss < loss + 1e-4 * step * slope:
                high = step
            elif float(new_gradient @ direction) < 0.9 * slope:
                low = step
            else:
                break
            step = 2 * step if high == math.inf else (low + high) / 2 if low else high / 3
        else:
            if hessian.size == 0:
                return
            hessian.size = 0
            continue
        hessian.update(trial - weights, new_gradient - gradient)
        weights, loss, gradient = trial, new_loss, new_gradient
        scale *= 1.05 if step >= 1 else step**0.1
        recent.append(loss)
        yield weights, loss
