"""Certified optima of images and volumes: ADMM with many dual steps, averaged over flat regions."""

from itertools import islice

import numpy as np
import torch
from torch import Tensor

from proxlab.ops.arrays import in_parts
from proxlab.ops.device import for_cpu_kernel
from proxlab.ops.linear import differences, differences_adjoint
from proxlab.ops.tv import prox_regions
from proxlab.problems.tv import per_sample
from proxlab.problems.tv2d import ImageRegression
from proxlab.solvers.tv.image_admm import ImageADMM

FIRST_CHECK, MAX_STEPS = 24, 20_000
GROUP_PIXELS = 2**14
"""Small images are solved together, up to this many pixels, until the last of them is certified."""
TIE = 1e-10
"""A dual variable within this share of mu is at its bound."""


def certified_images(problem: ImageRegression, tol: float) -> tuple[Tensor, Tensor, Tensor]:
    """For each image u, a bound on P(u) − P*, and whether that is within `tol` of P(u) or rounding error."""
    u, gap = torch.empty_like(problem.x), torch.empty_like(problem.mu)
    for rows in in_parts(len(problem), GROUP_PIXELS // problem.operator.gains.numel()):
        u[rows], gap[rows] = _solve(problem[rows], tol)
    return u, gap, _is_certified(problem, u, gap, tol)


def _is_certified(problem: ImageRegression, u: Tensor, gap: Tensor, tol: float) -> Tensor:
    return gap <= tol * problem.objective(u) + problem.rounding()


def _solve(problem: ImageRegression, tol: float) -> tuple[Tensor, Tensor]:
    best, least = torch.zeros_like(problem.x), torch.full_like(problem.mu, torch.inf)

    def keep_the_better(u: Tensor, dual: Tensor) -> None:
        nonlocal best, least
        gap = problem.gap_at(u, dual)
        best, least = torch.where(per_sample(gap < least, u), u, best), least.fmin(gap)

    if not problem.mu.all():
        keep_the_better(problem.least_squares(), torch.zeros_like(problem.x))
    solver = ImageADMM(depth=MAX_STEPS, inner_depth=30)  # with more relaxation, a few images cycle for ever
    bound, check = problem.mu.view(-1, *[1] * problem.x.ndim), FIRST_CHECK
    for step, state in enumerate(islice(solver.states(problem, torch.float64), MAX_STEPS), 1):
        if step == check:
            p = (state.p + state.move).clamp(-bound, bound)
            keep_the_better(_flattened(state.estimate, p, bound), differences_adjoint(p))
            if _is_certified(problem, best, least, tol).all():
                break
            check += max(check // 4, FIRST_CHECK // 2)  # a check costs as much as four steps
    return best, least


def _flattened(u: Tensor, p: Tensor, bound: Tensor) -> Tensor:
    """u averaged over its flat regions. At the optimum, u jumps only where p is at the bound of that sign.

    P is of first order in the small differences that remain elsewhere, so this gains digits.
    """
    flat = for_cpu_kernel("regions", p * differences(u).sign() < (1 - TIE) * bound)
    joins, averaged = prox_regions.as_joins(flat), np.empty(u.shape)
    prox_regions.average(for_cpu_kernel("regions", u), joins, np.arange(len(u)), averaged)
    return torch.from_numpy(averaged).to(u.device)
