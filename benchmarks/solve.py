"""solve_tv beside skglm and CVXPY with Clarabel, and its time and memory as k grows. Times are in seconds.

solve_tv starts from the dense A and certifies a relative gap of 1e-9. A peer has only to come within 1e-6 of
that objective. Its set-up, its compiling and its search for the loosest tolerance that does so are not timed.
"""

import math
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from timing import best_seconds, show, show_ratio

from proxlab import solve_tv
from proxlab.data.fmri.bold_simulated import BoldSimulated
from proxlab.data.tv.simulated import Simulated
from proxlab.problems.tv import TVRegression

CLOSE = 1e-6
TOLERANCES = 10.0 ** -np.arange(1, 12)
LONGEST = 8.0
"""A peer is stopped after this many seconds on a batch, or once it is slower than the quickest so far."""
BLUR = np.exp(-np.square(np.arange(-10, 11)) / 18) / math.sqrt(18 * math.pi)
LENGTHS = (10**4, 10**5, 10**6)

Peer = Callable[[int, float], ndarray]
"""From a signal's row and a tolerance, to its u."""


def skglm(problem: TVRegression, by_gram: bool) -> Peer:
    """On the synthesis form. The unpenalised level is eliminated first, which helps coordinate descent."""
    from skglm.datafits import Quadratic
    from skglm.penalties import L1
    from skglm.solvers import AndersonCD, GramCD

    B, shift = np.asfortranarray(problem.operator.jumps.responses.numpy()), problem.jumps.shift.numpy()
    x, level, alpha = problem.centred().numpy(), problem.level.numpy(), problem.mu.numpy() / len(B)

    def solve(row: int, tol: float) -> ndarray:
        solver = (GramCD if by_gram else AndersonCD)(10**6, tol=tol * alpha[row], fit_intercept=False)
        z = solver.solve(B, x[row], None if by_gram else Quadratic(), L1(alpha[row]), run_checks=False)[0]
        return np.append(level[row] - z @ shift, z).cumsum()

    return solve


def clarabel(problem: TVRegression) -> Peer:
    """On the analysis form, with A as a sparse matrix, and x and mu as parameters."""
    import cvxpy as cp

    A = sparse.csc_array(problem.operator.matrix.numpy())
    u, x, mu = cp.Variable(A.shape[1]), cp.Parameter(A.shape[0]), cp.Parameter(nonneg=True)
    program = cp.Problem(cp.Minimize(cp.sum_squares(A @ u - x) / 2 + mu * cp.tv(u)))

    def solve(row: int, tol: float) -> ndarray:
        x.value, mu.value = problem.x[row].numpy(), float(problem.mu[row])
        program.solve(cp.CLARABEL, tol_gap_rel=tol, tol_gap_abs=0, tol_feas=1, time_limit=LONGEST)
        return u.value

    return solve


def out_of_time(*_: Any) -> None:
    raise TimeoutError


def seconds_within(limit: float, call: Callable[[], ndarray]) -> tuple[float, ndarray]:
    signal.signal(signal.SIGALRM, out_of_time)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        start, result = time.perf_counter(), call()
        return time.perf_counter() - start, result
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def seconds_of(peer: Peer, problem: TVRegression, targets: torch.Tensor, limit: float) -> float:
    """The sum over the signals, each at its own loosest tolerance; infinite if that passes `limit`."""
    total = 0.0
    for row in range(len(problem)):
        for tol in TOLERANCES:
            try:
                seconds, u = seconds_within(limit - total, partial(peer, row, tol))
            except TimeoutError:
                return math.inf
            if problem[row : row + 1].objective(torch.from_numpy(u)[None]) <= targets[row]:
                break
        else:
            return math.inf
        if seconds < 0.05:  # a short call is noisy
            seconds = min(seconds, *best_seconds(partial(peer, row, tol), seconds=1e-3, rounds=1))
        if (total := total + seconds) >= limit:
            return math.inf
    return total


def compare(name: str, problem: TVRegression, peers: dict[str, Callable[[TVRegression], Peer]]) -> None:
    arguments = problem.operator.matrix.numpy(), problem.x.numpy(), problem.mu.numpy()
    solution = solve_tv(*arguments)
    assert solution.converged.all()
    targets = (1 + CLOSE) * problem.objective(torch.from_numpy(solution.u))
    quickest, theirs = "none within", LONGEST
    for peer, make in peers.items():
        solve = make(problem)
        solve(0, 1e3)  # builds what it keeps between calls, and stops at once
        if (seconds := seconds_of(solve, problem, targets, theirs)) < theirs:
            quickest, theirs = peer, seconds
    (ours,) = best_seconds(partial(solve_tv, *arguments))
    show_ratio(f"solve_tv {name}", ours, quickest, theirs, 10)


def cases() -> Iterator[tuple[str, TVRegression]]:
    for k, n in (8, 200), (250, 50), (2500, 16):
        gaussian = Simulated(lam=0.1, n=2 * n, k=k, m=5 * k // 8, nonzeros=max(2, k // 50))
        yield f"{n}x{k}, Gaussian", gaussian.splits.test.problem
        if k > 8:
            yield f"{n}x{k}, HRF", BoldSimulated(lam=0.1, n_series=n, n_frames=k + 29).splits.test.problem


def resident_megabytes(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1000


def long_solution(form: str, k: int) -> tuple[float, float]:
    """The seconds, and the peak megabytes beyond the input, for a noisy blur of steps about 100 long."""
    shape, rng = (k + len(BLUR) - 1, k), np.random.default_rng(0)
    A = LinearOperator(
        shape, partial(np.convolve, BLUR), partial(np.convolve, BLUR, mode="valid"), dtype=float
    )
    if form == "sparse":
        A = sparse.diags_array(list(BLUR), offsets=-np.arange(len(BLUR)), shape=shape, format="csr")
    x = A @ rng.normal(size=k)[np.cumsum(rng.random(k) < 0.01)] + 0.1 * rng.normal(size=shape[0])
    assert solve_tv(sparse.eye_array(100), x[:100], 0.1).converged  # pays for the imports
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    assert solve_tv(A, x, 0.3).converged
    return time.perf_counter() - start, resident_megabytes("VmHWM") - before


def scaling(form: str) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        runs = list(fresh.map(partial(long_solution, form), LENGTHS))
    for k, ((seconds_before, megabytes_before), (seconds, megabytes)) in zip(
        LENGTHS[1:], pairwise(runs), strict=True
    ):
        growth = max(seconds / seconds_before, megabytes / max(megabytes_before, 1))
        show(
            f"solve_tv {form}, k = {k}",
            f"{seconds:.3g} s, {megabytes:.0f} MB",
            f"at k / 10: {seconds_before:.3g} s, {megabytes_before:.0f} MB",
            f"{growth:.1f}x, under 15x",
            growth < 15,
        )


def main() -> None:
    warnings.filterwarnings("ignore", module="cvxpy")  # a loose tolerance is "inaccurate"
    anderson, gram = partial(skglm, by_gram=False), partial(skglm, by_gram=True)
    for peer in anderson, gram:  # compiles
        peer(Simulated(lam=0.1, n=4).splits.test.problem)(0, 1e-9)
    for name, problem in cases():
        peers = {"skglm AndersonCD": anderson, "skglm GramCD": gram, "Clarabel": clarabel}
        if name.endswith("HRF"):  # the likely winner goes first, so that the others are stopped sooner
            peers = {"Clarabel": clarabel} | peers
        if name.endswith("2500, Gaussian"):
            del peers["Clarabel"]  # its first factorisation alone outlasts skglm, and cannot be stopped
        compare(name, problem, peers)
    for form in ("sparse", "LinearOperator"):
        scaling(form)


if __name__ == "__main__":
    main()
