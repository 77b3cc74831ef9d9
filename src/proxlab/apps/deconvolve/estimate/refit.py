"""Filters and TV find the shape of a response, but lower it. So its height is fitted to the data again."""

import numpy as np

from proxlab.problems.deconvolution import TINY

FURTHEST = 2.0
"""A height changes by at most this factor. One that needs more belongs to a shape that hardly fits."""


def height_factors(shapes: np.ndarray, data: np.ndarray, of_noise: np.ndarray | float = 0) -> np.ndarray:
    """(rows, 1): by how much each shape must grow to fit its data, by least squares.

    `of_noise` is what noise adds to the product of a shape with its residual.
    """
    missed = np.vecdot(shapes, data - shapes) - of_noise
    return (1 + missed / (np.vecdot(shapes, shapes) + TINY)).clip(1 / FURTHEST, FURTHEST)[:, None]
