"""The forms in which users bring an operator, each as two functions on batches of tensors."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from proxlab.errors import InputError, require
from proxlab.ops.device import for_cpu_kernel

Map = Callable[[Any], Any]


class Manner(NamedTuple):
    """How a user's functions take their input. By default it is a batch of tensors."""

    complex_as_channels: bool = False
    one_at_a_time: bool = False
    as_arrays: bool = False


def is_operator_class(kind: type) -> bool:
    return any(hasattr(kind, name) for name in ("adjoint", "A_adjoint", "rmatvec"))


def manners_of(given: Any, is_complex: bool) -> list[Manner]:
    """Those that `given` may be written for, the fastest first."""
    if _is_matrix(given):
        return [Manner(one_at_a_time=True, as_arrays=True)]
    either = (False, True)
    return list(map(Manner._make, product(either if is_complex else [False], either, either)))


def maps_of(given: Any, shape: tuple[int, ...], manner: Manner) -> tuple[Map, Map]:
    """A and its adjoint on batches of tensors, for images of this shape."""
    forward, adjoint = _functions_of(given, shape)
    return partial(_call, forward, manner), partial(_call, adjoint, manner)


def _call(function: Map, manner: Manner, batch: Tensor) -> Tensor:
    values = for_cpu_kernel("data.operator", batch) if manner.as_arrays else batch
    if manner.one_at_a_time:
        return torch.stack([_as_tensor(function(one)) for one in values])
    return _as_tensor(function(values))


def _as_tensor(values: Any) -> Tensor:
    """An array is copied, since torch takes none that is flipped or read-only."""
    return values.resolve_conj() if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def _is_matrix(given: Any) -> bool:
    from scipy.sparse import issparse

    return isinstance(given, Tensor | np.ndarray) or issparse(given) or hasattr(given, "matvec")


def _functions_of(given: Any, shape: tuple[int, ...]) -> tuple[Map, Map]:
    if _is_matrix(given):
        return _of_matrix(given, shape)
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


def as_scipy(matrix: Tensor) -> Any:
    from scipy.sparse import csr_array

    if matrix.layout == torch.strided:
        return matrix.numpy(force=True)
    entries = matrix.cpu().to_sparse_coo().coalesce()
    return csr_array((entries.values().numpy(), entries.indices().numpy()), entries.shape)


def _of_matrix(given: Any, shape: tuple[int, ...]) -> tuple[Map, Map]:
    """It acts on one image, flattened row by row: a LinearOperator may take only plain vectors."""
    from scipy.sparse.linalg import aslinearoperator

    matrix = aslinearoperator(as_scipy(given) if isinstance(given, Tensor) else given)
    require(
        matrix.shape[1] == math.prod(shape),
        f"data.operator has {matrix.shape[1]} columns, but an image of shape {tuple(shape)} has "
        f"{math.prod(shape)} values: check data.size and data.channels",
    )
    return lambda u: matrix.matvec(u.ravel()), lambda r: matrix.rmatvec(r).reshape(shape)


def _of_physics(physics: Any, shape: tuple[int, ...]) -> tuple[Map, Map]:
    """deepinv's images always have an axis of channels. Calling the physics itself would add its noise."""
    forward, adjoint = _beside_its_input(physics, physics.A), _beside_its_input(physics, physics.A_adjoint)
    return lambda u: forward(u.reshape(len(u), -1, *shape[-2:])), lambda r: adjoint(r).reshape(-1, *shape)


def _beside_its_input(owner: Any, method: Map) -> Map:
    """A module follows its input to a GPU."""

    def moved(values: Any) -> Any:
        if isinstance(owner, nn.Module) and isinstance(values, Tensor):
            owner.to(values.device)
        return method(values)

    return moved
