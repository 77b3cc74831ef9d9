"""The library's rule for input: tensor or array in, the same out."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.errors import require


def as_tensor(values: Any, name: str) -> Tensor:
    """A float32 tensor from float32 or narrower floats, else a float64 one. Copies only if it must."""
    if isinstance(values, Tensor):
        require(not values.is_complex(), f"{name} must be real, not {values.dtype}")
        narrow = values.is_floating_point() and values.itemsize <= 4
        return values.to(torch.float32 if narrow else torch.float64)
    return torch.from_numpy(as_array(values, name))


def as_array(values: Any, name: str) -> np.ndarray:
    """The same for numpy; the array is contiguous and writable, as torch and the kernels need."""
    array = np.asarray(values)
    require(array.dtype.kind in "fiub", f"{name} must hold real numbers, not {array.dtype}")
    narrow = array.dtype.kind == "f" and array.itemsize <= 4
    array = np.asarray(array, np.float32 if narrow else np.float64, order="C")
    return array if array.flags.writeable else array.copy()


def like(original: Any, result: Tensor) -> Any:
    return result if isinstance(original, Tensor) else result.detach().cpu().numpy()
