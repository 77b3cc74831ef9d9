"""The strip projector without a stored matrix, on the CPU: what the two beams' compiled kernels share."""

import math
import threading
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.ops.radon import fan_kernels, parallel_kernels
from proxlab.ops.radon.strips import Strips
from proxlab.ops.threads import start_pool, threads_for

_one_at_a_time = threading.Lock()
"""Training on a GPU projects from two threads, and numba without OpenMP would abort the process."""


def project(radon: Strips, u: Tensor) -> Tensor:
    beam, margin, geometry = _plan(radon)
    padded = u.new_zeros(len(u), radon.views, radon.bins + 2 * margin)
    images = torch.stack([u, u.mT]).contiguous().numpy()
    with _one_at_a_time:
        beam.project(images, *geometry, padded.numpy(), _threads(radon, radon.views))
    return padded[..., margin:-margin] / radon.bin_width


def back_project(radon: Strips, r: Tensor) -> Tensor:
    beam, margin, geometry = _plan(radon)
    padded = torch.nn.functional.pad(r / radon.bin_width, (margin, margin)).contiguous()
    images = r.new_zeros(2, len(r), radon.size, radon.size)
    with _one_at_a_time:
        beam.back_project(padded.numpy(), *geometry, images.numpy(), _threads(radon, radon.size))
    return images[0] + images[1].mT


def _threads(radon: Strips, parts: int) -> int:
    start_pool()  # the kernels start it even for one thread
    return threads_for(parts, radon.size**2 * radon.views)


def _plan(radon: Strips) -> tuple[ModuleType, int, tuple[Any, ...]]:
    """The beam's kernels, the detector's margin, and the geometry as the kernels take it.

    Some views turn: they see the image transposed, so that neighbours in a row seldom write to the same bin.
    The margin is wide enough for every shadow, so the kernels check no bounds.
    """
    beam = parallel_kernels if radon.source_distance is None else fan_kernels
    cos, sin = np.cos(radon.angles.numpy()) / radon.bin_width, np.sin(radon.angles.numpy()) / radon.bin_width
    turned = np.abs(cos) > np.abs(sin)
    overhang = radon.shadow_radius / radon.bin_width - min(radon.center, radon.bins - 1 - radon.center)
    margin = max(math.ceil(overhang), 0) + radon.taps + beam.SPARE_BINS
    return beam, margin, (turned.astype(np.intp), *beam.geometry(radon, cos, sin, turned, margin))
