"""A GPU beside the CPU's threads, in float32: prox-TV with its backward pass, the projector, and F-FPN."""

import sys
from collections.abc import Callable
from functools import partial

import torch
from timing import best_seconds, show_ratio
from torch import Tensor

from proxlab import load, prox_tv
from proxlab.data.imaging.ellipses import Ellipses
from proxlab.ops.radon import Radon
from proxlab.ops.tv.prox_device import cuda_kernels


def compare(name: str, work: Callable[[Tensor], object], values: Tensor) -> None:
    def finished(on_device: Tensor) -> None:
        work(on_device)
        torch.cuda.synchronize()

    gpu, cpu = best_seconds(partial(finished, values.cuda()), partial(finished, values))
    show_ratio(f"{name}, ms", 1e3 * gpu, "CPU", 1e3 * cpu, 1)


def prox_both_passes(y: Tensor) -> None:
    given = y.detach().requires_grad_()
    torch.autograd.grad(prox_tv(given, 1.0), given, y)


def project_both_ways(radon: Radon, u: Tensor) -> None:
    radon.adjoint(radon(u))


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    torch.manual_seed(0)
    where = "its CUDA kernel" if cuda_kernels(torch.zeros(1).cuda()) else "the CPU"
    for n, k in [(1_000_000, 8), (8000, 250), (200_000, 490)]:
        compare(f"prox and backward {n}x{k}, through {where}", prox_both_passes, torch.randn(n, k))
    for n, size, views in [(16, 128, 30), (4, 256, 60), (1, 362, 1000)]:
        project = partial(project_both_ways, Radon.standard(size, views))
        compare(f"projector {n}x{size}² from {views} views", project, torch.rand(n, size, size))
    compare("ffpn on 64 images", load("ellipses"), Ellipses(n_test=64).splits.test.problem.x)


if __name__ == "__main__":
    main()
