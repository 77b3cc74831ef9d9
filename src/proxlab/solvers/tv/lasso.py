"""TV regression as a lasso in the jumps of u, solved by an active set: on all jumps, or on a growing few."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from proxlab.ops.device import for_cpu_kernel
from proxlab.ops.threads import threads_for
from proxlab.ops.tv import active_set
from proxlab.problems.tv import MatrixFreeRegression, SignalRegression, TVRegression


def on_all_jumps(problem: TVRegression, start: Tensor | None) -> Tensor:
    """With the first entry of u eliminated, its jumps solve a lasso on the jump responses B."""
    jumps = problem.operator.jumps
    z = _lasso(problem, jumps.gram, jumps.pull(problem.centred()), None if start is None else start.diff())
    return jumps.signal(problem.level, z)


def polished(problem: TVRegression, u: Tensor) -> Tensor:
    jumps, z = problem.operator.jumps, u.diff()
    _polish(problem, jumps.gram, jumps.pull(problem.residual(u)), z)
    return jumps.signal(problem.level, z)


def on_working_set(problem: MatrixFreeRegression, start: Tensor, most: int) -> Tensor:
    """The lasso on the columns of B that some signal has asked for, until none asks or they pass `most`."""
    operator, centred, steps = problem.operator, problem.centred(), start.diff()
    jumps, chosen = operator.jumps, np.zeros(steps.shape[1], bool)
    places, gram = torch.zeros(0, dtype=torch.long), centred.new_zeros(0, 0)
    responses = centred.new_empty(most, centred.shape[1])  # memory is taken only as rows are written
    new = steps.any(0).nonzero()[:, 0]
    if len(new) > most:
        return start
    while True:
        if len(new):
            old, places = len(places), torch.cat([places, new])
            chosen[new] = True
            added = responses[old : len(places)].copy_(operator.step_responses(new))
            added.addr_(jumps.shift[new], jumps.flat_response, alpha=-1)
            rows = added @ responses[: len(places)].T
            gram = torch.cat([torch.cat([gram, rows[:, :old].T], 1), rows])
        known = responses[: len(places)]
        steps[:, places] = z = _lasso(problem, gram, centred @ known.T, steps[:, places])
        pull = jumps.pull(centred - z @ known)
        found = worst_violations(pull.numpy(), problem.mu.numpy(), chosen, active_set.BATCH)
        new = torch.from_numpy(np.unique(found % max(len(chosen), 1)))
        if not len(new) or len(places) + len(new) > most:
            _polish(problem, gram, pull[:, places], z)
            steps[:, places] = z
            return jumps.signal(problem.level, steps)


def worst_violations(pull: ndarray, mu: ndarray, taken: ndarray, share: float = 0.0) -> ndarray:
    """Where new jumps would help most: the flat index of the peak of each run in which |pull| passes mu.

    On the places that are `taken`, only rounding error passes mu. So a run must pass it by more than they do.
    It must also pass it by this `share` of the most that its signal does.
    """
    excess = np.abs(pull)
    limit = np.maximum(mu, np.max(excess, axis=1, where=taken, initial=0))
    if share:
        limit += share * np.maximum(excess.max(1, initial=0) - limit, 0)
    places = np.flatnonzero(excess > limit[:, None])
    if not len(places):
        return places
    values = pull.ravel()[places]
    joined = (np.diff(places) == 1) & (np.diff(values > 0) == 0) & (places[1:] % pull.shape[1] > 0)
    firsts, sizes = np.flatnonzero(np.append(True, ~joined)), np.abs(values)
    peaks = np.flatnonzero(
        sizes == np.repeat(np.maximum.reduceat(sizes, firsts), np.diff(firsts, append=len(sizes)))
    )
    return places[peaks[np.searchsorted(peaks, firsts)]]  # the first of a run's equal peaks


def _lasso(problem: SignalRegression, gram: Tensor, c: Tensor, start: Tensor | None) -> Tensor:
    """argmin over z of ½zᵀGz − cᵀz + mu‖z‖₁, for each row of c. `start` is overwritten."""
    matrix, targets, mu = (for_cpu_kernel("active_set", part) for part in (gram, c, problem.mu))
    z = np.empty(c.shape) if start is None else for_cpu_kernel("active_set", start)
    rank = min(problem.x.shape[1], len(gram))
    active_set.solve(matrix, targets, mu, z, rank, start is not None, threads_for(len(z), 30 * z.size))
    steps = torch.from_numpy(z).to(problem.x.device)
    if not problem.mu.all():  # or rounding error would make jumps in a flat signal
        steps[problem.flat] = 0
    return steps


def _polish(problem: SignalRegression, gram: Tensor, pull: Tensor, z: Tensor) -> None:
    """Newton's step on each support, from the true residual: at a tiny mu the Gram matrix loses digits."""
    for row, slope in zip(z, pull - problem.mu[:, None] * z.sign(), strict=True):
        on = row.nonzero()[:, 0]
        row[on] += torch.linalg.solve_ex(gram[on][:, on], slope[on]).result
