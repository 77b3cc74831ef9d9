"""prox-TV along any axes of an array or a tensor: the checks, and the layout that the solvers take."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.errors import InputError, require
from proxlab.ops.arrays import as_array, as_tensor, broadcasts, float64_like, one_a_signal, require_one_layout
from proxlab.ops.torch_operator import is_differentiated
from proxlab.ops.tv import prox_nd
from proxlab.ops.tv.prox_rows import prox_array_rows, prox_rows

TOL = 1e-6


def prox_tv(
    y: Any, mu: Any, dim: Any = -1, weights: Any = None, isotropic: bool = False, tol: float = TOL
) -> Any:
    """argmin over u of ½‖y − u‖² + mu·Σ|w·(u[i+1] − u[i])|, with the differences along the axes in `dim`.

    y: a tensor or an array; the result is the same kind, float32 for float32 and else float64.
    mu: a number, or one for each signal, that is, for each index of the other axes.
    dim: one axis, which is solved exactly; or a tuple of axes.
    weights: w, one for each edge. A vector lies along its axis, and anything else broadcasts to the
        differences. With a tuple of axes, a tuple with the weights of each, or None for ones.
    isotropic: sum the Euclidean length of the differences at each entry, in place of their absolute values.
    tol: with several axes, the objective ends within this share of its minimum, by a duality gap.

    Differentiable in y, mu and the weights, to any order.
    """
    dims, given = _one_an_axis(dim, weights)
    if len(dims) == 1:
        require_one_layout(y, "y")
    on_tensors = len(dims) > 1 or any(isinstance(part, Tensor) for part in (y, mu, *given))
    values: Any = as_tensor(y, "y") if on_tensors else as_array(y, "y")
    own_axes = _counted_from_0(dims, values.ndim)
    axes = sorted(own_axes)
    _require_options(isotropic, tol)
    mus = one_a_signal(mu, values, axes)
    edges = [_edge_weights(given[own_axes.index(axis)], values, axis, axes) for axis in axes] if given else []

    if 0 in values.shape:
        u = values * 1
    else:
        moved = _move(values, axes, to_end=True)
        shape = moved.shape[-len(axes) :]
        if len(axes) > 1:
            u = prox_nd.checked_images(moved, shape, mus, edges, bool(isotropic), tol)
        elif on_tensors:
            u = prox_rows(moved.reshape(-1, *shape), mus, True, edges)
        else:
            u = prox_array_rows(np.ascontiguousarray(moved.reshape(-1, *shape)), mus, True, edges)
        u = _move(u.reshape(moved.shape), axes, to_end=False)
        u = u.contiguous() if on_tensors else np.ascontiguousarray(u)
    return u.numpy() if on_tensors and not isinstance(y, Tensor) and not is_differentiated(u) else u


def prox_tv2d(y: Any, mu: Any, tol: float = TOL, weights: Any = None, isotropic: bool = False) -> Any:
    """`prox_tv` over the last two axes."""
    return prox_tv(y, mu, (-2, -1), weights, isotropic, tol)


def prox_tensor_rows(y: Tensor, mu: Tensor) -> Tensor:
    """Unchecked, for solvers: the prox of the rows of y (n, k) at mu (n,). To them a NaN is divergence."""
    return prox_rows(y, mu.double(), False, [])


def require_tol(tol: Any) -> None:
    if not (isinstance(tol, (float, int, np.floating, np.integer)) and tol >= 0):
        raise InputError(f"tol={tol} must be zero or more")


def _one_an_axis(dim: Any, weights: Any) -> tuple[Sequence, Sequence]:
    """The axes as a sequence, and their weights as one of the same length, or an empty one."""
    dim = dim.tolist() if isinstance(dim, np.ndarray) else dim
    if not isinstance(dim, (tuple, list, range)):
        return [dim], [] if weights is None else [weights]
    if weights is None:
        return dim, []
    if isinstance(weights, (tuple, list)) and len(weights) == len(dim):
        return dim, weights
    if len(dim) == 1:
        return dim, [weights]
    shape = getattr(weights, "shape", () if isinstance(weights, (float, int)) else None)
    if shape is not None and tuple(shape[:1]) in [(), (len(dim),)]:
        return dim, list(weights) if len(shape) else [weights] * len(dim)
    raise InputError(f"weights must be a tuple with one entry for each of the {len(dim)} axes in dim")


def _counted_from_0(dims: Sequence, ndim: int) -> list[int]:
    require(len(dims) >= 1, "dim must name at least one axis")
    if ndim < len(dims):
        needed = {1: "one axis", 2: "two axes"}.get(len(dims), f"{len(dims)} axes")
        raise InputError(f"y must have at least {needed}, not {ndim}")
    axes = []
    for dim in dims:
        if isinstance(dim, bool) or not isinstance(dim, (int, np.integer)):
            raise InputError(f"dim must be a whole number or a tuple of them, not {type(dim).__name__}")
        if not -ndim <= dim < ndim:
            raise InputError(f"dim={dim} is not an axis of y, whose axes are {-ndim} to {ndim - 1}")
        axis = operator.index(dim) % ndim  # a plain int, even where torch.compile has made dim a symbol
        if axis in axes:
            raise InputError(f"dim names axis {axis} twice")
        axes.append(axis)
    return axes


def _require_options(isotropic: Any, tol: Any) -> None:
    require(isinstance(isotropic, (bool, int, np.bool_)), "isotropic must be True or False")
    require_tol(tol)


def _edge_weights(given: Any, values: Any, axis: int, axes: list[int]) -> Any:
    """The weights of one axis, with one batch axis and then `axes`. What broadcasts keeps a length of 1."""
    weights = float64_like(values, 1.0 if given is None else given, "weights")
    edges = [max(size - 1, 0) if place == axis else size for place, size in enumerate(values.shape)]
    shape = [*weights.shape, *[1] * (values.ndim - 1 - axis)] if weights.ndim == 1 else list(weights.shape)
    if not broadcasts(shape, edges):
        raise InputError(
            f"the weights of axis {axis} must be one for each edge, ({edges[axis]},), "
            f"or broadcast to {tuple(edges)}, but have shape {tuple(weights.shape)}"
        )
    weights = _move(weights.reshape([1] * (values.ndim - len(shape)) + shape), axes, to_end=True)
    batch, own = list(weights.shape[: -len(axes)]), weights.shape[-len(axes) :]
    if math.prod(batch) != 1:
        batch = [size for place, size in enumerate(values.shape) if place not in axes]
        weights = _library(weights).broadcast_to(weights, (*batch, *own))
    return weights.reshape(math.prod(batch), *own)


def _move(values: Any, axes: list[int], to_end: bool) -> Any:
    """Move the sorted `axes` to the end, or back from there."""
    end = list(range(values.ndim - len(axes), values.ndim))
    if axes == end:
        return values
    return _library(values).moveaxis(values, *((axes, end) if to_end else (end, axes)))


def _library(values: Any) -> Any:
    return torch if isinstance(values, Tensor) else np
