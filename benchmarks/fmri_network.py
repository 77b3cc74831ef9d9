"""Is a network a useful warm start for `deconvolve`'s TV problem, after its spatial step?

The network gets its best chance: it is trained on the first half of the very series that it then starts.
"""

import time
from functools import partial

import numpy as np
from fmri_signals import bold, stimulus
from timing import best_seconds, show_ratio

from proxlab import fit, lam_max, solve_tv
from proxlab.apps.deconvolve.estimate.spatial import AUTO, pool
from proxlab.problems.deconvolution import Design

GRID, LAM, DEPTHS = (16, 16, 4), 0.03, (1, 3)


def main() -> None:
    random, n = np.random.default_rng(0), int(np.prod(GRID))
    for tr, frames in (2.0, 150), (0.735, 300):
        design = Design.of_scan(tr, frames)
        series = bold(stimulus("irregular blocks", frames, tr, random), tr, random.uniform(0, 2, n), random).T
        pool(series, np.arange(n), np.ones(GRID, bool), design, AUTO, progress=False)
        a, x = design.operator(LAM), design.clean(design.centred(series.T))
        solve = partial(solve_tv, a, x, LAM * lam_max(a, x), 1e-8)
        for depth in DEPTHS:
            started = time.perf_counter()
            model = fit(a, x[: n // 2], lam=LAM, depth=depth, start="zero")
            case = f"{frames} frames, depth {depth} ({time.perf_counter() - started:.0f} s to train), s"
            warm, cold = best_seconds(partial(solve, warm_start=model), solve)
            show_ratio(case, warm, "from zero", cold, 1)


if __name__ == "__main__":
    main()
