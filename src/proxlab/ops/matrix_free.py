"""An operator on signals that is used through its products alone, and the forms in which users bring one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from proxlab.errors import InputError, first_line, require
from proxlab.ops.arrays import epsilon_of, in_parts
from proxlab.ops.linear import Operator, Product, largest_ritz_value, require_adjoint
from proxlab.ops.own_forms import as_scipy
from proxlab.ops.tv.jumps import FLOAT32_ERROR, ImplicitJumps, rounded_shares

if TYPE_CHECKING:
    from proxlab.ops.tv.band import Band

Multiply = Callable[[Tensor, bool], Tensor]
"""From a batch and whether to transpose, to its product with A or Aᵀ."""

NORM_STEPS, NORM_MARGIN = 20, 1.03
"""Lanczos's iteration approaches the norm from below, and step sizes need a bound from above."""
SPARSE_SHARE = 1 / 8
"""An array with fewer non-zeros than this share is quicker as a sparse matrix."""
ADJOINT_IN_FLOAT64, ADJOINT_IN_FLOAT32 = 1e-9, 1e-5
"""The error allowed in an adjoint. One that is wrong only at the ends of a long signal must not pass."""
PROBE_ENTRIES = 2**18
"""The operator is given at most this many entries at a time when its columns are asked for."""


@dataclass(frozen=True, eq=False)
class MatrixFree(Operator):
    """A of shape (m, k), in float64 on the CPU. It lives for one call, and is never saved."""

    multiply: Multiply
    shape: tuple[int, int]
    matrix: Tensor | None = field(default=None, repr=False)
    """A itself, if it came as an array."""

    def __call__(self, u: Tensor) -> Tensor:
        return self.multiply(u, False)

    def adjoint(self, r: Tensor) -> Tensor:
        return self.multiply(r, True)

    def normal(self, u: Tensor) -> Tensor:
        return self.adjoint(self(u))

    @cached_property
    def noise(self) -> Tensor:
        return fixed_noise(1, self.shape[1])

    @cached_property
    def squared_norm(self) -> float:
        return NORM_MARGIN * largest_ritz_value(self.normal, self.noise, NORM_STEPS)

    @cached_property
    def jumps(self) -> ImplicitJumps:
        return ImplicitJumps(self.multiply, self.noise)

    @cached_property
    def band(self) -> "Band | None":
        """AᵀA, if it is banded."""
        if self.matrix is not None:  # `of_array` has found it to be full
            return None
        from proxlab.ops.tv.band import Band  # imports scipy

        return Band.probed(lambda u: self.normal(torch.from_numpy(u)[None])[0].numpy(), self.noise[0].numpy())

    def step_responses(self, places: Tensor) -> Tensor:
        """One row for each place j: the response to a unit step between entries j and j + 1."""
        if self.matrix is not None:
            return (self._running_sums[:, -1:] - self._running_sums.index_select(1, places)).T
        entries = torch.arange(self.shape[1])
        parts = in_parts(len(places), PROBE_ENTRIES // max(self.shape))
        return torch.cat([self((entries > places[part, None]).double()) for part in parts])

    @cached_property
    def _running_sums(self) -> Tensor:
        assert self.matrix is not None
        return self.matrix.cumsum(1)

    def with_rows(self, kept: Tensor) -> "MatrixFree":
        """With 0 in the rows where `kept` (m,) is false."""

        def multiply(values: Tensor, transposed: bool) -> Tensor:
            return self.adjoint(values * kept) if transposed else self(values) * kept

        return MatrixFree(multiply, self.shape, None if self.matrix is None else self.matrix * kept[:, None])


def fixed_noise(*shape: int) -> Tensor:
    """The same standard normal entries at every call, to test an operator with."""
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape))


def is_matrix_free(A: Any) -> bool:
    sparse = A.layout != torch.strided if isinstance(A, Tensor) else hasattr(A, "tocsr")
    return sparse or hasattr(A, "matvec") or isinstance(A, Operator)


def matrix_free(A: Any, m: int) -> MatrixFree:
    """A user's sparse matrix, LinearOperator or `Operator`, checked. The last has no shape, so needs m."""
    if isinstance(A, Operator):
        return _checked(lambda: _of_operator(A, m), A)
    require(len(A.shape) == 2 and min(A.shape), f"A must be a matrix (m, k), not {tuple(A.shape)}")
    if hasattr(A, "matvec"):
        return _checked(lambda: _of_linear_operator(A), A)
    is_complex = A.is_complex() if isinstance(A, Tensor) else A.dtype.kind == "c"
    require(not is_complex, f"A must be real, not {A.dtype}")
    if isinstance(A, Tensor):
        return _of_sparse(as_scipy(_coordinates(A.detach())), epsilon_of(A))
    return _of_sparse(A, 0.0)


def of_array(matrix: Tensor) -> MatrixFree:
    """A checked float64 matrix, to be used without its k × k Gram matrix."""
    m, k = matrix.shape
    sample = matrix[:: max(m // 64, 1)]
    if sample.count_nonzero() <= SPARSE_SHARE * sample.numel():
        entries = matrix.numpy()
        found = np.flatnonzero(entries != 0)  # several times as quick as scipy's own conversion
        if len(found) <= SPARSE_SHARE * m * k:
            from scipy.sparse import coo_array

            places = np.divmod(found, k)
            return _of_sparse(coo_array((entries[places], places), (m, k)), 0.0)
    return MatrixFree(
        lambda values, transposed: values @ (matrix if transposed else matrix.T), (m, k), matrix
    )


def with_gradient(operator: MatrixFree, A: Any) -> MatrixFree:
    """The operator that was made of A, with products through which autograd reaches A, if A asks for that."""
    if isinstance(A, Operator) and A.to("cpu")(operator.noise).requires_grad:
        return replace(operator, multiply=partial(_by_operator, A.to("cpu")))
    if not (isinstance(A, Tensor) and A.requires_grad):
        return operator
    coordinates = _coordinates(A)
    entries, indices = coordinates.values(), coordinates.indices()

    def multiply(values: Tensor, transposed: bool) -> Tensor:
        # The gradient of torch's own sparse product goes through a dense matrix.
        to, source = indices.flip(0) if transposed else indices
        products = values.new_zeros(len(values), operator.shape[transposed])
        return products.index_add(1, to, entries * values[:, source])

    return replace(operator, multiply=multiply)


def _coordinates(A: Tensor) -> Tensor:
    whole_rows = A.dense_dim() > 0
    return (A.to_dense() if whole_rows else A).to_sparse_coo().to("cpu", torch.float64).coalesce()


def _opaque(multiply: Multiply, shape: tuple[int, int]) -> MatrixFree:
    """Autograd cannot see into `multiply`, so it is told that the derivative of a product is the adjoint."""

    def product(values: Tensor, transposed: bool) -> Tensor:
        if not len(values):
            return values.new_zeros(0, shape[transposed])
        return Product.apply(values, multiply, transposed)

    return MatrixFree(product, (int(shape[0]), int(shape[1])))


def _of_sparse(given: Any, epsilon: float) -> MatrixFree:
    from scipy.sparse import csr_array

    matrix = csr_array(given).astype(np.float64, copy=False)
    sums = matrix @ np.ones(matrix.shape[1])
    require(np.isfinite(sums).all(), "A holds NaN or infinity")
    counts, largest = np.diff(matrix.indptr), max(matrix.data.max(initial=0), -matrix.data.min(initial=0))
    if (np.abs(sums) <= max(epsilon, FLOAT32_ERROR) * largest * counts).all():
        matrix = matrix.copy()  # its entries change, as in `without_rounded_level`
        sizes = torch.from_numpy(abs(matrix).sum(1))
        shares = rounded_shares(torch.from_numpy(sums), sizes, torch.from_numpy(matrix.data), epsilon)
        if shares is not None:
            matrix.data -= np.repeat(shares.numpy(), np.diff(matrix.indptr)) * np.abs(matrix.data)
    both = matrix, matrix.T

    def multiply(values: Tensor, transposed: bool) -> Tensor:
        return torch.from_numpy(both[transposed] @ values.numpy().T).T.contiguous()

    return _opaque(multiply, matrix.shape)


def _of_linear_operator(A: Any) -> MatrixFree:
    def multiply(values: Tensor, transposed: bool) -> Tensor:
        products = np.empty((len(values), A.shape[transposed]))
        for product, signal in zip(products, values.numpy(), strict=True):
            result = (A.rmatvec if transposed else A.matvec)(signal.copy())  # it may work in place
            require(not np.iscomplexobj(result), "A must be real, but it gives complex values")
            product[:] = np.ravel(result)
        return torch.from_numpy(products)

    operator = _opaque(multiply, A.shape)
    rounded = getattr(A, "dtype", None) == np.float32 and _hides_level_but_for_rounding(operator)
    return _from_first_entry(operator) if rounded else operator


def _hides_level_but_for_rounding(operator: MatrixFree) -> bool:
    """As in `without_rounded_level`, with the size of each row taken from its response to some noise."""
    sums = operator(torch.ones_like(operator.noise)).abs()
    sizes = operator(fixed_noise(8, operator.shape[1])).abs().amax(0)
    return bool(sums.any() and (sums <= FLOAT32_ERROR * sizes).all())


def _from_first_entry(operator: MatrixFree) -> MatrixFree:
    """u ↦ A(u − u₁), which hides the level exactly."""

    def multiply(values: Tensor, transposed: bool) -> Tensor:
        if not transposed:
            return operator(values - values[:, :1])
        rest = operator.adjoint(values)[:, 1:]
        return torch.cat([-rest.sum(1, keepdim=True), rest], 1)

    return replace(operator, multiply=multiply)


def _of_operator(A: Operator, m: int) -> MatrixFree:
    multiply = partial(_by_operator, A.to("cpu"))
    shape = multiply(torch.zeros(2, m, dtype=torch.float64), True).shape
    require(
        len(shape) == 2 and shape[0] == 2,
        f"A is a {type(A).__name__} of images, and the only one of those that is served is a Blur",
    )
    return _opaque(multiply, (m, shape[1]))


def _by_operator(A: Operator, values: Tensor, transposed: bool) -> Tensor:
    return (A.adjoint if transposed else A)(values.clone()).double()  # it may work in place


def _checked(build: Callable[[], MatrixFree], A: Any) -> MatrixFree:
    """A certificate means nothing if the adjoint is wrong."""
    try:
        operator = build()
        x = operator(operator.noise)
        back = operator.adjoint(x)
    except InputError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"A is a {type(A).__name__} whose product or adjoint fails in float64: {first_line(error)}"
        ) from error
    require(
        x.shape[1:] == operator.shape[:1], f"A gives {tuple(x.shape[1:])}, not {operator.shape[:1]} as in x"
    )
    require(x.isfinite().all() and back.isfinite().all(), "A gives NaN or infinity")
    in_float64 = (operator(3 * operator.noise) - 3 * x).norm() <= 1e-12 * x.norm()
    tolerance = ADJOINT_IN_FLOAT64 if in_float64 else ADJOINT_IN_FLOAT32
    require_adjoint(operator, operator.noise, fixed_noise(2, operator.shape[0])[1:], "A", tolerance)
    return operator
