"""The structural similarity of Wang et al., compiled: a benchmark scores every image at every step."""

import numpy as np
from numba import njit
from numpy import ndarray

WINDOW = 7


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def mean_ssim(first: ndarray, second: ndarray) -> ndarray:
    """For each pair of float64 images (n, h, w), with scikit-image's defaults and a data range of 1."""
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
                agreement = (2 * a * b + 0.01**2) * (2 * covariance + 0.03**2)
                total += agreement / ((a * a + b * b + 0.01**2) * (variances + 0.03**2))
        totals[image] = total
    return totals / (rows * columns)
