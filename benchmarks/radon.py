"""The projector that `Radon` picks, against astra-toolbox's CPU projectors, which use one thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

import astra
import numpy as np
import torch
from timing import best_seconds, show_ratio

from proxlab.ops.radon import Radon, even_angles

THREADS = torch.get_num_threads()


def peer_of(radon: Radon, kind: str) -> Any:
    detector = radon.bin_width, radon.bins, radon.angles.numpy()
    if radon.source_distance is None:
        geometry = astra.create_proj_geom("parallel", *detector)
    else:
        geometry = astra.create_proj_geom("fanflat", *detector, radon.source_distance, 0)
    return astra.OpTomo(astra.create_projector(kind, geometry, astra.create_vol_geom(radon.size, radon.size)))


def require_agreement(radon: Radon, peer: Any, u: torch.Tensor) -> None:
    ours = radon.by_strips(u[:1])[0].numpy()
    assert np.linalg.norm(peer.FP(turned(u)[0]) - ours) < 3e-3 * np.linalg.norm(ours), "the geometries differ"


def turned(u: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(u.numpy(), axes=(1, 2)))


def images(batch: int, size: int) -> torch.Tensor:
    return torch.rand(batch, size, size, generator=torch.Generator().manual_seed(0))


def compare(case: str, ours: Callable[[], object], peers: dict[str, Callable[[], object]]) -> None:
    def on(threads: int) -> None:
        torch.set_num_threads(threads)
        ours()

    one, every, *others = best_seconds(partial(on, 1), partial(on, THREADS), *peers.values(), rounds=2)
    for name, theirs in zip(peers, others, strict=True):
        show_ratio(f"{case}, 1 thread, s", one, f"astra {name}", theirs, 2)
        show_ratio(f"{case}, {THREADS} threads, s", every, f"astra {name}", theirs, 2)


def parallel(size: int, views: int, batch: int) -> None:
    """Forward plus adjoint."""
    radon, u = Radon.standard(size, views), images(batch, size)
    peer, theirs = peer_of(radon, "strip"), turned(u)
    require_agreement(radon, peer, u)
    compare(
        f"{'Fourier' if radon.uses_fourier else 'strips'}, {size}² × {views}, {batch} at once",
        lambda: radon.adjoint(radon(u)),
        {"strip": lambda: [peer.BP(peer.FP(image)) for image in theirs]},
    )


def fan(size: int, views: int, widths: float) -> None:
    """A full turn with the source `widths` images from the axis, and a detector as wide as the image."""
    radon, u = Radon(size, 2 * even_angles(views), size, 1.0, (size - 1) / 2, widths * size), images(1, size)
    peers = {kind: peer_of(radon, kind) for kind in ("line_fanflat", "strip_fanflat")}
    # Lines equal strips only on a smooth image, and astra's fan strips are some percent off at these sizes.
    ramp = torch.linspace(0, 1, size)
    require_agreement(radon, peers["line_fanflat"], (ramp[:, None] * ramp**2)[None] / 2)
    case, x, image = f"fan {widths:g}, {size}² × {views}", radon(u), turned(u)[0]
    compare(f"{case}, A", partial(radon, u), {kind: partial(peer.FP, image) for kind, peer in peers.items()})
    compare(
        f"{case}, Aᵀ",
        partial(radon.adjoint, x),
        {kind: partial(peer.BP, x[0].numpy()) for kind, peer in peers.items()},
    )


if __name__ == "__main__":
    parallel(128, 30, 16)
    parallel(128, 30, 1)
    parallel(362, 1000, 1)
    fan(128, 30, 2.5)
    fan(512, 360, 2.5)
    fan(512, 360, 1)
    fan(2048, 60, 2.5)
