"""Calls to the TV library that are easy to get wrong without noticing."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import LinearOperator
from torch.autograd import forward_ad

from proxlab import InputError, prox_tv, prox_tv2d, solve_tv, tv_path
from proxlab.ops.linear import Convolution


def test_pieces_of_a_long_signal_are_joined_only_where_the_join_is_exact(monkeypatch):
    y = np.random.default_rng(73).normal(size=2**16)
    whole = prox_tv(y, 20.0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    np.testing.assert_allclose(prox_tv(y, 20.0, weights=np.ones(len(y) - 1)), whole, atol=1e-10)


@pytest.mark.parametrize("isotropic", [False, True])
def test_the_gradient_is_right_at_the_default_tolerance(isotropic):
    random = np.random.default_rng(0)
    y = torch.tensor(np.kron(random.random((4, 4)), np.ones((12, 12))) + 0.1 * random.normal(size=(48, 48)))
    pull = torch.tensor(random.normal(size=y.shape))
    gradients = []
    for tol in 1e-6, 1e-12:
        inputs = y.clone().requires_grad_(), torch.tensor(0.1).double().requires_grad_()
        gradients.append(torch.autograd.grad(prox_tv2d(*inputs, tol, isotropic=isotropic), inputs, pull))
    for ours, exact in zip(*gradients, strict=True):
        assert (ours - exact).norm() < 0.01 * exact.norm()


def test_mu_broadcasts_as_in_numpy_and_weights_may_be_an_array():
    y, mu = np.random.default_rng(0).normal(size=(3, 3, 6, 6)), np.array([0.1, 0.5, 2])
    np.testing.assert_array_equal(prox_tv2d(y, mu.reshape(3, 1, 1)), prox_tv2d(y, mu.reshape(1, 3)))
    spaced = prox_tv(y, 0.3, np.array([2, 3]), weights=np.array([1, 0.5]))
    np.testing.assert_array_equal(spaced, prox_tv2d(y, 0.3, weights=(1, 0.5)))
    np.testing.assert_allclose(prox_tv2d(y, 0.25, 0, weights=2.0), prox_tv2d(y, 0.5, 0), atol=1e-7)


def test_an_adjoint_that_is_wrong_only_at_the_ends_is_refused():
    def blur(signal):
        return gaussian_filter1d(signal, 1, mode="nearest")

    with pytest.raises(InputError, match="adjoint of A is wrong"):
        solve_tv(LinearOperator((10_000, 10_000), blur, blur, dtype=float), np.ones(10_000), 0.1)


def test_lams_that_require_a_gradient_get_one():
    lams = torch.tensor([0.5], dtype=torch.float64, requires_grad=True)
    tv_path(np.eye(2), np.array([0.0, 2.0]), lams).u[0, 0].backward()
    assert lams.grad.tolist() == pytest.approx([1.0])


def test_what_cannot_be_served_is_named():
    A, x = torch.eye(3).double(), torch.arange(3).double()
    for call, cause in [
        (lambda: torch.func.grad(lambda x: solve_tv(A, x, 0.1).u.sum())(x), "not torch.func"),
        (lambda: solve_tv(A, x, 0.1, tol="1e-6"), "tol=1e-6"),
        (lambda: prox_tv(x.to_sparse(), 0.1), "y must be dense"),
        (lambda: prox_tv([[1, 2], [3]], 0.1), "y must be one array"),
        (lambda: Convolution.full(x, 10**5), "use a sparse one"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    with forward_ad.dual_level(), pytest.raises(InputError, match="only backward"):
        solve_tv(forward_ad.make_dual(A, A), x, 0.1)
