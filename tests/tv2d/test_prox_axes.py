"""prox_tv over several axes, anisotropic and isotropic, with and without weights."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from skimage.restoration import denoise_tv_chambolle

from proxlab import InputError, prox_tv
from proxlab.errors import DivergedError
from proxlab.ops.tv import prox_nd

shapes = st.sampled_from([(4, 5), (1, 6), (5, 1), (3, 2, 4), (3, 1, 3), (2, 3, 2, 2), (2, 2, 1, 2, 2)])
seeds = st.integers(0, 10**6)
BOTH = pytest.mark.parametrize("isotropic", [False, True])


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def draw(shape, seed):
    """An image, and for each axis weights that broadcast in some way, with some zeros."""
    random, weights = np.random.default_rng(seed), []
    y = random.normal(size=shape).round(random.choice([0, 9]))
    for axis in range(y.ndim):
        own = np.where(random.random(y.ndim) < 0.6, np.diff(y, axis=axis).shape, 1)
        weights.append(random.uniform(0.2, 2, own) * (random.random(own) < 0.8))
    return y, weights


def weighted_differences(shape, weights):
    """A dense matrix, as (axes, pixels, pixels)."""
    pixels = np.eye(np.prod(shape)).reshape(-1, *shape)
    edges = [w * np.diff(pixels, axis=axis) for axis, w in enumerate(weights, 1)]
    ends = [np.zeros_like(pixels.take([0], axis)) for axis in range(1, pixels.ndim)]
    padded = [np.concatenate(parts, axis) for axis, parts in enumerate(zip(edges, ends, strict=True), 1)]
    return np.stack([part.reshape(len(pixels), -1).T for part in padded])


def objective(y, K, u, order):
    return 0.5 * np.square(y - u).sum() + np.linalg.norm(K @ u.ravel(), order, axis=0).sum()


@given(shapes, seeds, st.floats(0.02, 3))
def test_anisotropic_matches_bounded_least_squares_on_the_dual(shape, seed, mu):
    y, weights = draw(shape, seed)
    K = mu * weighted_differences(shape, weights)
    adjoint = K.reshape(-1, y.size).T
    best = y - (adjoint @ lsq_linear(adjoint, y.ravel(), (-1, 1), "bvls", tol=1e-14).x).reshape(shape)
    u = prox_tv(y, mu, range(y.ndim), weights)
    assert objective(y, K, u, 1) <= objective(y, K, best, 1) * (1 + 1e-6) + 1e-12
    np.testing.assert_allclose(prox_tv(y, mu, range(y.ndim), weights, tol=0), best, atol=1e-5)


@given(shapes.filter(lambda shape: len(shape) < 5), seeds, st.floats(0.02, 3))
def test_isotropic_matches_accelerated_projected_gradients_on_the_dual(shape, seed, mu):
    y, weights = draw(shape, seed)
    K = mu * weighted_differences(shape, weights)
    matrix = K.reshape(-1, y.size)
    p = ahead = np.zeros(K.shape[:2])
    size = 1 / max(np.linalg.norm(matrix, 2) ** 2, 1e-9)
    for step in range(1500):
        new = ahead + size * (K @ (y.ravel() - ahead.ravel() @ matrix))
        new /= np.maximum(np.sqrt((new * new).sum(0)), 1)
        p, ahead = new, new + step % 300 / (step % 300 + 3) * (new - p)
    taken = p.ravel() @ matrix
    lower_bound = taken @ (y.ravel() - taken / 2)
    for tol in (1e-2, 1e-6):
        u = prox_tv(y, mu, range(y.ndim), weights, isotropic=True, tol=tol)
        assert objective(y, K, u, 2) <= lower_bound * (1 + tol + 1e-7) + 1e-12


@pytest.mark.parametrize("shape", [(12, 9), (5, 6, 4)])
def test_isotropic_is_what_scikit_image_means_by_it(shape):
    y = noise(*shape)
    expected = denoise_tv_chambolle(y, 0.2, eps=0, max_num_iter=2000)
    np.testing.assert_allclose(prox_tv(y, 0.2, range(y.ndim), isotropic=True, tol=1e-9), expected, atol=1e-3)


@BOTH
@given(order=st.permutations(range(4)), count=st.integers(2, 3))
def test_any_axes_in_any_order(isotropic, order, count):
    y, dims = noise(2, 3, 4, 5), order[:count]
    weights = [np.linspace(0.5, 1.5, y.shape[axis] - 1) for axis in dims]
    mu = 0.1 + np.abs(y.mean(tuple(dims)))
    u = prox_tv(y, mu, dims, weights, isotropic, 1e-9)
    moved = [np.moveaxis(part, dims, range(-count, 0)) for part in (y, u)]
    last = (-1,) * (4 - count)
    alone = prox_tv(moved[0][last], mu[last], range(count), weights, isotropic, 1e-9)
    np.testing.assert_allclose(moved[1][last], alone, atol=1e-3)


@BOTH
def test_a_mask_keeps_what_lies_outside_it_out(isotropic):
    """Frames of a volume, with one weight in space and another in time."""
    y, mask = noise(5, 6, 4, 7), np.zeros((5, 6, 4, 1), bool)
    mask[1:4, 2:, :3] = True
    y[~mask[..., 0]] = -9999
    in_space = [
        mask.take(range(1, k), axis) & mask.take(range(k - 1), axis) for axis, k in enumerate(y.shape[:3])
    ]
    u = prox_tv(y, 0.2, range(4), [*in_space, 3 * mask], isotropic, 1e-9)
    expected = prox_tv(y[1:4, 2:, :3], 0.2, range(4), (1, None, 1, 3), isotropic, 1e-9)
    np.testing.assert_allclose(u[1:4, 2:, :3], expected, atol=1e-3)
    assert (u[~mask[..., 0]] == -9999).all()


@BOTH
def test_a_volume_depends_neither_on_its_batch_nor_on_threads(isotropic, monkeypatch):
    y, mu = noise(4, 9, 7, 8), [0, 0.1, 1, 0.3]
    alone = [prox_tv(*pair, (0, 1, 2), isotropic=isotropic) for pair in zip(y, mu, strict=True)]
    for method in ("isotropic", "anisotropic"):
        monkeypatch.setattr(f"proxlab.ops.tv.prox_{method}.threads_for", lambda *_: 3)
    np.testing.assert_array_equal(prox_tv(y, mu, (1, 2, 3), isotropic=isotropic), alone)


@BOTH
@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e8)])
def test_scale_and_offset_carry_over(isotropic, scale, offset):
    y, options = noise(5, 6, 7), {"dim": (0, 1, 2), "isotropic": isotropic}
    u = (prox_tv(scale * y + offset, 0.3 * scale, **options) - offset) / scale
    np.testing.assert_allclose(u, prox_tv(y, 0.3, **options), atol=1e-6)
    heavy = prox_tv(y, 0.3 / scale, weights=[scale] * 3, **options)
    np.testing.assert_allclose(heavy, prox_tv(y, 0.3, **options), atol=1e-6)


@BOTH
@pytest.mark.parametrize("height", [1e9, -1e30, 1e300])
@pytest.mark.parametrize("where", [np.s_[2, 3, 4], np.s_[:, :2]])
def test_the_height_of_outliers_costs_the_others_no_accuracy(isotropic, height, where):
    y, others = 0.2 * noise(6, 7, 8), np.ones((6, 7, 8), bool)
    others[where] = False
    exact = prox_tv(np.where(others, y, np.sign(height) * 1e4), 0.1, (0, 1, 2), isotropic=isotropic, tol=1e-9)
    u = prox_tv(np.where(others, y, height), 0.1, (0, 1, 2), isotropic=isotropic)
    np.testing.assert_allclose(u[others], exact[others], atol=2e-3)
    np.testing.assert_allclose(u[~others], height, rtol=1e-8)


@BOTH
def test_edge_cases(isotropic):
    def prox(y, mu, weights=None):
        return prox_tv(y, mu, (-3, -2, -1), weights, isotropic)

    y = noise(4, 5, 6)
    np.testing.assert_array_equal(prox(y, 0), y)
    np.testing.assert_array_equal(prox(y, np.inf, (0, 0, 0)), y)
    np.testing.assert_allclose(prox(y, np.inf), y.mean())
    np.testing.assert_allclose(
        prox(y, np.inf, (0, 1, 1)), np.broadcast_to(y.mean((1, 2), keepdims=True), y.shape)
    )
    np.testing.assert_allclose(prox(np.full((2, 2, 2), 0.1), 1), 0.1)
    assert prox(np.empty((3, 0, 3)), 1).shape == (3, 0, 3) and prox([[[3]]], 1).item() == 3
    whole = (9 * y).astype(int)[::-1, ::2]
    np.testing.assert_array_equal(prox(whole, 2), prox(whole * 1.0, 2))
    assert prox(y.astype(np.float32), 1).dtype == np.float32
    with pytest.raises(InputError, match="y holds NaN"):
        prox(np.where(y > 1, np.inf, y), 1)


def test_limits(monkeypatch):
    with pytest.raises(InputError, match="up to 8 axes"):
        prox_tv(np.ones([2] * 9), 1, range(9))
    with pytest.raises(InputError, match="1024×1024×1024 is over the limit"):
        prox_tv(torch.ones(1).expand(1024, 1024, 1024), 1, (0, 1, 2))
    monkeypatch.setitem(prox_nd.MAX_ITERATIONS, "anisotropic", 1)
    with pytest.raises(DivergedError, match="3-D prox did not reach"):
        prox_tv(noise(5, 5, 5), 0.3, (0, 1, 2))


def test_solvers_get_nan_for_an_image_that_has_diverged_and_a_dual_for_the_others():
    y = noise(2, 4, 5, 6)
    y[0, 1, 1, 1] = np.inf
    solved = prox_nd.solve(y, np.full(2, 0.3), 0.0, 1000)
    assert np.isnan(solved.u[0]).all() and solved.converged[1]
    np.testing.assert_allclose(solved.dual[1], y[1] - solved.u[1], atol=1e-6)
