"""The forms in which users bring an operator, each as two functions on batches of tensors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from proxlab.errors import InputError, require
from proxlab.ops.device import for_cpu_kernel

Map = Callable[[Tensor], Any]


def is_operator_class(kind: type) -> bool:
    return hasattr(kind, "adjoint") or hasattr(kind, "A_adjoint")


def maps_of(given: Any, shape: tuple[int, ...]) -> tuple[Map, Map]:
    """A and its adjoint, for images of this shape."""
    from scipy.sparse import issparse
    from scipy.sparse.linalg import LinearOperator, aslinearoperator

    if isinstance(given, Tensor):
        given = _as_scipy(given)
    if issparse(given) or isinstance(given, np.ndarray | LinearOperator):
        return _of_matrix(aslinearoperator(given), shape)
    if isinstance(given, tuple | list) and len(given) == 2 and all(map(callable, given)):
        return given[0], given[1]
    if hasattr(given, "A") and hasattr(given, "A_adjoint"):
        return _of_physics(given, shape)
    forward = given if callable(given) else getattr(given, "forward", None)
    if callable(forward) and hasattr(given, "adjoint"):
        return _beside_its_input(given, forward), _beside_its_input(given, given.adjoint)
    raise InputError(
        f"data.operator is a {type(given).__name__}, but must be a callable with an `adjoint` method, "
        "two functions, a matrix, a scipy LinearOperator or a deepinv physics"
    )


def _as_scipy(matrix: Tensor) -> Any:
    from scipy.sparse import csr_array

    if matrix.layout == torch.strided:
        return matrix.numpy(force=True)
    entries = matrix.cpu().to_sparse_coo().coalesce()
    return csr_array((entries.values().numpy(), entries.indices().numpy()), entries.shape)


def _of_matrix(matrix: Any, shape: tuple[int, ...]) -> tuple[Map, Map]:
    """It acts on images flattened row by row."""
    require(
        matrix.shape[1] == math.prod(shape),
        f"data.operator has {matrix.shape[1]} columns, but an image of shape {tuple(shape)} has "
        f"{math.prod(shape)} values: check data.size and data.channels",
    )

    def each(product: Callable[[np.ndarray], np.ndarray], batch: Tensor) -> Tensor:
        # A LinearOperator made from functions may take only plain vectors, not columns.
        rows = for_cpu_kernel("data.operator", batch.flatten(1))
        return torch.from_numpy(np.stack([product(row) for row in rows]))

    return lambda u: each(matrix.matvec, u), lambda r: each(matrix.rmatvec, r).reshape(-1, *shape)


def _of_physics(physics: Any, shape: tuple[int, ...]) -> tuple[Map, Map]:
    """deepinv's images always have an axis of channels. Calling the physics itself would add its noise."""
    forward, adjoint = _beside_its_input(physics, physics.A), _beside_its_input(physics, physics.A_adjoint)
    return lambda u: forward(u.reshape(len(u), -1, *shape[-2:])), lambda r: adjoint(r).reshape(-1, *shape)


def _beside_its_input(owner: Any, method: Map) -> Map:
    """A module follows its input to a GPU."""

    def moved(values: Tensor) -> Any:
        if isinstance(owner, nn.Module):
            owner.to(values.device)
        return method(values)

    return moved
