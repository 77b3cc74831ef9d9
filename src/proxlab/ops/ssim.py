"""The structural similarity of Wang et al."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import avg_pool2d

from proxlab.ops.jit import jit

WINDOW = 7
MEAN_FLOOR, VARIANCE_FLOOR = 0.01**2, 0.03**2
"""Wang et al.'s C₁ and C₂, for a data range of 1."""


def ssim(estimate: Tensor, truth: Tensor) -> Tensor:
    """For each pair of images (n, h, w), with scikit-image's defaults and a data range of 1."""
    first, second = estimate.detach().double(), truth.detach().double()
    if first.is_cpu:
        return torch.from_numpy(_compiled(first.contiguous().numpy(), second.contiguous().numpy()))
    return _pooled(first, second)


def _pooled(first: Tensor, second: Tensor) -> Tensor:
    """In torch, so that a GPU's images stay where they are."""
    terms = torch.stack([first, second, first**2 + second**2, first * second], 1)
    a, b, squares, product = avg_pool2d(terms, WINDOW, stride=1).unbind(1)
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    variances, covariance = unbiased * (squares - a * a - b * b), unbiased * (product - a * b)
    agreement = (2 * a * b + MEAN_FLOOR) * (2 * covariance + VARIANCE_FLOOR)
    return (agreement / ((a * a + b * b + MEAN_FLOOR) * (variances + VARIANCE_FLOOR))).mean((1, 2))


@jit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _compiled(first: ndarray, second: ndarray) -> ndarray:
    """The same for the CPU, where a benchmark would otherwise spend its time on scoring every step."""
    n, height, width = first.shape
    rows, columns, count = max(height - WINDOW + 1, 0), max(width - WINDOW + 1, 0), WINDOW**2
    totals, strips = np.zeros(n), np.empty((4, width))
    for image in range(n):
        total = 0.0
        for top in range(rows):
            strips[:] = 0.0
            for row in range(top, top + WINDOW):
                upper, lower = first[image, row], second[image, row]
                for j in range(width):
                    strips[0, j] += upper[j]
                    strips[1, j] += lower[j]
                    strips[2, j] += upper[j] ** 2 + lower[j] ** 2
                    strips[3, j] += upper[j] * lower[j]
            for left in range(columns):
                a = b = squares = product = 0.0
                for offset in range(WINDOW):
                    at = np.uintp(left + offset)
                    a, b = a + strips[0, at], b + strips[1, at]
                    squares, product = squares + strips[2, at], product + strips[3, at]
                a, b = a * (1 / count), b * (1 / count)
                variances = (squares - count * (a * a + b * b)) * (1 / (count - 1))
                covariance = (product - count * a * b) * (1 / (count - 1))
                agreement = (2 * a * b + MEAN_FLOOR) * (2 * covariance + VARIANCE_FLOOR)
                total += agreement / ((a * a + b * b + MEAN_FLOOR) * (variances + VARIANCE_FLOOR))
        totals[image] = total
    return totals / (rows * columns)
