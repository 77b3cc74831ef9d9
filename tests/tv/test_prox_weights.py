"""prox_tv along one axis of the user's choice, with a weight an edge."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from proxlab import InputError, prox_tv
from proxlab.ops.tv import prox_kernels as kernels

seeds = st.integers(0, 10**6)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def assert_optimal(y, u, bounds, tolerance=1e-9):
    """cumsum(u − y) ends at 0, stays within its bounds, and is on them at each jump, with the jump's sign."""
    dual, jumps = np.cumsum(u - y, -1), np.diff(u)
    assert np.abs(dual[..., -1]).max() <= tolerance
    assert (np.abs(dual[..., :-1]) <= bounds + tolerance).all()
    assert (np.abs(dual[..., :-1] - bounds * np.sign(jumps))[jumps != 0] <= tolerance).all()


def draw(seed, k):
    """Rough, tied and smooth signals, and weights among which some cut and some are all but rigid."""
    random = np.random.default_rng(seed)
    y = np.stack([random.normal(size=k), random.integers(0, 3, k), np.sin(np.arange(k) / (1 + k / 9))])
    weights = random.uniform(1 - random.choice([0.001, 1]), 1, (3, k - 1))
    for value in (0, 1e20):
        weights[random.random(weights.shape) < random.choice([0, 0.01, 0.3])] = value
    return y, weights


@given(seeds, st.sampled_from([1, 2, 3, 8, 50, 2000]), st.sampled_from([0.01, 0.5, 1.0, 20.0]))
def test_it_meets_its_optimality_conditions(seed, k, mu):
    y, weights = draw(seed, k)
    assert_optimal(y, prox_tv(y, mu, weights=weights), mu * weights)
    assert_optimal(y, prox_tv(y, mu, weights=weights[0]), mu * weights[0])


@given(seeds, st.sampled_from([2, 3, 8, 200]), st.sampled_from([0.01, 0.5, 20.0]), st.booleans())
def test_the_linear_method_alone_meets_them_too(seed, k, mu, compiled):
    y, weights = draw(seed, k)
    u, at_start = np.empty_like(y), (np.zeros(3, np.intp), np.zeros(3))
    funnel_rows = kernels.funnel_rows if compiled else kernels.funnel_rows.py_func
    funnel_rows(0, 1, y, np.full(3, mu), weights, False, u, *at_start, np.empty((1, k, 4)))
    assert_optimal(y, u, mu * weights)


@given(seeds, st.sampled_from([0.01, 1.0, 1e4]), st.sampled_from([2, 3, 40]))
def test_one_long_signal_is_shared_among_threads(seed, mu, threads):
    y, weights = draw(seed, 3000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("proxlab.ops.tv.prox_rows.SHORTEST_PIECE", 60)
        patch.setattr(torch, "get_num_threads", lambda: threads)
        for row, own in zip(y, weights, strict=True):
            assert_optimal(row, prox_tv(row, mu, weights=own), mu * own)
        y[0, -1] = np.nan
        with pytest.raises(InputError, match="y holds NaN"):
            prox_tv(y[0], mu, weights=weights[0])


@pytest.mark.parametrize("mu", [0.5, np.inf])
def test_a_zero_cuts_the_signal_in_two(mu):
    y, weights = noise(3000), np.arange(2999) != 999
    y[:1000], y[1000:] = np.sin(np.arange(1000) / 100), y[1000:] + 1e30
    expected = np.r_[prox_tv(y[:1000], mu), prox_tv(y[1000:], mu)]
    np.testing.assert_allclose(prox_tv(y, mu, weights=weights), expected, rtol=1e-14, atol=1e-11)
    np.testing.assert_array_equal(prox_tv(y, mu, weights=0), y)


@given(st.integers(-3, 2), st.lists(st.booleans(), min_size=3, max_size=3), st.booleans())
def test_any_axis_with_weights_that_broadcast(dim, full, on_tensors):
    y = noise(3, 4, 5)
    edges = np.diff(y, axis=dim).shape
    weights = np.abs(noise(*np.where(full, edges, 1)))
    mu = np.abs(y.mean(dim))
    kind = torch.tensor if on_tensors else np.asarray
    u = np.asarray(prox_tv(kind(y), mu, dim, kind(weights)))
    bounds = np.broadcast_to(np.expand_dims(mu, dim) * weights, edges)
    assert_optimal(*(np.moveaxis(part, dim, -1) for part in (y, u, bounds)))
    assert u.flags.c_contiguous
    np.testing.assert_array_equal(prox_tv(y, np.expand_dims(mu, dim), (dim,), (weights,), isotropic=True), u)


def test_a_vector_of_weights_lies_along_its_axis_even_where_it_would_fit_another():
    y, weights = noise(5, 4), [0.1, 2, 0, 1]
    np.testing.assert_array_equal(prox_tv(y, 1, 0, weights), prox_tv(y.T, 1, weights=weights).T)
    np.testing.assert_array_equal(prox_tv(y, 1, 0), prox_tv(y.T, 1).T)


def test_types_and_empty_axes():
    y = np.arange(12).reshape(3, 4) % 5
    expected = prox_tv(y.astype(float), 1, weights=[1.0, 0.0, 1.0])
    np.testing.assert_array_equal(prox_tv(y, 1, weights=torch.tensor([True, False, True])), expected)
    single = prox_tv(torch.tensor(y).float(), 1, weights=[1, 0, 1])
    torch.testing.assert_close(single, torch.tensor(expected).float())
    for shape, edges in [((0, 4), 3), ((3, 0), 0), ((3, 1), 0)]:
        np.testing.assert_array_equal(prox_tv(np.ones(shape), 1, weights=np.ones(edges)), np.ones(shape))


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dim": 3}, "dim=3 is not an axis of y"),
        ({"dim": (0, -4)}, "dim=-4 is not an axis of y"),
        ({"dim": (2, -1)}, "axis 2 twice"),
        ({"dim": ()}, "at least one axis"),
        ({"dim": (0, 1, 2, 3)}, "at least 4 axes"),
        ({"dim": 1.0}, "whole number"),
        ({"dim": None}, "whole number"),
        ({"dim": True}, "whole number"),
        (
            {"weights": np.ones(5)},
            r"one for each edge, \(4,\), or broadcast to \(3, 4, 4\), but have shape \(5,\)",
        ),
        ({"weights": np.ones((2, 3, 4, 4))}, "one for each edge"),
        ({"weights": [1, -1, 1, 1]}, "weights must be zero or more"),
        ({"weights": [1, np.nan, 1, 1]}, "weights must be zero or more"),
        ({"weights": np.inf}, "infinite"),
        ({"weights": 1j}, "real"),
        ({"weights": np.ma.masked_equal([1, 2, 3, 4], 2)}, "weights has masked"),
        ({"dim": (1, 2), "weights": np.ones((3, 4, 5))}, "one entry for each of the 2 axes"),
        ({"dim": (1, 2), "weights": (1, 1, 1)}, "one entry for each of the 2 axes"),
        ({"dim": (1, 2), "weights": (np.ones(4), None)}, "the weights of axis 1"),
        ({"dim": (1, 2), "weights": (1, -1)}, "weights must be zero or more"),
        ({"dim": (1, 2), "weights": (np.nan, 1), "isotropic": True}, "weights must be zero or more"),
        ({"dim": 0, "mu": np.ones(3)}, r"one for each signal, \(4, 5\)"),
        ({"dim": (0, 2), "mu": np.ones(3)}, r"one for each signal, \(4,\)"),
        ({"weights": 1, "mu": -1}, "mu must be zero or more"),
        ({"dim": (0, 1), "tol": -1}, "tol=-1"),
        ({"dim": (0, 1), "tol": np.nan}, "tol=nan"),
        ({"isotropic": "no"}, "True or False"),
    ],
)
def test_bad_options_are_named(kind, options, cause):
    with pytest.raises(InputError, match=cause):
        prox_tv(kind(noise(3, 4, 5)), **{"mu": 1} | options)
