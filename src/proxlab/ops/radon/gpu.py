"""The strip projector on CUDA: one launch a product, with no stored matrix and no wait for the device."""

import math
import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from proxlab.ops.radon.strips import Strips
from proxlab.ops.record import per_record

BLOCK = 256
"""Rays or pixels a program: two for each thread."""
LANES = 4
"""Samples a thread: the most that one load fetches."""
ENOUGH_PROGRAMS, SMALLEST_SHARE = 4096, 8
"""A small product is split over rows or views until it fills a large GPU, or each part has only so many."""
WIDEST_BIN = 0.5
"""In radians, from the source. Both edges of a bin's strip must cross the image's rows."""


def serves(radon: Strips, values: Tensor) -> bool:
    return (
        values.is_cuda
        and values.dtype == torch.float32
        and radon.bin_width * radon.vergence <= WIDEST_BIN
        and _triton_runs(type(radon), values.device)
    )


def project(radon: Strips, u: Tensor) -> Tensor:
    import proxlab.ops.radon.gpu_kernels as gpu_kernels

    groups = _grouped(u)
    both = torch.stack([groups, groups.transpose(1, 2)], 1)
    return _launch(gpu_kernels.project, radon, both, (len(u), radon.views, radon.bins), radon.size)


def back_project(radon: Strips, r: Tensor) -> Tensor:
    import proxlab.ops.radon.gpu_kernels as gpu_kernels

    shape = len(r), radon.size, radon.size
    return _launch(gpu_kernels.back_project, radon, _grouped(r), shape, radon.views)


def _grouped(values: Tensor) -> Tensor:
    """(n, a, b) as (groups, a, b, lanes)."""
    lanes = LANES if len(values) > 1 else 1
    if missing := -len(values) % lanes:
        values = pad(values, (0, 0, 0, 0, 0, missing))
    return values.unflatten(0, (-1, lanes)).movedim(1, -1)


def _launch(kernel: Any, radon: Strips, groups: Tensor, shape: tuple[int, int, int], terms: int) -> Tensor:
    """Each value of the result, which has `shape`, is a sum over `terms` rows or views."""
    blocks = math.ceil(shape[1] * shape[2] / BLOCK)
    share = max(math.ceil(terms / math.ceil(ENOUGH_PROGRAMS / blocks / len(groups))), SMALLEST_SHARE)
    parts = groups.new_empty(math.ceil(terms / share), *shape)
    counts = shape[0], radon.size, radon.views, radon.bins, radon.taps, share
    geometry = radon.bin_width, radon.center, radon.vergence, radon.depth_weighted
    with torch.cuda.device_of(groups):
        kernel[blocks, len(groups), len(parts)](
            groups.contiguous(),
            parts,
            _directions(radon),
            *map(int, counts),
            *map(float, geometry),
            BLOCK=BLOCK,
            LANES=groups.shape[-1],
            FAN=radon.source_distance is not None,
        )
    return parts.sum(0)


@per_record
def _directions(radon: Strips) -> Tensor:
    return torch.stack([radon.angles.cos(), radon.angles.sin()]).float()


@cache
def _triton_runs(kind: type[Strips], device: torch.device) -> bool:
    """Torch brings Triton only on Linux, and it needs a C compiler and a recent GPU."""
    if find_spec("triton") is None:
        return False
    try:
        back_project(
            kind(1, torch.zeros(1).double(), 1, 1.0, 0.0).to(device), torch.zeros(1, 1, 1, device=device)
        )
    except Exception as error:  # each missing part raises a different type
        warnings.warn(f"CT projections will be slow, since Triton does not run here: {error}", stacklevel=1)
        return False
    return True
