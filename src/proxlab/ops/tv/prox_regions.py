"""The flat regions of a stack of images with any number of axes.

`joins` has a byte for each pixel, whose bit a says that it is in one region with the next along axis a.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from proxlab.ops.torch_operator import TorchOperator
from proxlab.ops.tv.prox_kernels import inlined, kernel

MAX_AXES = 8
"""The bits of a byte."""


def as_joins(flat: ndarray) -> ndarray:
    """From whether each edge is flat, (n, axes, *shape). Those that leave an image are cleared in place."""
    for axis in range(1, flat.ndim - 1):
        np.moveaxis(flat[:, axis - 1], axis, 0)[-1] = False
    return np.packbits(flat, axis=1, bitorder="little")[:, 0]


def label(joins: ndarray, active: ndarray) -> ndarray:
    """For each pixel of the `active` images, the flat index of the first pixel of its region."""
    strides = np.array([math.prod(joins.shape[axis + 1 :]) for axis in range(1, joins.ndim)])
    labels = np.empty((len(active), math.prod(joins.shape[1:])), np.uint32)
    _label(joins.reshape(len(joins), labels.shape[1]), strides, active, labels)
    return labels


def average(images: ndarray, joins: ndarray, active: ndarray, out: ndarray) -> None:
    """Write the `active` images to `out`, averaged over their regions."""
    labels, shape = label(joins, active), (len(images), -1)
    _average(images.reshape(shape), labels, active, np.empty_like(labels[0]), out.reshape(shape))


@inlined
def _root(parent: ndarray, pixel: Any) -> Any:
    while parent[pixel] != pixel:
        parent[pixel] = parent[parent[pixel]]
        pixel = parent[pixel]
    return pixel


@kernel
def _label(joins: ndarray, strides: ndarray, active: ndarray, labels: ndarray) -> None:
    """Union-find on the runs of each row. A parent never comes after its child."""
    in_row = 1 << (len(strides) - 1)
    for place in range(len(active)):
        bits, parent = joins[active[place]], labels[place]
        first = 0
        for i in range(len(bits)):
            parent[i] = first
            first = first if bits[i] & in_row else i + 1
        for axis in range(len(strides) - 1):
            next_bits, next_parent = bits[strides[axis] :], parent[strides[axis] :]
            merged = False  # whether the edge before this one has joined the same two runs
            for i in range(len(next_bits)):
                joined = bits[i] & (1 << axis) != 0
                if joined & (not merged):
                    one, other = _root(parent, parent[i]), _root(parent, next_parent[i])
                    parent[one] = parent[other] = one if one < other else other
                merged = joined & (bits[i] & next_bits[i] & in_row != 0)
        for i in range(len(bits)):
            parent[i] = parent[parent[i]]


@kernel
def _average(images: ndarray, labels: ndarray, active: ndarray, sizes: ndarray, out: ndarray) -> None:
    for place in range(len(active)):
        values, first, means = images[active[place]], labels[place], out[active[place]]
        for i in range(len(values)):
            means[i], sizes[i] = 0.0, 0
            means[first[i]] += values[i]
            sizes[first[i]] += 1
        for i in range(len(values) - 1, -1, -1):  # backwards, since a region's first pixel holds its total
            pixel = np.uintp(i)
            means[pixel] = means[first[pixel]] / sizes[first[pixel]]


class _Label(TorchOperator):
    schema = "prox_tv_regions(Tensor joins) -> Tensor"

    def compute(self, *arguments: Tensor) -> Tensor:
        (joins,) = arguments
        labels = label(joins.contiguous().numpy(force=True), np.arange(len(joins)))
        return torch.from_numpy(labels.astype(np.int64)).to(joins.device)

    def allocate(self, *arguments: Tensor) -> Tensor:
        (joins,) = arguments
        return joins.new_empty(joins.flatten(1).shape, dtype=torch.int64)


label_tensor = _Label()
