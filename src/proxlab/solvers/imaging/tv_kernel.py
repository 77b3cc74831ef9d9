"""The inner steps of `tv`, compiled for large images on the CPU.

They run down the image together, each a row behind the one before, so it is read from memory only once.
"""

import numpy as np
from numpy import ndarray
from torch import Tensor

from proxlab.ops.jit import jit

kernel = jit(nogil=True, error_model="numpy", fastmath={"nsz", "arcp", "contract", "afn"})


def compiled_prox(v: Tensor, slopes: Tensor, steps: int, settings: tuple[float, float, float]) -> Tensor:
    """For images (n, h, w) and their `gradient`-like slopes, which are updated.

    `settings` are the step size, the prox's weight and the lowest value.
    """
    images, u = v.contiguous().numpy(), v.new_empty(v.shape)
    for image, down, across, out in zip(images, *slopes.numpy(), u.numpy(), strict=True):
        _dual_steps(image, down, across, out, steps, np.array(settings, images.dtype))
    return u


@kernel
def _dual_steps(
    v: ndarray, down: ndarray, across: ndarray, u: ndarray, steps: int, settings: ndarray
) -> None:
    size, weight, lowest = settings
    height, width = v.shape
    rows = np.zeros((steps, 2, width), v.dtype)  # the last two rows of each step's image
    for front in range(height + steps):
        for step in range(max(0, front - height), min(steps, front + 1)):
            i = front - step
            above, here = rows[step, (i - 1) % 2], rows[step, i % 2]
            if i < height:
                _image_row(v, down, across, i, lowest, here)
            if i > 0:
                _move_slopes(above, here if i < height else above, down[i - 1], across[i - 1], size, weight)
        if front >= steps:
            _image_row(v, down, across, front - steps, lowest, u[front - steps])


@kernel
def _image_row(v: ndarray, down: ndarray, across: ndarray, i: int, lowest: float, out: ndarray) -> None:
    """Row i of v plus the slopes' divergence. The last row of `down` is 0, and so serves above the first."""
    values, below, above, sideways = v[i], down[i], down[i - 1], across[i]
    out[0] = max(values[0] + below[0] - above[0] + sideways[0], lowest)
    for j in range(len(out) - 1):
        out[j + 1] = max(values[j + 1] + below[j + 1] - above[j + 1] + sideways[j + 1] - sideways[j], lowest)


@kernel
def _move_slopes(
    row: ndarray, below: ndarray, down: ndarray, across: ndarray, size: float, weight: float
) -> None:
    for j in range(len(row) - 1):
        across[j] += size * (row[j + 1] - row[j])
    for j in range(len(row)):
        first, second = down[j] + size * (below[j] - row[j]), across[j]
        shrink = weight / np.sqrt(max(first * first + second * second, weight * weight))
        down[j], across[j] = first * shrink, second * shrink
