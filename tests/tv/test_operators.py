"""`solve_tv` and `lam_max` on sparse matrices, LinearOperators and proxlab's operators."""

import subprocess
import sys
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from torch.autograd import gradcheck, gradgradcheck

from proxlab import InputError, lam_max, prox_tv2d, solve_tv, tv_path
from proxlab.ops.blur import Blur
from proxlab.ops.linear import Convolution, Dense, Operator
from proxlab.ops.matrix_free import matrix_free
from proxlab.ops.sampling import Mask
from proxlab.problems.tv import TVRegression
from proxlab.solvers.tv import exact, segments

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "error:a gradient")
BLUR = np.exp(-(np.arange(-4, 5) ** 2) / 4)


@dataclass(frozen=True, eq=False)
class Mine(Operator):
    weights: torch.Tensor
    squared_norm = None

    def __call__(self, u):
        return u @ self.weights.T

    def adjoint(self, r):
        return r @ self.weights


def by_vectors(A):
    def in_place(matrix, v):
        assert v.ndim == 1
        product = matrix @ v
        v[:] = np.nan
        return product

    return LinearOperator(A.shape, lambda u: in_place(A, u), lambda r: in_place(A.T, r), dtype=A.dtype)


KINDS = {
    "scipy": sparse.csr_array,
    "torch": lambda A: torch.tensor(A).to_sparse(),
    "LinearOperator": by_vectors,
    "Operator": lambda A: Mine(torch.tensor(A)),
}
kinds = st.sampled_from(list(KINDS.values()))


def convolution(kernel, k):
    return sparse.diags_array(
        list(map(float, kernel)), offsets=-np.arange(len(kernel)), shape=(k + len(kernel) - 1, k)
    )


def steps(n, k, length=20, seed=0):
    rng = np.random.default_rng(seed)
    return np.take_along_axis(rng.normal(size=(n, k + 1)), (rng.random((n, k)) < 1 / length).cumsum(1), 1)


def measure(A, u, noise=0.1, seed=1):
    return (A @ u.T).T + noise * np.random.default_rng(seed).normal(size=(len(u), A.shape[0]))


def require_the_dense_answer(make, A, x, lam):
    mu = lam * lam_max(A, x)
    np.testing.assert_allclose(lam * lam_max(make(A), x), mu, rtol=1e-9, atol=1e-12)
    solution, problem = solve_tv(make(A), x, mu), TVRegression.of(A, x, mu)
    objective, gap = problem.certificate(torch.tensor(solution.u))
    assert solution.converged.all() and (gap <= 1e-9 * objective + problem.rounding()).all()
    best = problem.objective(exact.optimum(problem).u if lam else problem.least_squares())
    assert (objective - best <= torch.tensor(solution.gap) + problem.rounding()).all()
    return solution.u


@given(kinds, st.integers(1, 24), st.integers(1, 24), st.sampled_from([0, 1e-3, 0.1, 2]), st.integers(0, 99))
def test_any_matrix_gives_the_dense_answer(make, m, k, lam, seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, k)) * (rng.random((m, k)) < 0.6)
    require_the_dense_answer(make, A, rng.normal(size=(3, m)), lam)


BANDS = {
    "blur": lambda A: A,
    "wide": lambda A: A[::3],
    "blind to the level": lambda A: np.diff(A[8:-8], axis=0),
    "zero columns": lambda A: A * (np.arange(A.shape[1]) % 30 > 11),
    "twin columns": lambda A: A[:, np.arange(A.shape[1]) // 2 * 2],
    "uneven": lambda A: A * np.random.default_rng(0).normal(size=A.shape),
}


@pytest.mark.parametrize("spoil", BANDS.values(), ids=BANDS)
@pytest.mark.parametrize("lam", [0, 1e-3, 0.03, 0.5])
def test_banded_matrices_give_the_dense_answer(spoil, lam):
    A = spoil(convolution(BLUR[::2], 150).toarray())
    assert matrix_free(by_vectors(A), 0).band is not None
    sees_level = abs(A.sum(1)).max() > 1e-9
    x = np.vstack(
        [measure(A, steps(3, 150)) * [[1], [1e6], [1e-6]], 3.7 * A.sum(1) * sees_level, 0 * A[:, 0]]
    )
    u = require_the_dense_answer(by_vectors, A, x, lam)
    assert (np.ptp(u[3:], axis=1) == 0).all()
    assert sees_level or (u[:, 0] == 0).all()


@given(st.integers(0, 9), st.integers(1, 3), st.floats(0.02, 1), st.integers(0, 99))
def test_a_band_gives_the_gram_matrix_of_any_segments(reach, n, share, seed):
    rng = np.random.default_rng(seed)
    A = convolution(np.ones(reach + 1), 80).toarray() * rng.normal(size=(80 + reach, 80))
    cuts = (rng.random(80 * n) < share) | (np.arange(80 * n) % 80 == 0)
    responses = np.kron(np.eye(n), A) @ np.eye(cuts.sum())[cuts.cumsum() - 1]
    gram = matrix_free(sparse.csr_array(A), 0).band.on_segments(np.flatnonzero(cuts), 80 * n)
    levels = rng.normal(size=cuts.sum())
    np.testing.assert_allclose(gram.times(levels), responses.T @ (responses @ levels), atol=1e-10)


def test_an_operator_that_is_not_banded_is_solved_on_its_segments(monkeypatch):
    A = np.random.default_rng(0).normal(size=(90, 120))
    x = measure(A, steps(2, 120))
    assert matrix_free(by_vectors(A), 0).band is None
    expected = solve_tv(A, x, 20.0).u
    monkeypatch.setattr(exact, "MAX_ACTIVE_SET_LENGTH", 100)
    solution = solve_tv(by_vectors(A), x, 20.0)
    assert solution.converged.all()
    np.testing.assert_allclose(solution.u, expected, atol=1e-6)
    monkeypatch.setattr(segments, "MAX_PRODUCTS", 5)
    assert not solve_tv(by_vectors(A), x, 20.0).converged.any()


@pytest.mark.parametrize("lam", [1e-4, 0.1])
def test_a_long_array_is_solved_without_its_gram_matrix(lam):
    for A in np.random.default_rng(0).normal(size=(300, 520)), convolution(BLUR, 520).toarray():
        require_the_dense_answer(np.array, A, measure(A, steps(2, 520, 100)), lam)


def test_every_format_gives_one_answer_and_is_left_as_it_was():
    A = convolution([1, 3, 2], 30).toarray().round().astype(int)
    x, tensor = measure(A, steps(2, 30)), torch.tensor(A).float()
    entries = sparse.coo_array(A)
    halves = sparse.coo_array((np.tile(entries.data / 2, 2), np.tile(entries.coords, 2)), A.shape)
    forms = [
        *(sparse.csr_matrix(A).asformat(name) for name in ("csr", "csc", "coo", "dia", "bsr", "lil", "dok")),
        *(halves, aslinearoperator(A), aslinearoperator(halves), Dense(tensor)),
        *(tensor.to_sparse_csr(), tensor.to_sparse_csc(), tensor.to_sparse_bsr(2), tensor.to_sparse(1)),
        Convolution.full(torch.tensor([1.0, 3, 2]), 30),
    ]
    for form in forms:
        np.testing.assert_allclose(solve_tv(form, x, 0.5).u, solve_tv(A, x, 0.5).u, atol=1e-9)
        assert solve_tv(form, x[:0], 0.5).u.shape == (0, 30)
        assert solve_tv(form, torch.tensor(x[0]).float(), 0.5).u.shape == (30,)
    assert halves.nnz == 2 * entries.nnz


@pytest.mark.parametrize("make", [sparse.csr_array, KINDS["torch"], aslinearoperator])
def test_float32_rows_that_sum_to_zero_hide_the_level(make):
    A = convolution(BLUR - BLUR.mean(), 100).toarray()[8:-8]
    x = measure(A, steps(2, 100))
    solution = solve_tv(make(A.astype(np.float32)), x, 0.1)
    assert solution.converged.all()
    np.testing.assert_allclose(solution.u, solve_tv(A, x, 0.1).u, atol=1e-4)


@pytest.mark.parametrize("size", [0.01, 1, 1e12, np.nan])
def test_a_warm_start_never_changes_the_answer(size):
    A, u = convolution(BLUR, 200), steps(2, 200)
    x, start = measure(A, u), size * measure(np.eye(200), u, 0.01)
    kept = start.copy()
    np.testing.assert_allclose(solve_tv(A, x, 0.5, warm_start=start).u, solve_tv(A, x, 0.5).u, atol=1e-6)
    np.testing.assert_array_equal(start, kept)


@pytest.mark.parametrize("lam", [1e-3, 0.1])
def test_a_long_convolution_takes_few_products_and_little_memory(lam):
    k, products = 100_000, []

    def convolve(values, kernel, mode):
        products.append(mode)
        return np.convolve(values, kernel, mode)

    A = LinearOperator(
        (k + 8, k), lambda u: convolve(u, BLUR, "full"), lambda r: convolve(r, BLUR, "valid"), dtype=float
    )
    x = A @ steps(1, k, 200)[0] + np.random.default_rng(1).normal(size=k + 8)
    mu = lam * lam_max(A, x)
    tracemalloc.start()
    u, gap, converged = solve_tv(A, x, mu)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert converged and len(products) < 200 and peak < 50 * x.nbytes
    r = x - A @ u
    assert gap <= 1e-9 * (r @ r / 2 + mu * abs(np.diff(u)).sum())
    pull, jumps = -np.cumsum(A.rmatvec(r)), np.sign(np.diff(u, append=u[-1]))
    assert abs(pull).max() <= (1 + 1e-7) * mu and abs(pull[-1]) <= 1e-7 * mu
    np.testing.assert_allclose(pull[jumps != 0], mu * jumps[jumps != 0], rtol=1e-7)


def test_a_blur_solves_images():
    x = steps(2, 30, 7).reshape(2, 5, 6)
    solution = solve_tv(Blur.gaussian(0, 5, 6), x, [0.1, 0.3])
    assert solution.converged.all()
    np.testing.assert_allclose(solution.u, prox_tv2d(x, np.array([0.1, 0.3])), atol=1e-2)
    blur = Blur.gaussian(1, 5, 6)
    assert np.ptp(solve_tv(blur, x[0], lam_max(blur, x[0])).u) < 1e-2


def test_bad_operators_are_named():
    A = np.random.default_rng(0).normal(size=(5, 8))
    for bad, cause in [
        (sparse.csr_array(A.T), "x has shape"),
        (by_vectors(A.T), "x has shape"),
        (Blur.gaussian(1, 4, 4), "x has shape"),
        (sparse.coo_array(A[0]), "must be a matrix"),
        (sparse.csr_array((5, 0)), "must be a matrix"),
        (sparse.csr_array(A * np.nan), "A holds NaN"),
        (by_vectors(A * np.nan), "A gives NaN"),
        (sparse.csr_array(A * 1j), "must be real"),
        (torch.tensor(A * 1j).to_sparse(), "must be real"),
        (aslinearoperator(A * 1j), "must be real"),
        (LinearOperator(A.shape, A.__matmul__), "adjoint fails"),
        (LinearOperator(A.shape, A.__matmul__, (2 * A.T).__matmul__), "adjoint of A is wrong"),
        (Mask(torch.ones(5, 5)), "Mask"),
    ]:
        with pytest.raises(InputError, match=cause):
            solve_tv(bad, np.ones((3, 5)), 1.0)


def test_a_dense_problem_imports_no_sparse_matrices():
    program = "import sys, proxlab; proxlab.lam_max([[1, 2]], [3]), proxlab.tv_path; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert "proxlab.solvers.tv.exact" in modules and "scipy.sparse" not in modules


def followed(A, k, lam=0.1):
    x = measure(A, steps(2, k, 5))
    return torch.tensor(x, requires_grad=True), torch.tensor(lam * lam_max(A, x), requires_grad=True)


SMALL = {
    "wide": np.random.default_rng(0).normal(size=(7, 10)),
    "banded": convolution([1, 3, 2], 24).toarray(),
    "blind to the level": np.diff(np.eye(24), axis=0),
}


@pytest.mark.parametrize("make", [np.array, *KINDS.values()], ids=["dense", *KINDS])
@pytest.mark.parametrize("A", SMALL.values(), ids=SMALL)
def test_derivatives_in_x_and_mu(make, A):
    def solved(x, mu):
        return solve_tv(make(A), x, mu, tol=1e-12).u

    inputs = followed(A, A.shape[1])
    assert gradcheck(solved, inputs, fast_mode=True, check_forward_ad=True)
    assert gradgradcheck(lambda *inputs: solved(*inputs).square(), inputs, fast_mode=True)
    assert gradcheck(lambda x: lam_max(make(A), x), inputs[:1], fast_mode=True)


@pytest.mark.parametrize("make", [torch.clone, torch.Tensor.to_sparse, Dense, Mine])
def test_derivatives_in_the_operator(make):
    A = torch.tensor(SMALL["wide"], requires_grad=True)
    x = followed(SMALL["wide"], 10)[0].detach()
    for check in gradcheck, gradgradcheck:
        assert check(lambda A: tv_path(make(A), x, [0.1, 0.3]).u, [A], fast_mode=True)
    assert isinstance(solve_tv(make(A), x.numpy(), 0.1).u, np.ndarray)


def test_derivatives_for_a_blur():
    x, mu = torch.tensor(measure(np.eye(12), steps(1, 12, 4)).reshape(3, 4)), torch.tensor(0.05).double()
    inputs = x.requires_grad_(), mu.requires_grad_()
    blur = Blur.gaussian(0.5, 3, 4)
    assert gradcheck(lambda x, mu: solve_tv(blur, x, mu, 1e-12).u, inputs, eps=1e-4, fast_mode=True)


@pytest.mark.parametrize("make", [np.array, sparse.csr_array])
def test_without_a_penalty_the_derivative_is_least_squares_even_at_ties(make):
    A = SMALL["banded"]
    jacobian = torch.autograd.functional.jacobian(
        lambda x: solve_tv(make(A), x, 0).u, torch.zeros(26).double()
    )
    np.testing.assert_allclose(jacobian, np.linalg.pinv(A), atol=1e-8)


def test_only_what_is_followed_has_a_gradient():
    A = SMALL["wide"]
    x, mu = followed(A, 10)
    u, gap, _ = solve_tv(A, x.detach().numpy(), mu)
    assert u.requires_grad and not gap.requires_grad
    assert torch.equal(u, plain := solve_tv(A, x.detach(), mu.detach()).u) and not plain.requires_grad


@given(kinds, st.permutations([0.01, 0.05, 0.05, 0.3, 1.5]), st.sampled_from(list(SMALL.values())))
def test_a_path_is_each_solution_in_the_order_given(make, lams, A):
    x = measure(A, steps(2, A.shape[1], 5))
    path = tv_path(make(A), x, lams)
    assert path.converged.all() and path.gap.shape == (5, 2) and path.best is None
    np.testing.assert_allclose(path.mu, np.outer(lams, lam_max(A, x)))
    np.testing.assert_allclose(path.u, [solve_tv(A, x, mu).u for mu in path.mu], atol=1e-6)


@pytest.mark.parametrize("noise", [0.05, 1.0])
def test_the_chosen_lam_is_nearly_the_best(noise):
    A, u, lams = convolution(BLUR[::2], 200), steps(6, 200, 30), np.geomspace(1e-4, 1, 9)
    x = measure(A, u, noise)
    path, dense = (tv_path(form, x, lams, choose=True) for form in (A, A.toarray()))
    errors = np.square(path.u - u).sum((1, 2))
    assert 0 < errors.argmin() < 8 and errors[path.best] < 1.2 * errors.min()
    assert path.lam == lams[path.best] == dense.lam
    np.testing.assert_allclose(path.errors, dense.errors, rtol=0.05)


def test_held_out_measurements_on_a_jump_do_not_decide():
    u, lams = steps(10, 200, 30), np.geomspace(1e-4, 1, 9)
    path = tv_path(np.eye(200), measure(np.eye(200), u, 0.03), lams, choose=True)
    errors = np.square(path.u - u).sum((1, 2))
    assert errors[path.best] < 1.5 * errors.min()


def test_a_lam_is_chosen_for_images():
    blur, u = Blur.gaussian(0.5, 12, 12), torch.kron(torch.eye(2), torch.ones(6, 6)).double()
    x = blur(u) + 0.3 * torch.randn(12, 12, generator=torch.Generator().manual_seed(0))
    path = tv_path(blur, x, [0.01, 0.15, 1.0], choose=True)
    assert path.best == (path.u - u).square().sum((1, 2)).argmin() == 1


def test_bad_lams_are_named():
    for lams in [], 0.1, [[0.1]], [0.1, -1], [np.nan], [0]:
        with pytest.raises(InputError, match="lam"):
            tv_path(np.eye(3), np.ones(3), lams)
    with pytest.raises(InputError, match="2 measurements"):
        tv_path(np.ones((1, 3)), [1.0], [0.1], choose=True)
