"""The two TV problems that give activity, each solved to a certified gap."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.linalg import vecdot

from proxlab.errors import DivergedError
from proxlab.ops.linear import diff_adjoint
from proxlab.ops.tv.prox import prox_tv
from proxlab.problems.deconvolution import TINY, Design
from proxlab.problems.tv import TVRegression
from proxlab.solvers.tv.exact import optimum

TOLERANCE = 1e-8
"""The relative gap to which each series is certified."""


class CertifiedActivity(NamedTuple):
    """One row or entry a series."""

    u: np.ndarray
    gap: np.ndarray
    """The certificate, as a share of the objective."""


class Deconvolver:
    """TV regression through the HRF. It keeps the operator, so that a scan's chunks share one Gram matrix."""

    def __init__(self, design: Design, lam: float) -> None:
        self.design, self.lam, self.operator = design, lam, design.linear_operator(lam)

    def __call__(self, x: np.ndarray, near: np.ndarray | None = None) -> CertifiedActivity:
        """For each row of `Design.target`, at `lam` times its own λmax. It starts from `near`."""
        problem = TVRegression(self.operator, torch.from_numpy(x), torch.zeros(len(x), dtype=torch.float64))
        problem = replace(problem, mu=self.lam * problem.lam_max())
        [k] = problem.shape
        start = None if near is None else torch.from_numpy(near[:, :k])
        u, gap, converged = optimum(problem, TOLERANCE, start)
        if not converged.all():
            raise DivergedError(f"{(~converged).sum()} series could not be certified; try a larger lam=")
        held = np.pad(u.numpy(), ((0, 0), (0, len(self.design.fit) - k)), mode="edge")
        return CertifiedActivity(held, (gap / (problem.objective(u) + TINY)).numpy())


def flattened(smooth: np.ndarray, lam: float) -> CertifiedActivity:
    """The prox-TV of each row of smooth activity, at `lam` times its own λmax."""
    y = torch.from_numpy(smooth)
    mu = lam * (y - y.mean(1, keepdim=True)).cumsum_(1).abs_().amax(1)
    u = prox_tv(y, mu)
    left, jumps = u - y, u.diff()
    # At the optimum, the running sum of what is left is the dual solution, and lies within ±mu.
    dual = left.cumsum(1)[:, :-1].clamp_(-mu[:, None], mu[:, None])
    penalty, unmet = mu * jumps.abs().sum(1), diff_adjoint(dual).add_(left)
    gap = penalty - vecdot(dual, jumps) + vecdot(unmet, unmet) / 2
    return CertifiedActivity(u.numpy(), (gap.clamp_(0) / (vecdot(left, left) / 2 + penalty + TINY)).numpy())
