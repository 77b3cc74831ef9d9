"""A GPU in float32: prox-TV and the CT solvers beside the CPU's threads, and the projector beside astra's."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import astra
import torch
from radon import images, peer_of
from timing import best_seconds, show_ratio
from torch import Tensor

from proxlab import load, prox_tv
from proxlab.data.imaging.ellipses import Ellipses
from proxlab.ops.radon import Radon, even_angles
from proxlab.ops.tv.prox_device import cuda_kernels
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import Solver


def milliseconds(*calls: Callable[[], object]) -> list[float]:
    def finished(call: Callable[[], object]) -> None:
        call()
        torch.cuda.synchronize()

    return [
        1e3 * seconds for seconds in best_seconds(*(partial(finished, call) for call in calls), seconds=0.2)
    ]


def beside_the_cpu(case: str, work: Callable[[Any], object], given: Any) -> None:
    gpu, cpu = milliseconds(partial(work, given.to("cuda")), partial(work, given))
    show_ratio(f"{case}, ms", gpu, "CPU", cpu, 1)


def prox_both_passes(y: Tensor) -> None:
    given = y.detach().requires_grad_()
    torch.autograd.grad(prox_tv(given, 1.0), given, y)


def projector(radon: Radon, n: int) -> None:
    """Forward plus adjoint. astra reads and writes the GPU's tensors, in the quicker of its two ways."""
    ramp = torch.linspace(0, 1, radon.size)  # astra interpolates, which equals strips only on a smooth image
    u = ((ramp[:, None] * ramp**2) * (1 + images(n, 1))).cuda()
    turned, back = u.rot90(1, (1, 2)).contiguous(), torch.empty_like(u)
    sinograms, flat = u.new_empty(n, radon.views, radon.bins), peer_of(radon, "cuda")

    def slice_by_slice() -> None:
        for image, sinogram, result in zip(turned, sinograms, back, strict=True):
            astra.projector.direct_FP(flat.proj_id, image, out=sinogram)
            astra.projector.direct_BP(flat.proj_id, sinogram, out=result)

    ways = [slice_by_slice]
    if radon.source_distance is None:
        rays = astra.create_proj_geom("parallel3d", radon.bin_width, 1, n, radon.bins, radon.angles.numpy())
        stack = astra.create_projector("cuda3d", rays, astra.create_vol_geom(radon.size, radon.size, n))
        upright = turned.flip(1)

        def as_a_volume() -> None:
            astra.projector3d.direct_FP(stack, upright, out=sinograms)
            astra.projector3d.direct_BP(stack, sinograms, out=back)

        ways.append(as_a_volume)
    for way in ways:
        sinograms.zero_()
        way()
        assert (sinograms - radon(u)).norm() < 2e-2 * sinograms.norm(), "the geometries differ"
    ours, *theirs = milliseconds(lambda: radon.adjoint(radon(u)), *ways)
    beam = "parallel" if radon.source_distance is None else "fan"
    show_ratio(f"{beam}, {n} of {radon.size}² × {radon.views}, ms", ours, "astra cuda", min(theirs), 2)


def model(name: str, size: int, views: int, n: int) -> None:
    solvers: dict[str, Solver] = {device: load(name).solver.to(device) for device in ("cpu", "cuda")}

    @torch.no_grad()
    def solve(problem: Tomography) -> Tensor:
        return solvers[problem.x.device.type](problem)

    problem = Ellipses(size=size, views=views, n_val=1, n_test=n).splits.test.problem
    beside_the_cpu(f"{name}, {n} of {size}² × {views}", solve, problem)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    torch.manual_seed(0)
    for n, k in [(1000, 8), (1_000_000, 8), (8000, 250), (200_000, 490), (4, 100_000)]:
        y = torch.randn(n, k)
        where = "on CUDA" if cuda_kernels(y.cuda()) else "through the CPU"
        beside_the_cpu(f"prox and gradient {where}, {n} × {k}", prox_both_passes, y)
    for n, size, views in [(16, 128, 30), (4, 256, 60), (1, 362, 1000), (16, 512, 360), (1, 2048, 1800)]:
        projector(Radon.standard(size, views), n)
    for n in 1, 16:
        projector(Radon(512, 2 * even_angles(360), 512, 1.0, 255.5, 1280.0), n)
    model("ellipses", 128, 30, 1)
    model("ellipses", 128, 30, 64)
    model("general", 512, 90, 1)
    model("general", 512, 90, 8)


if __name__ == "__main__":
    main()
