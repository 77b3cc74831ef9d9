import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from proxlab import InputError, lam_max, prox_tv, solve_tv
from proxlab.ops.linear import Convolution, diff_adjoint, toeplitz
from proxlab.ops.tv import active_set
from proxlab.problems.tv import TVRegression
from proxlab.solvers.tv import exact

sizes = st.integers(1, 24)


def draw(m, k, seed=0, n=6):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(m, k)), rng.normal(size=(n, m))


def objective(A, x, mu, u):
    return 0.5 * ((x - u @ A.T) ** 2).sum(1) + mu * np.abs(np.diff(u)).sum(1)


def textbook_gap(A, x, mu, u):
    a, r = A.sum(1), x - u @ A.T
    r = r - np.outer(r @ a, a) / (a @ a)
    r *= np.minimum(1, mu / np.abs(np.cumsum(r @ A, 1)[:, :-1]).max(1, initial=1e-300))[:, None]
    return objective(A, x, mu, u) - ((r * x).sum(1) - 0.5 * (r * r).sum(1))


@given(sizes, sizes, st.sampled_from([1e-3, 0.1, 0.8, 2.0]), st.integers(0, 99))
def test_any_shape_is_certified(m, k, lam, seed):
    A, x = draw(m, k, seed)
    mu = lam * lam_max(A, x) + 1e-9
    solution = solve_tv(A, x, mu)
    assert solution.converged.all()
    assert (textbook_gap(A, x, mu, solution.u) <= 1e-9 * objective(A, x, mu, solution.u) + 1e-12).all()


@given(sizes, st.integers(2, 24), st.integers(0, 99))
def test_the_certificate_bounds_the_true_gap(m, k, seed):
    A, x = draw(m, k, seed)
    u = np.random.default_rng(seed).normal(size=(6, k))
    gap = TVRegression.of(A, x, 0.3).gap(torch.tensor(u)).numpy()
    np.testing.assert_allclose(gap, textbook_gap(A, x, 0.3, u), rtol=1e-9)
    assert (gap + 1e-9 >= objective(A, x, 0.3, u) - objective(A, x, 0.3, solve_tv(A, x, 0.3).u)).all()


@given(st.integers(2, 24), st.integers(2, 24), st.integers(0, 99))
def test_lam_max_is_where_the_solution_turns_constant(m, k, seed):
    A, x = draw(m, k, seed)
    mu = lam_max(A, x)
    assert (np.ptp(solve_tv(A, x, 1.001 * mu).u, axis=1) == 0).all()
    assert (np.ptp(solve_tv(A, x, 0.999 * mu).u, axis=1) > 0).all()


def test_the_identity_gives_the_prox():
    x = draw(60, 60)[1]
    np.testing.assert_allclose(solve_tv(np.eye(60), x, 0.5).u, prox_tv(x, 0.5), atol=1e-10)


@pytest.mark.parametrize("lam", [0.1, 0.8])
def test_the_reference_optima(shared, lam):
    data = np.load(shared / "reference/k8.npz")
    np.testing.assert_allclose(lam_max(data["A"], data["x"]), 1, rtol=1e-12)
    u = solve_tv(data["A"], data["x"], lam).u
    np.testing.assert_allclose(objective(data["A"], data["x"], lam, u), data[f"optimum_{lam}"], rtol=1e-10)


DEGENERATE = {
    "blind to the level": lambda A: A - A.mean(1, keepdims=True),
    "zero columns": lambda A: A * (np.arange(12) % 3 > 0),
    "twin columns": lambda A: A[:, np.arange(12) // 2],
    "rank 2": lambda A: A[:, :2] @ A[:2],
    "ties": np.sign,
    "zero": np.zeros_like,
}


@pytest.mark.parametrize("spoil", DEGENERATE.values(), ids=DEGENERATE)
@pytest.mark.parametrize("mu", [0.0, 0.01, 1.0])
def test_degenerate_operators(spoil, mu):
    A, x = draw(9, 12, n=20)
    solution = solve_tv(spoil(A), x.round(), mu)
    assert solution.converged.all() and np.abs(solution.u).max() < 1e3


def test_a_tiny_mu_on_a_smooth_blur_is_certified_without_iterating(monkeypatch):
    monkeypatch.setattr(exact, "MAX_ITERATIONS", 0)
    A, x = np.exp(-np.square(np.arange(300)[:, None] - np.arange(300)) / 50), draw(300, 1)[1]
    assert solve_tv(A, x, 1e-4 * lam_max(A, x)).converged.all()


def test_mu_zero_is_least_squares():
    A, x = draw(20, 8)
    solution = solve_tv(A, x, 0)
    assert solution.converged.all()
    np.testing.assert_allclose(solution.u, x @ np.linalg.pinv(A).T, atol=1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e6)])
def test_scale_and_offset_carry_over(scale, offset):
    A, x = draw(30, 20)
    moved = solve_tv(A, scale * x + offset * A.sum(1), scale * 0.5)
    assert moved.converged.all()
    np.testing.assert_allclose((moved.u - offset) / scale, solve_tv(A, x, 0.5).u, atol=1e-7)


def test_a_flat_signal_has_no_lam_max_and_a_flat_answer():
    A = draw(5, 8)[0]
    x = np.outer([0, 3.7], A.sum(1))
    assert (lam_max(A, x) == 0).all()
    solution = solve_tv(A, x, 0.0)
    assert solution.converged.all()
    np.testing.assert_allclose(solution.u, np.outer([0, 3.7], np.ones(8)), atol=1e-12)


@pytest.mark.parametrize("size", [0.01, 1, 1e12, np.nan])
def test_a_warm_start_never_changes_the_answer(size):
    A, x = draw(30, 20)
    start = size * draw(20, 1, seed=1)[1]
    kept, warm = start.copy(), solve_tv(A, x, 0.5, warm_start=start)
    assert warm.converged.all()
    np.testing.assert_allclose(warm.u, solve_tv(A, x, 0.5).u, atol=1e-8)
    np.testing.assert_array_equal(start, kept)


def test_blocks_and_the_fallbacks_agree_with_one_pass(monkeypatch):
    A, x = draw(12, 10, n=150)
    expected = solve_tv(A, x, 0.5)
    monkeypatch.setattr(exact, "BLOCK_ENTRIES", 1)
    np.testing.assert_allclose(solve_tv(A, x, 0.5).u, expected.u, atol=1e-12)
    with monkeypatch.context() as patch:
        patch.setattr(exact, "MAX_ACTIVE_SET_LENGTH", 0)
        by_segments = solve_tv(A, x[:5], 0.5)
    monkeypatch.setattr(active_set, "solve", lambda gram, c, mu, z, *options: z.fill(0))
    for solution in by_segments, solve_tv(A, x[:5], 0.5):
        assert solution.converged.all()
        np.testing.assert_allclose(solution.u, expected.u[:5], atol=1e-6)
    monkeypatch.setattr(exact, "MAX_ITERATIONS", 1)
    assert not solve_tv(A, x, 0.5).converged.all()


def test_the_active_set_gives_the_same_on_threads():
    B, x = draw(6, 9, n=20)
    z = np.empty((2, 20, 9))
    for threads in (1, 2):
        active_set.solve(B.T @ B, x @ B, np.full(20, 0.05), z[threads - 1], 6, False, threads)
    np.testing.assert_array_equal(z[0], z[1])
    np.testing.assert_allclose(np.abs((x - z[0] @ B.T) @ B).max(1), 0.05)


def test_kinds_and_shapes_follow_x():
    A, x = draw(5, 8)
    one = solve_tv(A, torch.tensor(x[0]).float(), 0.1)
    assert one.u.shape == (8,) and one.gap.dtype == torch.float64 and one.converged
    assert solve_tv(A, x[:0], 0.1).u.shape == (0, 8)
    assert isinstance(lam_max(A, x), np.ndarray)


def test_bad_input_is_named():
    A, x = draw(5, 8)
    for arguments, cause in [
        ((A.T, x, 1), "x has shape"),
        ((A[0], x, 1), "must be a matrix"),
        ((A * np.nan, x, 1), "A holds NaN"),
        ((A, x * np.inf, 1), "x holds NaN"),
        ((A, x, -1), "zero or more"),
        ((A, x, np.nan), "zero or more"),
        ((A, x, [1, 2]), "one for each signal"),
        ((A, x, 1, 1e-9, x), "warm_start has shape"),
    ]:
        with pytest.raises(InputError, match=cause):
            solve_tv(*arguments)


@given(sizes, sizes)
def test_operators_and_their_adjoints(taps, k):
    (kernel,), (u,), (r,) = (torch.tensor(draw(size, 1, n=1)[1]) for size in (taps, k, k + taps - 1))
    A = Convolution.full(kernel, k)
    np.testing.assert_allclose(A(u), np.convolve(u, kernel), atol=1e-12)
    torch.testing.assert_close(A(u) @ r, u @ A.adjoint(r))
    torch.testing.assert_close(A.synthesis(u), A(u.cumsum(0)))
    torch.testing.assert_close(u.diff() @ r[: k - 1], u @ diff_adjoint(r[: k - 1]))
    assert A.squared_norm == pytest.approx(np.linalg.norm(A.matrix, 2) ** 2)
    assert (toeplitz(kernel, k, k, taps // 2).diagonal() == kernel[taps // 2]).all()
