"""Is a network a useful warm start for `deconvolve`'s TV problem, after its spatial step?

The network gets its best chance: it is trained on the first half of the very series that it then starts.
"""

import time

import numpy as np
from fmri_signals import bold, stimulus
from timing import best_seconds, show_ratio

from proxlab import fit, lam_max, solve_tv
from proxlab.apps.deconvolve.estimate.spatial import AUTO, pool
from proxlab.problems.deconvolution import Design

GRID, LAM, DEPTH = (16, 16, 8), 0.03, 5


def main() -> None:
    random, n = np.random.default_rng(0), int(np.prod(GRID))
    for tr, frames in (2.0, 150), (0.735, 490):
        design = Design.of_scan(tr, frames)
        series = bold(stimulus("irregular blocks", frames, tr, random), tr, random.uniform(0, 2, n), random).T
        pool(series, np.arange(n), np.ones(GRID, bool), design, AUTO, progress=False)
        a, x = design.operator(LAM), design.clean(design.centred(series.T))
        started = time.perf_counter()
        model = fit(a, x[: n // 2], lam=LAM, depth=DEPTH, start="zero")
        print(f"{frames} frames: trained in {time.perf_counter() - started:.0f} s")
        mu = LAM * lam_max(a, x)
        warm, cold = best_seconds(
            lambda a=a, x=x, mu=mu, model=model: solve_tv(a, x, mu, 1e-8, warm_start=model),
            lambda a=a, x=x, mu=mu: solve_tv(a, x, mu, 1e-8),
        )
        show_ratio(f"{n} series from {DEPTH} layers, s", warm, "from zero", cold, 1)


if __name__ == "__main__":
    main()
