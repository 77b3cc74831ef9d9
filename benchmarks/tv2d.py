"""prox-TV over several axes beside `prox_tv` and scikit-image, to the same objective.

The image is a noisy 512×512 photograph, and the volume 128³ voxels of noisy blobs, both within [0, 1].
The peers give no certificate, so ours runs at the loosest `tol` that does as well as they do.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from prox_tv import tv1_2d, tvgen
from scipy.ndimage import gaussian_filter
from skimage.data import camera
from skimage.restoration import denoise_tv_chambolle
from timing import best_seconds, show_ratio

from proxlab import prox_tv

NOISE = 0.1
MOST_PEER_ITERATIONS = 320
TOLERANCES = np.logspace(-0.5, -9, 35)


def objective(y: np.ndarray, mu: float, isotropic: bool, u: np.ndarray) -> float:
    u = u.astype(float)
    slopes = np.stack([np.diff(u, axis=axis, append=u.take([-1], axis)) for axis in range(u.ndim)])
    return 0.5 * np.square(y - u).sum() + mu * np.linalg.norm(slopes, 2 if isotropic else 1, axis=0).sum()


def race(
    case: str, y: np.ndarray, mu: float, isotropic: bool, name: str, peer: Callable, target: float
) -> None:
    value, ours = (
        partial(objective, y, mu, isotropic),
        partial(prox_tv, y, mu, range(y.ndim), None, isotropic),
    )
    start = time.perf_counter()
    reached = peer()
    theirs = time.perf_counter() - start
    if theirs < 1:
        (theirs,) = best_seconds(peer, rounds=2)
    goal = value(reached)
    tol = next(tol for tol in TOLERANCES if value(ours(tol)) <= goal)
    show_ratio(f"{case}, mu {mu:g}, s", *best_seconds(partial(ours, tol), rounds=2), name, theirs, target)


def race_to_our_objective(y: np.ndarray, mu: float, peer: Callable) -> None:
    """The peer gets the last count of steps that still falls short, so that the ratio is a lower bound."""
    value, ours = partial(objective, y, mu, False), partial(prox_tv, y, mu, (0, 1))
    goal, iterations = value(ours()), 20
    while iterations < MOST_PEER_ITERATIONS and value(peer(max_iters=2 * iterations)) > goal:
        iterations *= 2
    seconds = best_seconds(ours, partial(peer, max_iters=iterations), rounds=1)
    show_ratio(f"512², mu {mu:g}, our objective, s", seconds[0], f"tv1_2d, {iterations} steps", seconds[1], 2)


def main() -> None:
    random, threads = np.random.default_rng(0), torch.get_num_threads()
    image = camera() / 255 + NOISE * random.standard_normal((512, 512))
    field = gaussian_filter(random.standard_normal((128,) * 3), 6)
    volume = np.digitize(field / field.std(), [-1, 0, 1]) / 3 + NOISE * random.standard_normal(field.shape)

    for mu in (0.02, 0.1, 1.0):
        peer = partial(tv1_2d, image, mu, n_threads=threads)
        race("512²", image, mu, False, "tv1_2d", peer, 2)
        race_to_our_objective(image, mu, peer)
    for mu in (0.02, 0.1, 0.5):
        peer = partial(tvgen, np.asfortranarray(volume), [mu] * 3, [1, 2, 3], [1] * 3, n_threads=threads)
        race("128³", volume, mu, False, "tvgen", peer, 3)
    for case, y in [("512² isotropic", image), ("128³ isotropic", volume)]:
        for mu in (0.02, 0.1, 0.5):
            race(case, y, mu, True, "scikit-image", partial(denoise_tv_chambolle, y, mu), 10)
        longer = partial(denoise_tv_chambolle, y, 0.1, eps=0, max_num_iter=100)
        race(case, y, 0.1, True, "scikit-image, 100 steps", longer, 10)


if __name__ == "__main__":
    main()
