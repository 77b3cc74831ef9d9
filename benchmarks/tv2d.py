"""`prox_tv2d` beside `prox_tv.tv1_2d` on a noisy 512×512 photograph, to the same objective.

Twice: to the objective at which the peer stops by default, and to ours at the default tolerance.
"""

from functools import partial

import numpy as np
import torch
from prox_tv import tv1_2d
from skimage.data import camera
from timing import best_seconds, show_ratio

from proxlab import prox_tv2d

WEIGHTS = {"weak": 0.02, "medium": 0.1, "strong": 1.0}
MOST_PEER_ITERATIONS = 320


def objective(y: np.ndarray, mu: float, u: np.ndarray) -> float:
    return 0.5 * np.square(y - u).sum() + mu * sum(np.abs(np.diff(u, axis=axis)).sum() for axis in (0, 1))


def main() -> None:
    y = camera() / 255 + 0.1 * np.random.default_rng(0).standard_normal((512, 512))
    for name, mu in WEIGHTS.items():
        value, ours = partial(objective, y, mu), partial(prox_tv2d, y, mu)
        peer = partial(tv1_2d, y, mu, n_threads=torch.get_num_threads())

        theirs = value(peer())
        tol = next(tol for tol in np.logspace(-2, -9, 15) if value(ours(tol)) <= theirs)
        seconds = best_seconds(partial(ours, tol), peer, rounds=2)
        show_ratio(f"{name} mu, the peer's objective, s", seconds[0], "tv1_2d", seconds[1], 2)

        # The last count that still falls short, so that the ratio is a lower bound.
        target, iterations = value(ours()), 20
        while iterations < MOST_PEER_ITERATIONS and value(peer(max_iters=2 * iterations)) > target:
            iterations *= 2
        seconds = best_seconds(ours, partial(peer, max_iters=iterations), rounds=1)
        show_ratio(f"{name} mu, our objective, s", seconds[0], f"tv1_2d, {iterations} steps", seconds[1], 2)


if __name__ == "__main__":
    main()
