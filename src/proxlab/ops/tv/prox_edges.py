"""The weights of the edges of a stack of images, as kernels read them. What broadcasts stays small."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray


class Lines(NamedTuple):
    """Entry j of a line has the weight factors[line]·table[rows[line], j]."""

    factors: ndarray
    table: Any
    """None if no line's weights vary along it."""
    rows: ndarray


class Edges:
    def __init__(self, weights: Sequence[ndarray], shape: tuple[int, ...]) -> None:
        """For images of `shape` (n, ...), from the weights of each later axis, or none."""
        self.shape, self.axes = shape, range(1, len(shape))
        given = weights or [np.ones([1] * len(shape))] * len(self.axes)
        padded = [self._padded(values, axis) for axis, values in zip(self.axes, given, strict=True)]
        largest = np.max(np.broadcast_arrays(*[part.max(tuple(self.axes)) for part in padded]), 0)
        self.largest = np.where(largest > 0, largest, 1)
        """Of each image. It belongs to mu from here on, so that no weight is above 1."""
        self.weights = [part / self.largest.reshape(-1, *[1] * len(self.axes)) for part in padded]
        """Of each pixel's edge to the next."""
        self.weighted = bool(weights)
        self.any_cut = not all(values.all() for values in given)

    @staticmethod
    def _padded(values: ndarray, axis: int) -> ndarray:
        if values.shape[axis] == 1:
            return values
        return np.pad(values, [(0, int(place == axis)) for place in range(values.ndim)])

    def along(self, axis: int, weights: ndarray) -> Lines:
        """Any weights, line by line along an axis. The arrays have the shape of the other axes."""
        lines, moved = self.shape[:axis] + self.shape[axis + 1 :], np.moveaxis(weights, axis, -1)
        if moved.shape[-1] == 1:
            return Lines(np.full(lines, moved[..., 0]), None, np.zeros(lines, np.intp))
        table = np.ascontiguousarray(moved).reshape(-1, moved.shape[-1])
        return Lines(np.ones(lines), table, np.full(lines, np.arange(len(table)).reshape(moved.shape[:-1])))

    def in_rows(self) -> tuple[ndarray, ndarray, ndarray, ndarray]:
        """For kernels that walk along the last axis: the `Lines` of the weights of all axes.

        Returns the factors and rows, both (axes, n, rows); one table; and for each axis how many rows
        ahead the next pixel lies. A row with no next one has the factor 0.
        """
        last = self.axes[-1]
        factors, tables, rows = [], [np.ones((1, self.shape[-1]))], []
        for axis, weights in enumerate(self.weights, 1):
            lines = self.along(last, weights)
            if axis < last:
                lines.factors.swapaxes(0, axis)[-1] = 0
            if lines.table is not None:
                lines.rows[:] += sum(map(len, tables))
                tables.append(lines.table)
            factors.append(lines.factors.reshape(self.shape[0], -1))
            rows.append(lines.rows.reshape(self.shape[0], -1))
        ahead = [math.prod(self.shape[axis + 1 : last]) if axis < last else 0 for axis in self.axes]
        return np.stack(factors), np.stack(rows), np.concatenate(tables), np.array(ahead)
