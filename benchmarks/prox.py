"""prox-TV beside its peers, in nanoseconds an element (float64), and its backward beside its forward."""

from collections.abc import Callable
from functools import partial

import numpy as np
import prox_tv as barbero
import torch
import TVDCondat2013 as condat
from timing import best_seconds, show_ratio

from proxlab import prox_tv

TARGETS = {(1000, 8): 10, (8000, 250): 2, (1, 10**6): 1}
PEERS = {
    "prox_tv": barbero.tv1_1d,
    "Condat 2013": condat.tvd_2013,
    "Condat 2017": condat.tvd_2017,
    "Condat taut": condat.tvd_tautstring,
}
MU = 1.0


def signals(n: int, k: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    jumps = 3 * rng.normal(size=(n, k)) * (rng.random((n, k)) < max(0.02, 2 / k))
    phase = 2 * np.pi * (np.arange(k) / np.clip(k, 8, 2000) * rng.uniform(1, 3, (n, 1)) + rng.random((n, 1)))
    return {
        "noise": rng.normal(size=(n, k)),
        "steps": jumps.cumsum(1) + 0.3 * rng.normal(size=(n, k)),
        "smooth": np.sin(phase),
    }


def row_by_row(peer: Callable, y: np.ndarray) -> list[np.ndarray]:
    return [peer(row, MU) for row in y]


def race_with_weights(case: str, y: np.ndarray) -> None:
    """Against the taut string of `tv1w_1d`. Its other method, projected Newton, is several times slower."""
    weights = np.random.default_rng(1).uniform(0, 2 * MU, (len(y), y.shape[1] - 1))

    def peer() -> list[np.ndarray]:
        return [barbero.tv1w_1d(*row) for row in zip(y, weights, strict=True)]

    ours = partial(prox_tv, y, 1.0, weights=weights)
    np.testing.assert_allclose(ours(), peer(), atol=1e-8)
    times = np.array(best_seconds(ours, peer, seconds=0.2)) * 1e9 / y.size
    show_ratio(case, times[0], "tv1w_1d", times[1], 2)


def main() -> None:
    for (n, k), target in TARGETS.items():
        for kind, y in signals(n, k).items():
            np.testing.assert_allclose(prox_tv(y, MU), row_by_row(condat.tvd_2013, y), atol=1e-8)
            calls = [partial(prox_tv, y, MU), *(partial(row_by_row, peer, y) for peer in PEERS.values())]
            ours, *theirs = np.array(best_seconds(*calls, seconds=0.2)) * 1e9 / y.size
            show_ratio(f"prox {n}x{k} {kind}", ours, list(PEERS)[np.argmin(theirs)], min(theirs), target)

            inputs = torch.tensor(y, requires_grad=True), torch.full((n,), MU).double().requires_grad_()
            u = prox_tv(*inputs)
            pull_back = partial(torch.autograd.grad, u, inputs, torch.randn_like(u), retain_graph=True)
            forward, backward = np.array(best_seconds(partial(prox_tv, *inputs), pull_back, seconds=0.2))
            show_ratio("  its backward pass", backward * 1e9 / y.size, "forward", forward * 1e9 / y.size, 1)
            race_with_weights("  with weights", y)


if __name__ == "__main__":
    main()
