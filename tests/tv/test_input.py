"""Input that numpy would turn into other numbers than the user means."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from proxlab import InputError, lam_max, prox_tv, prox_tv2d, solve_tv
from proxlab.data.tv.arrays import Arrays
from proxlab.ops.linear import Dense
from proxlab.problems.tv import TVRegression
from proxlab.solvers.saved import Model
from proxlab.solvers.tv.pgd import LPGDTaut

RANDOM = np.random.default_rng(0)
A, SQUARE = RANDOM.normal(size=(2, 4, 4))


def model(x):
    problem = TVRegression.pose(Dense(torch.tensor(A)), torch.zeros(0, 4).double(), 0.1)
    network = LPGDTaut(depth=2)
    network.setup(problem)
    return Model(network, problem)(x)


TAKE_SIGNALS = {
    "prox_tv": lambda y: prox_tv(y, 0.3),
    "lam_max": lambda x: lam_max(A, x),
    "solve_tv": lambda x: solve_tv(A, x, 0.3).u,
    "warm_start": lambda u: solve_tv(A, SQUARE, 0.3, warm_start=u).u,
    "model": model,
}
TAKE_MATRICES = {
    "prox_tv2d": lambda y: prox_tv2d(y, 0.3),
    "A of lam_max": lambda A: lam_max(A, SQUARE),
    "A of solve_tv": lambda A: solve_tv(A, SQUARE, 0.3).u,
}


@pytest.mark.parametrize("name", TAKE_SIGNALS | TAKE_MATRICES)
def test_hidden_values_are_never_data(name):
    function, masked = (TAKE_SIGNALS | TAKE_MATRICES)[name], np.ma.masked_greater(SQUARE, 0.5)
    for form in (masked, list(masked)):
        with pytest.raises(InputError, match="masked entries"):
            function(form)
    np.testing.assert_array_equal(function(np.ma.masked_greater(SQUARE, 99)), function(SQUARE))


@pytest.mark.filterwarnings("ignore:.*MaskedTensor")
def test_a_masked_tensor_or_weight_is_refused():
    with pytest.raises(InputError, match="y has masked"):
        prox_tv(torch.masked.masked_tensor(torch.tensor(SQUARE), torch.tensor(SQUARE > 0)), 0.3)
    with pytest.raises(InputError, match="mu has masked"):
        prox_tv(SQUARE, np.ma.masked_equal([1, 2, 3, 4], 2))


@pytest.mark.parametrize("name", TAKE_SIGNALS)
def test_a_table_with_two_readings_is_refused(name):
    with pytest.raises(InputError, match=r"DataFrame.*to_numpy\(\)\.T"):
        TAKE_SIGNALS[name](pd.DataFrame(SQUARE))


def test_a_table_with_one_reading_is_read():
    for function in TAKE_MATRICES.values():
        np.testing.assert_array_equal(function(pd.DataFrame(SQUARE)), function(SQUARE))
    for name in ("lam_max", "solve_tv", "model"):
        function = TAKE_SIGNALS[name]
        np.testing.assert_array_equal(function(pd.DataFrame(SQUARE[:3])), function(SQUARE[:3]))
        np.testing.assert_array_equal(function(pd.Series(SQUARE[0])), function(SQUARE[0]))
    np.testing.assert_array_equal(prox_tv(pd.Series(SQUARE[0]), 0.3), prox_tv(SQUARE[0], 0.3))


def blind_to_the_level(m, k, seed=0):
    """A matrix with centred rows, the same centred in float32, and signals."""
    random = np.random.default_rng(seed)
    exact, x = random.random((m, k)), random.normal(size=(6, m))
    single = exact.astype(np.float32)
    return exact - exact.mean(1, keepdims=True), single - single.mean(1, keepdims=True), x


@given(st.integers(1, 40), st.integers(5, 200), st.integers(0, 99), st.sampled_from([2.0**-30, 1.0, 2.0**30]))
def test_float32_rows_that_sum_to_zero_give_the_float64_answer(m, k, seed, unit):
    exact, single, x = blind_to_the_level(m, k, seed)
    mu = 0.2 * lam_max(exact, x)
    expected = solve_tv(exact, x, mu).u
    for rounded in (single, exact.astype(np.float32), single.astype(float), torch.tensor(single)):
        np.testing.assert_allclose(0.2 * lam_max(unit * rounded, x), unit * mu, rtol=1e-4)
        solution = solve_tv(unit * rounded, x, unit * mu)
        assert solution.converged.all()
        np.testing.assert_allclose(unit * solution.u, expected, atol=1e-3 * abs(expected).max())


def test_half_precision_rows_that_sum_to_zero():
    exact, _, x = blind_to_the_level(20, 8)
    for rounded in (exact.astype(np.float16), torch.tensor(exact).bfloat16()):
        np.testing.assert_allclose(solve_tv(rounded, x, 0.3).u, solve_tv(exact, x, 0.3).u, atol=0.05)


def test_a_faint_level_that_is_meant_is_still_found():
    exact, single, _ = blind_to_the_level(20, 8)
    anchored = np.vstack([single, np.full((1, 8), 1e-4, np.float32)])
    for matrix in (exact + 1e-8, single + np.float32(1e-5), anchored):
        np.testing.assert_allclose(solve_tv(matrix, 3 * matrix.sum(1, dtype=float), 0.1).u, 3, rtol=1e-5)


def test_the_benchmark_poses_float32_rows_as_float64_ones(tmp_path):
    exact, single, x = blind_to_the_level(20, 8)
    np.savez(tmp_path / "single.npz", A=single, x=x)
    expected = TVRegression.pose(Dense(torch.tensor(exact)), torch.tensor(x[3:]), 0.1)
    from_a_file = Arrays(path=tmp_path / "single.npz", lam=0.1).splits.test.problem
    for problem in (from_a_file, TVRegression.pose(Dense(torch.tensor(single).double()), expected.x, 0.1)):
        torch.testing.assert_close(problem.mu, expected.mu, rtol=1e-5, atol=0)
        torch.testing.assert_close(problem.start("pinv"), expected.start("pinv"), rtol=0, atol=1e-4)
