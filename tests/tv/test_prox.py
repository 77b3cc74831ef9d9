import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from proxlab import InputError, prox_tv
from proxlab.ops.tv import prox_kernels as kernels

lengths = st.sampled_from([1, 2, 3, 8, 32, 33, 90])
plateaus = st.integers(-3, 3).map(lambda level: level / 10)
signals = lengths.flatmap(
    lambda k: arrays(float, (3, k), elements=st.floats(-10, 10)) | arrays(float, (3, k), elements=plateaus)
)
weights = st.floats(1e-3, 30) | st.sampled_from([0.05, 0.1, 0.2])
BOTH_KERNELS = pytest.mark.parametrize("k", [8, 60])


def assert_optimal(y, u, mu, tolerance=1e-10):
    """cumsum(u − y) ends at 0, stays within ±mu, and is mu times the sign of each jump."""
    dual, jumps = np.cumsum(u - y, -1), np.diff(u)
    assert np.abs(dual[..., -1]).max() <= tolerance
    assert (np.abs(dual) <= mu + tolerance).all()
    assert (np.abs(dual[..., :-1] - mu * np.sign(jumps))[jumps != 0] <= tolerance).all()


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def condat_worst_case(k):
    y = 4 * np.arange(k) / ((k - 2) * (k - 3))
    y[0], y[-1] = -2, y[-1] + 2
    return y


@given(signals, weights)
def test_meets_its_optimality_conditions(y, mu):
    assert_optimal(y, prox_tv(y, mu), mu)


@given(signals.filter(lambda y: y.shape[1] > 1), weights)
def test_every_kernel_agrees_with_the_others_and_with_its_python(y, mu):
    expected, work = prox_tv(y[0], mu), np.empty((y.shape[1], 4))
    scanned, funnelled, compiled, short = np.empty((4, y.shape[1]))
    start, _ = kernels.scan(y[0], mu, None, 0, scanned)
    np.testing.assert_allclose(scanned[:start], expected[:start], atol=1e-11)
    kernels.funnel(y[0], mu, None, 0, funnelled, 0, 0.0, work)
    assert_optimal(y[0], funnelled, mu)
    at_start = np.zeros(1, np.intp), np.zeros(1)
    kernels.funnel_rows(0, 1, y[:1], np.array([mu]), None, True, compiled[None], *at_start, work[None])
    assert_optimal(y[0], compiled, mu)
    if y.shape[1] <= 3:
        kernels.short_rows.py_func(0, 1, y[:1], np.array([mu]), short[None])
        np.testing.assert_allclose(short, expected, atol=1e-11)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_quadratic_case_is_handed_to_the_linear_method(sign):
    y = sign * condat_worst_case(100_000)
    assert kernels.scan(y, 1.0, None, 0, np.empty_like(y))[0] < 10
    assert_optimal(y, prox_tv(y, 1.0), 1.0)


def test_the_hand_over_can_come_in_the_middle():
    y = np.concatenate([noise(100) - 5, np.sin(np.arange(3000) / 300)])
    assert 50 < kernels.scan(y, 1.0, None, 0, np.empty_like(y))[0] < 3000
    assert_optimal(y, prox_tv(y, 1.0), 1.0)


@BOTH_KERNELS
def test_mu_zero_is_the_identity_and_a_large_mu_the_mean(k):
    y = noise(5, k)
    assert (prox_tv(y, 0) == y).all()
    for mu in (1.0001 * np.abs(np.cumsum(y - y.mean(1, keepdims=True), 1)).max(), 1e300, np.inf):
        np.testing.assert_allclose(prox_tv(y, mu), y.mean(1, keepdims=True).repeat(k, 1), atol=1e-14)


@BOTH_KERNELS
def test_a_large_offset_only_shifts_the_answer(k):
    y = noise(20, k)
    np.testing.assert_allclose(prox_tv(y + 1e6, 0.7) - 1e6, prox_tv(y, 0.7), atol=5e-10)
    single = (y + 1e6).astype(np.float32)
    np.testing.assert_allclose(prox_tv(single, 0.7), prox_tv(single.astype(float), 0.7), rtol=2**-23)


@given(st.sampled_from([20, 200, 3000]), st.floats(3, 300), st.data())
def test_the_height_of_outliers_costs_the_other_entries_no_digits(k, exponent, data):
    y = noise(k) if k < 3000 else np.sin(np.arange(k) / 300)  # one for each kernel
    signs = np.zeros(k)
    for place in data.draw(st.lists(st.sampled_from([0, k // 2, k // 2 + 1, k - 2, k - 1]), min_size=1)):
        signs[place] = data.draw(st.sampled_from([-1, 1]))
    modest, extreme = (np.where(signs, signs * height, y) for height in (50, 10**exponent))
    expected = prox_tv(modest, 1.0)
    assert_optimal(modest, expected, 1.0)
    u = prox_tv(np.stack([y, extreme]), 1.0)[1]
    np.testing.assert_allclose(
        u, np.where(signs, expected - modest + extreme, expected), rtol=1e-14, atol=1e-8
    )


@BOTH_KERNELS
def test_one_mu_a_signal_whatever_the_batch(k):
    y, mu = noise(2, 70, k), np.linspace(0, 2, 140).reshape(2, 70)
    u = prox_tv(y, mu)
    assert all((u[i] == prox_tv(y[i], mu[i])).all() for i in np.ndindex(2, 70))
    assert (prox_tv(y, mu[..., None]) == u).all()


@BOTH_KERNELS
def test_threads_change_nothing(k, monkeypatch):
    y, mu = noise(201, k), np.linspace(0, 2, 201)
    y[::7] = condat_worst_case(k)

    def value_and_gradients():
        inputs = torch.tensor(y, requires_grad=True), torch.tensor(mu, requires_grad=True)
        u = prox_tv(*inputs)
        return u, *torch.autograd.grad((u * inputs[0].detach()).sum(), inputs)

    alone = value_and_gradients()
    monkeypatch.setattr("proxlab.ops.tv.prox_rows.threads_for", lambda *_: 3)
    torch.testing.assert_close(value_and_gradients(), alone, rtol=0, atol=0)


def test_any_layout_and_type_gives_the_same_answer():
    y = np.random.default_rng(0).integers(0, 9, (6, 40))
    expected, frozen = prox_tv(y.astype(float), 1.5), y.astype(float)
    frozen.flags.writeable = False
    forms = [y, y.astype(np.uint8), y.astype(">f8"), y.tolist(), frozen, frozen.T.copy().T]
    forms += [frozen.repeat(2, 1)[:, ::2], frozen[:, ::-1].copy()[:, ::-1]]
    for form in forms:
        assert (prox_tv(form, 1.5) == expected).all()
    assert (prox_tv(frozen, torch.tensor(1.5)) == expected).all()
    for form in (torch.tensor(y), torch.tensor(y.T.copy()).double().T):
        assert torch.equal(prox_tv(form, 1.5), torch.tensor(expected))
    assert prox_tv(torch.tensor(y).float(), 1.5).dtype == torch.float32
    assert (frozen == y).all()


@pytest.mark.parametrize("shape", [(0, 8), (3, 0), (4, 1)])
def test_nothing_to_smooth(shape):
    y = torch.randn(shape, requires_grad=True)
    u = prox_tv(y, 1.0)
    assert torch.equal(u, y) and prox_tv(np.zeros(shape), 1.0).shape == shape
    assert torch.equal(torch.autograd.grad(u.sum(), y)[0], torch.ones(shape))


@BOTH_KERNELS
@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_bad_input_is_named(k, kind):
    for value in (np.nan, np.inf, -np.inf):
        for place in (0, k // 2, k - 1):
            y = noise(3, k)
            y[1, place] = value
            for mu in (0.0, 1.0):
                with pytest.raises(InputError, match="y holds NaN"):
                    prox_tv(kind(y), mu)
    for mu in (-1.0, np.nan, [1, -1, 1]):
        with pytest.raises(InputError, match="mu must be zero or more"):
            prox_tv(kind(noise(3, k)), mu)
    with pytest.raises(InputError, match="one for each signal"):
        prox_tv(kind(noise(3, k)), np.ones(k))
    with pytest.raises(InputError, match="real"):
        prox_tv(kind(noise(3, k) * 1j), 1.0)


def jacobians(y, mu):
    inputs = torch.tensor(y), torch.tensor(mu, dtype=torch.float64)
    return [part.numpy() for part in torch.autograd.functional.jacobian(prox_tv, inputs)]


@given(signals.filter(lambda y: y.shape[1] < 40), weights)
def test_gradients_match_the_dense_formula_of_the_paper(y, mu):
    signs = np.concatenate([[0], np.sign(np.diff(prox_tv(y[0], mu)))])
    support = np.flatnonzero(np.concatenate([[1], signs[1:]]))
    ls = np.tril(np.ones((len(signs), len(signs))))[:, support]
    by_y, by_mu = jacobians(y[0], mu)
    np.testing.assert_allclose(by_y, ls @ np.linalg.solve(ls.T @ ls, ls.T), atol=1e-9)
    np.testing.assert_allclose(by_mu, -ls @ np.linalg.solve(ls.T @ ls, signs[support]), atol=1e-9)


@BOTH_KERNELS
@pytest.mark.parametrize("mu", [0.3, [0.1, 1.0, 50.0]])
def test_gradients_match_finite_differences(k, mu):
    inputs = torch.tensor(noise(3, k)), torch.tensor(mu, dtype=torch.float64)
    assert torch.autograd.gradcheck(prox_tv, [value.requires_grad_() for value in inputs], fast_mode=True)


@pytest.mark.parametrize("width", [3, 20])
def test_a_plateau_in_a_staircase_does_not_move_with_mu(width):
    by_mu = jacobians(np.repeat([0.0, 0.7, 1.9], width), 0.1)[1]
    np.testing.assert_allclose(by_mu, np.repeat([1, 0, -1], width) / width, atol=1e-12)


def test_at_mu_zero_the_jacobian_is_the_identity_even_at_ties():
    assert (jacobians(np.array([1.0, 1.0, 2.0, 2.0]), 0.0)[0] == np.eye(4)).all()
