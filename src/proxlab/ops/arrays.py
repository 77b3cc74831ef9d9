"""The library's rule for input (tensor or array in, the same out), and ways to take parts of an array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.masked import MaskedTensor

from proxlab.errors import InputError, first_line, require

MASKED = "has masked entries, whose hidden values would count as data: fill them or leave them out"


def as_tensor(values: Any, name: str) -> Tensor:
    """A float32 tensor from float32 or narrower floats, else a float64 one. Copies only if it must."""
    if isinstance(values, Tensor):
        require(not values.is_complex(), f"{name} must be real, not {values.dtype}")
        require(not isinstance(values, MaskedTensor), f"{name} {MASKED}")
        require(values.layout == torch.strided, f"{name} must be dense, not sparse")
        narrow = values.is_floating_point() and values.itemsize <= 4
        return values.to(torch.float32 if narrow else torch.float64)
    return torch.from_numpy(as_array(values, name))


def as_array(values: Any, name: str) -> np.ndarray:
    """The same for numpy; the array is contiguous and writable, as torch and the kernels need."""
    try:
        array = np.asanyarray(values)
    except (ValueError, RuntimeError) as error:  # a ragged list, or one of tensors with gradients
        raise InputError(f"{name} must be one array or tensor: {first_line(error)}") from error
    require(not _has_masked(values if isinstance(values, list | tuple) else array), f"{name} {MASKED}")
    require(array.dtype.kind in "fiub", f"{name} must hold real numbers, not {array.dtype}")
    narrow = array.dtype.kind == "f" and array.itemsize <= 4
    array = np.asarray(array, np.float32 if narrow else np.float64, order="C")
    return array if array.flags.writeable else array.copy()


def split_complex(values: Any) -> Any:
    """Complex values with their real and imaginary parts on a new last axis; real ones as they are."""
    if isinstance(values, Tensor):
        return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    return np.stack([np.real(values), np.imag(values)], -1) if np.iscomplexobj(values) else values


def _has_masked(values: Any) -> bool:
    """numpy drops the masks of arrays that it finds in a list, so those are searched too."""
    if isinstance(values, list | tuple):
        return any(_has_masked(item) for item in values if not isinstance(item, (float, int)))
    return np.ma.is_masked(values)


def masked_as_nan(values: Any) -> Any:
    """For the programs that can leave missing values out: a masked array's hidden values are missing ones."""
    return np.where(values.mask, np.nan, values.data) if np.ma.is_masked(values) else values


def require_one_layout(values: Any, name: str, length: int | None = None) -> None:
    """Refuse a table whose signals could be its columns as well as its rows.

    An array has one signal a row, while a DataFrame usually has one a column. Where the `length` of a
    signal is known, the shape can settle it.
    """
    if hasattr(values, "columns") and length in (None, values.shape[0]):
        raise InputError(
            f"{name} is a DataFrame, whose signals could be its columns or its rows: "
            f"pass {name}.to_numpy().T for one signal a column, or {name}.to_numpy() for one a row"
        )


def epsilon_of(values: Any) -> float:
    """The relative spacing of the numbers that the input's own type can hold; 0 for whole numbers."""
    if isinstance(values, Tensor):
        return torch.finfo(values.dtype).eps if values.is_floating_point() else 0.0
    dtype = np.asarray(values).dtype
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


def like(original: Any, result: Tensor) -> Any:
    return result if isinstance(original, Tensor) else result.detach().cpu().numpy()


def float64_like(signals: Any, values: Any, name: str) -> Any:
    """`values` in float64, as an array or a tensor like `signals`, and on their device."""
    if not isinstance(signals, Tensor):
        return as_array(values, name).astype(np.float64, copy=False)
    if torch.compiler.is_compiling() and not isinstance(values, Tensor):  # it cannot trace numpy's checks
        values = torch.as_tensor(values, dtype=torch.float64)
    return as_tensor(values, name).to(signals.device, torch.float64)


def broadcasts(shape: Sequence[int], target: Sequence[int]) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(ours == 1 or ours == theirs for ours, theirs in pairs)


def one_a_signal(mu: Any, signals: Any, axes: Sequence[int] | None = None) -> Any:
    """mu as float64 of shape (n,), for `signals` that lie along `axes`, and of their kind and device.

    It may be a number, or broadcast to the other axes, with or without a 1 in the place of each of `axes`.
    Those count from 0, and are by default the last.
    """
    axes = axes or [signals.ndim - 1]
    batch = tuple([size for axis, size in enumerate(signals.shape) if axis not in axes])
    on_tensors = isinstance(signals, Tensor)
    if isinstance(mu, (float, int)):
        if torch.compiler.is_compiling() and on_tensors:  # a product is not compiled anew for each number
            return signals.new_ones(math.prod(batch), dtype=torch.float64) * mu
        weights = np.full(math.prod(batch), float(mu))
        return torch.from_numpy(weights).to(signals.device) if on_tensors else weights
    values = float64_like(signals, mu, "mu")
    shape = tuple(values.shape)
    padded = (1,) * (signals.ndim - len(shape)) + shape
    if len(batch) < len(shape) <= signals.ndim and all(padded[axis] == 1 for axis in axes):
        values = values.reshape([size for axis, size in enumerate(padded) if axis not in axes])
    elif len(batch) + 1 == len(shape) < signals.ndim and shape[-1] == 1:
        values = values[..., 0]
    if not broadcasts(values.shape, batch):
        raise InputError(f"mu must be a number or one for each signal, {batch}, but has shape {shape}")
    return values.expand(batch).reshape(-1) if on_tensors else np.broadcast_to(values, batch).flatten()


def evenly(items: np.ndarray, count: int, repeat: bool = False) -> np.ndarray:
    """`count` items, from the first to the last. If there are fewer: each once, or with `repeat` oftener."""
    count = count if repeat else min(count, len(items))
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]


def in_parts(length: int, most: int) -> list[slice]:
    """Slices that cover `length` entries, `most` at a time, but at least one at a time."""
    step = max(most, 1)
    return [slice(first, min(first + step, length)) for first in range(0, length, step)]


def fast_length(least: float) -> int:
    """The next length at which FFTs are quick: a multiple of 16 with no prime factor above 5."""
    length = 16 * math.ceil(least / 16)
    while (2 * 3 * 5) ** length.bit_length() % length:
        length += 16
    return length
