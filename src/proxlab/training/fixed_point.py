"""Training at the fixed point: memory does not grow with the number of steps that lead there."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from proxlab.errors import require, require_choice
from proxlab.solvers.imaging.fixed_point import ALL, FixedPoint
from proxlab.training.supervised import Supervised

LONGEST_PERIOD = 200
ADJOINT_TOL = 1e-4


class FixedPointTraining(Supervised):
    """The fixed point is found without gradients, and one more step (or cycle of steps) is differentiated.

    That step gets the loss's gradient g as it is (`jacobian_free`), or w from (I − J)ᵀw = g (`implicit`).
    """

    solver: FixedPoint

    def __init__(self, solver: FixedPoint, *, gradient: str = "jacobian_free", **budget: Any) -> None:
        super().__init__(solver, **budget)
        require_choice("solver.training.gradient", gradient, ("jacobian_free", "implicit"))
        self.gradient = gradient

    def loss(self, batch: Any, index: int) -> Tensor:
        step = self.solver.step_for(batch.problem)
        with torch.no_grad():
            start = self.solver(batch.problem)
        u = start.requires_grad_(self.gradient == "implicit")
        # A cycle of single rays is too long to keep, so only its last steps are differentiated.
        for k in range(step.period):
            with torch.set_grad_enabled(k >= step.period - LONGEST_PERIOD):
                u = step(u, ALL, k)
        if self.gradient == "jacobian_free":
            return mse_loss(u, batch.truth)
        require(
            step.period <= LONGEST_PERIOD, "the implicit gradient needs a projection with a shorter cycle"
        )
        output = u.clone()
        output.register_hook(lambda g: _adjoint_fixed_point(u, start, g, self.solver.depth))
        return mse_loss(output, batch.truth)


def _adjoint_fixed_point(stepped: Tensor, u: Tensor, g: Tensor, depth: int) -> Tensor:
    """w = g + Jᵀg + (Jᵀ)²g + ..., for `depth` terms at most."""
    w = term = g
    look_every = 1 if g.is_cpu else FixedPoint.look_every
    for count in range(1, depth + 1):
        (term,) = torch.autograd.grad(stepped, u, term, retain_graph=True)
        w = w + term
        if count % look_every == 0 and term.norm() <= ADJOINT_TOL * w.norm():
            break
    return w
