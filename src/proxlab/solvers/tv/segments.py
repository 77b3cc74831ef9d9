"""Newton's method on the constant segments of u. For a banded A, each round takes time linear in k.

A round cuts the segments where a new jump would help most, and solves for their levels with the sign of each
jump fixed. Where a jump would change its sign, it joins the two segments and solves again.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from scipy.ndimage import minimum_filter1d
from torch import Tensor

from proxlab.ops.conjugate_gradients import conjugate_gradients
from proxlab.ops.matrix_free import MatrixFree
from proxlab.ops.tv.band import Band
from proxlab.problems.tv import EPS, MatrixFreeRegression
from proxlab.solvers.tv.lasso import worst_violations

MAX_ROUNDS = 300
PATIENCE, PATIENCE_AT_FLOOR = 8, 3
"""A signal is given up after this many rounds in a row without progress: fewer within the rounding floor."""
NEIGHBOURS = 2
"""Jumps that are more segments apart than this are taken not to affect each other, while that works."""
CG_STEPS, CG_TOLERANCE, CG_DAMPING = 200, 1e-3, 1e-12
"""For an A that is not banded. The next round starts from the true residual, so a solve may be rough."""
MAX_PRODUCTS = 20_000
"""With AᵀA, for each signal of such an A."""


class _Point(NamedTuple):
    """An estimate and what is known of it. Each field has one row a signal."""

    u: Tensor
    objective: Tensor
    gap: Tensor
    pull: Tensor
    level_pull: Tensor
    """aᵀr, for the residual r."""

    @classmethod
    def at(cls, problem: MatrixFreeRegression, u: Tensor) -> "_Point":
        jumps, r = problem.operator.jumps, problem.residual(u)
        pull = jumps.pull(r)
        return cls(u, *problem.certificate_from(u, r, pull), pull, r @ jumps.flat_response)


def on_segments(problem: MatrixFreeRegression, start: Tensor, tol: float) -> Tensor:
    """From `start` until each signal is certified or makes no more progress."""
    answer, rows = start.clone(), torch.arange(len(problem))
    point, stalls = _Point.at(problem, start), torch.zeros_like(rows)
    least_gap, normal = point.gap, problem.operator.band or _GramByProducts(problem.operator)
    for _ in range(MAX_ROUNDS):
        at_floor = point.gap <= tol * point.objective + problem.rounding()
        patience = torch.where(at_floor, PATIENCE_AT_FLOOR, PATIENCE)
        going = (point.gap > tol * point.objective) & (stalls < patience) & ~problem.flat
        if not going.all():
            answer[rows] = point.u
            if not going.any():
                return answer
            problem, point = problem[going], _Point(*(field[going] for field in point))
            rows, stalls, least_gap = rows[going], stalls[going], least_gap[going]
        trial = _Point.at(problem, _round(problem, point, normal, NEIGHBOURS * 4 ** int(stalls.max())))
        gain = point.objective - trial.objective
        rounding = 8 * EPS * problem.x.norm(dim=1) * (2 * point.objective).sqrt()
        progress = (gain > rounding) | (trial.gap < 0.5 * least_gap)
        worse = ~(progress | (gain >= -rounding))
        if worse.any():
            for tried, kept in zip(trial, point, strict=True):
                tried[worse] = kept[worse]
        point, least_gap = trial, least_gap.minimum(trial.gap)
        stalls = torch.where(progress, 0, stalls + 1)
    answer[rows] = point.u
    return answer


def _round(
    problem: MatrixFreeRegression, point: _Point, normal: "Band | _GramByProducts", neighbours: int
) -> Tensor:
    """The signals lie end to end, and a segment is known by the flat index of its first entry."""
    operator, u, mu = problem.operator, point.u.numpy(), problem.mu.numpy()
    pull = np.pad(point.pull.numpy(), ((0, 0), (1, 0)))
    cuts = np.ones(u.shape, bool)
    cuts[:, 1:] = (u[:, 1:] != u[:, :-1]) | (mu == 0)[:, None]
    cuts.ravel()[worst_violations(pull, mu, cuts)] = True
    starts = np.flatnonzero(cuts)
    signals, places = np.divmod(starts, u.shape[1])
    levels, pull = u.ravel()[starts], pull.ravel()[starts]
    jumps = np.diff(levels, prepend=0)
    weights = mu[signals] * np.sign(np.where(jumps != 0, jumps, pull)) * (places > 0)
    # The sum of Aᵀr from each start to the end of its signal, and then over each segment.
    tails = pull + point.level_pull.numpy()[signals] * np.append(1, operator.jumps.shift.numpy())[places]
    forces = tails - np.append(np.where(places > 0, tails, 0)[1:], 0)
    starts, levels = _with_signs_kept(normal, u.size, starts, levels, weights, forces, neighbours)
    moved = torch.from_numpy(np.repeat(levels, np.diff(starts, append=u.size)).reshape(u.shape))
    return moved - moved[:, :1] if operator.jumps.hides_level else moved


def _with_signs_kept(
    normal: "Band | _GramByProducts",
    entries: int,
    starts: ndarray,
    levels: ndarray,
    weights: ndarray,
    forces: ndarray,
    neighbours: int,
) -> tuple[ndarray, ndarray]:
    """The starts and best levels of the segments that remain once no jump goes against its sign.

    weights: mu times the sign of the jump into each segment. forces: Aᵀr, summed over each.
    On the way to Newton's point, the jump that first reaches 0 among its `neighbours` is dropped. With every
    jump a neighbour this is an active-set method, which always descends, but drops only one jump a solve.
    """
    costs = weights * np.diff(levels, prepend=0)
    while True:
        gram = normal.on_segments(starts, entries)
        best = levels + gram.solve(forces + np.diff(weights, append=0))
        best_costs = weights * np.diff(best, prepend=0)
        wrong = best_costs < 0
        if not wrong.any():
            return starts, best
        when = np.divide(costs, costs - best_costs, out=np.ones_like(costs), where=wrong)
        soonest = minimum_filter1d(when, 2 * min(neighbours, len(when)) + 1)
        costs = np.maximum(costs + soonest * (best_costs - costs), 0)
        kept = np.flatnonzero(~wrong | (when > soonest))
        lengths = np.diff(starts, append=entries)
        joined = np.add.reduceat(lengths * levels, kept) / np.add.reduceat(lengths, kept)
        change = np.repeat(joined, np.diff(kept, append=len(levels))) - levels
        forces = np.add.reduceat(forces - gram.times(change), kept)
        starts, levels, weights, costs = starts[kept], joined, weights[kept], costs[kept]


class _GramByProducts:
    """PᵀAᵀAP, where the columns of P mark the segments, for an A that is not banded."""

    def __init__(self, operator: MatrixFree) -> None:
        self.operator, self.products_left = operator, MAX_PRODUCTS

    def on_segments(self, starts: ndarray, entries: int) -> Self:
        self.starts, self.lengths = starts, np.diff(starts, append=entries)
        return self

    def times(self, levels: ndarray) -> ndarray:
        self.products_left -= 1
        u = torch.from_numpy(np.repeat(levels, self.lengths)).view(-1, self.operator.shape[1])
        return np.add.reduceat(self.operator.normal(u).numpy().ravel(), self.starts)

    def solve(self, force: ndarray) -> ndarray:
        """0 once the products are spent, so that the rounds make no progress and end."""
        scale, damping = self.lengths**-0.5, CG_DAMPING * self.operator.squared_norm

        def normal(v: Tensor) -> Tensor:
            return torch.from_numpy(scale * self.times(scale * v[0].numpy())) + damping * v

        steps = min(CG_STEPS, self.products_left)
        solved = conjugate_gradients(normal, torch.from_numpy(scale * force)[None], steps, CG_TOLERANCE)
        return scale * solved[0].numpy()
