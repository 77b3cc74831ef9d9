"""Forward plus adjoint projection against astra-toolbox's CPU strip projector, which uses one thread."""

import astra
import numpy as np
import torch
from timing import best_seconds, show_ratio

from proxlab.ops.radon import Radon


def compare(size: int, views: int, batch: int) -> None:
    radon = Radon.standard(size, views)
    u = torch.rand(batch, size, size, generator=torch.Generator().manual_seed(0))
    volume = astra.create_vol_geom(size, size)
    geometry = astra.create_proj_geom("parallel", radon.bin_width, radon.bins, radon.angles.numpy())
    peer = astra.OpTomo(astra.create_projector("strip", geometry, volume))
    turned = np.ascontiguousarray(np.rot90(u.numpy(), axes=(1, 2)))
    np.testing.assert_allclose(peer.FP(turned[0]), radon(u[:1])[0], atol=2e-3 * size)

    def ours(threads: int) -> None:
        torch.set_num_threads(threads)
        radon.adjoint(radon(u))

    one, every, theirs = best_seconds(
        lambda: ours(1),
        lambda: ours(THREADS),
        lambda: [peer.BP(peer.FP(image)) for image in turned],
        rounds=2,
    )
    show_ratio(f"{size}² × {views}, {batch} at once, 1 thread, s", one, "astra", theirs, 2)
    show_ratio(f"{size}² × {views}, {batch} at once, {THREADS} threads, s", every, "astra", theirs, 2)


THREADS = torch.get_num_threads()
compare(128, 30, 16)
compare(128, 30, 1)
compare(362, 1000, 1)
