"""prox-TV and its backward pass on a GPU beside the CPU's threads, in nanoseconds an element (float32)."""

import sys
from functools import partial

import torch
from timing import best_seconds, show_ratio

from proxlab import prox_tv


def both_passes(y: torch.Tensor) -> None:
    torch.autograd.grad(prox_tv(y, 1.0), y, y.detach())
    torch.cuda.synchronize()


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    for n, k in [(1_000_000, 8), (8000, 250), (200_000, 490)]:
        y = torch.randn(n, k, generator=torch.Generator().manual_seed(0))
        gpu, cpu = best_seconds(*(partial(both_passes, on.requires_grad_()) for on in (y.cuda(), y)))
        show_ratio(f"prox and backward {n}x{k}", gpu * 1e9 / y.numel(), "CPU", cpu * 1e9 / y.numel(), 1)


if __name__ == "__main__":
    main()
