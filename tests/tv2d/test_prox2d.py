import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from proxlab import InputError, prox_tv, prox_tv2d
from proxlab.ops.tv import prox_anisotropic, prox_isotropic, prox_regions


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def objective(y, mu, u):
    return 0.5 * np.square(y - u).sum() + mu * sum(np.abs(np.diff(u, axis=axis)).sum() for axis in (0, 1))


def by_bounded_least_squares(y, mu):
    """The dual, min ‖y − Dᵀp‖ over |p| ≤ mu, by SciPy's active set."""
    pixels = np.eye(y.size).reshape(-1, *y.shape)
    adjoint = np.hstack([np.diff(pixels, axis=axis).reshape(y.size, -1) for axis in (1, 2)])
    return y - (adjoint @ lsq_linear(adjoint, y.ravel(), (-mu, mu), "bvls", tol=1e-14).x).reshape(y.shape)


@given(st.integers(2, 7), st.integers(1, 7), st.floats(0.01, 3), st.integers(0, 1000), st.booleans())
def test_it_is_within_its_tolerance_of_the_minimum(h, w, mu, seed, ties):
    y = noise(h, w, seed=seed).round(0 if ties else 9)
    best = by_bounded_least_squares(y, mu)
    assert objective(y, mu, prox_tv2d(y, mu)) <= objective(y, mu, best) * (1 + 1e-6) + 1e-12
    np.testing.assert_allclose(prox_tv2d(y, mu, tol=0), best, atol=1e-5)


@pytest.mark.parametrize("mu", [0.05, 0.5, 5])
def test_a_larger_image_is_certified_in_either_orientation(mu):
    y = np.kron(noise(3, 4), np.ones((15, 13))) + 0.3 * noise(45, 52)
    best = objective(y, mu, prox_tv2d(y.T, mu, tol=1e-12).T)
    for tol in (1e-3, 1e-6):
        assert -1e-11 <= objective(y, mu, prox_tv2d(y, mu, tol)) / best - 1 <= tol


def test_equal_rows_give_the_1d_prox():
    row = noise(50).cumsum()
    np.testing.assert_allclose(
        prox_tv2d(np.tile(row, (20, 1)), 2), np.tile(prox_tv(row, 2), (20, 1)), atol=1e-12
    )
    np.testing.assert_allclose(prox_tv2d(row[:, None], 2)[:, 0], prox_tv(row, 2), atol=1e-12)


def test_an_image_depends_neither_on_its_batch_nor_on_threads(monkeypatch):
    y, mu = noise(2, 3, 40, 35), np.linspace(0, 2, 6).reshape(2, 3)
    alone = [prox_tv2d(image, weight) for image, weight in zip(y.reshape(6, 40, 35), mu.ravel(), strict=True)]
    np.testing.assert_array_equal(prox_tv2d(y, mu).reshape(6, 40, 35), alone)
    monkeypatch.setattr("proxlab.ops.tv.prox_anisotropic.threads_for", lambda *_: 3)
    np.testing.assert_array_equal(prox_tv2d(y, mu).reshape(6, 40, 35), alone)


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-6, 0), (1e200, 0), (1, 1e6)])
def test_scale_and_offset_carry_over(scale, offset):
    y = noise(20, 20)
    np.testing.assert_allclose(
        (prox_tv2d(scale * y + offset, 0.4 * scale) - offset) / scale, prox_tv2d(y, 0.4), atol=1e-7
    )


OUTLIERS = {
    "pixel": np.s_[5, 5],
    "column": np.s_[:, 3],
    "block": np.s_[:, :12],
    "scattered": np.s_[:12:2, ::3],
}


@given(st.sampled_from(list(OUTLIERS)), st.floats(1, 5) | st.floats(5, 300), st.sampled_from([-1, 1]))
def test_the_height_of_outliers_costs_the_other_pixels_no_accuracy(kind, exponent, sign):
    y = np.kron(noise(5, 5), np.ones((8, 8))) / 4 + 0.1 * noise(40, 40)
    others = np.ones(y.shape, bool)
    others[OUTLIERS[kind]] = False
    # Once a jump is too high to close, it pulls on its two sides with the same force at any height.
    exact = prox_tv2d(np.where(others, y, 5 * sign), 0.1, tol=0)
    spoilt = np.where(others, y, sign * 10**exponent)
    u = prox_tv2d(np.stack([1e9 * y, spoilt]), [1e8, 0.1])[1]
    np.testing.assert_allclose(u[others], exact[others], atol=2e-3)
    np.testing.assert_allclose(u[~others], spoilt[~others] + exact[~others] - 5 * sign, atol=2e-3)


@given(st.integers(0, 1000))
def test_clusters_of_values_far_apart_are_solved_exactly(seed):
    y = noise(5, 6, seed=seed) + 1e4 * noise(5, 6, seed=seed + 1).round()
    np.testing.assert_allclose(prox_tv2d(y, 0.2, tol=0), by_bounded_least_squares(y, 0.2), atol=1e-5, rtol=0)


def test_edge_cases():
    y = noise(6, 9)
    np.testing.assert_array_equal(prox_tv2d(y, 0), y)
    np.testing.assert_allclose(prox_tv2d(y, np.inf), y.mean())
    np.testing.assert_allclose(prox_tv2d(np.full((4, 4), 0.1), 1), 0.1)
    assert prox_tv2d(np.empty((0, 3, 3)), 1).shape == (0, 3, 3) and prox_tv2d([[3]], 1).item() == 3
    whole = (9 * y).astype(int)
    whole.flags.writeable = False
    np.testing.assert_array_equal(prox_tv2d(whole[::-1, ::2], 2), prox_tv2d(whole[::-1, ::2] * 1.0, 2))
    assert prox_tv2d(y.astype(np.float32), 1).dtype == np.float32
    assert prox_tv2d(torch.tensor(y).float().T, 1).dtype == torch.float32


@pytest.mark.parametrize(
    ("y", "mu", "cause"),
    [
        (np.ones(4), 1, "two axes"),
        (np.ones((2, 2)), -1, "zero or more"),
        (np.ones((2, 2)), np.nan, "not NaN"),
        ([[1, np.nan]], 1, "NaN or infinity"),
        (np.ones((3, 2, 2)), np.ones(2), "mu must be a number or one for each"),
    ],
)
def test_bad_input_is_named(y, mu, cause):
    with pytest.raises(InputError, match=cause):
        prox_tv2d(y, mu)


def test_gradients_match_finite_differences():
    y = torch.tensor(noise(2, 5, 6), requires_grad=True)
    mu = torch.tensor([0.2, 0.5], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda y, mu: prox_tv2d(y, mu, tol=0), (y, mu), eps=1e-5, atol=1e-5)


def test_at_mu_0_the_jacobian_is_the_identity_even_across_ties():
    y, pull = torch.ones(3, 3, dtype=torch.float64, requires_grad=True), torch.tensor(noise(3, 3))
    assert torch.equal(torch.autograd.grad(prox_tv2d(y, 0), y, pull)[0], pull)


@pytest.mark.parametrize("isotropic", [False, True])
def test_compiled_kernels_match_their_python(monkeypatch, isotropic):
    """Python checks each index, which the compiled kernels do not."""

    def value_and_gradient():
        y = torch.tensor(noise(5, 34), requires_grad=True)
        u = prox_tv2d(y, 0.4, 1e-2, isotropic=isotropic)
        return u.detach(), torch.autograd.grad(u, y, u.sin())[0]

    monkeypatch.setattr("proxlab.ops.tv.prox_nd.SHARP_TOL", {"anisotropic": 1, "isotropic": 1})
    compiled = value_and_gradient()
    for module in (prox_anisotropic, prox_isotropic, prox_regions):
        for name, kernel in vars(module).items():
            if hasattr(kernel, "py_func"):
                monkeypatch.setattr(module, name, kernel.py_func)
    torch.testing.assert_close(value_and_gradient(), compiled, atol=1e-6, rtol=0)
