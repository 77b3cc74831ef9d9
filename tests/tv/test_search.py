"""The search for a setting of a TV solver."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab.data.tv.simulated import Simulated
from proxlab.solvers.tuning import scan, search_on
from proxlab.solvers.tv.admm import ADMM
from proxlab.solvers.tv.condat_vu import CondatVu
from proxlab.solvers.tv.exact import optimum


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(-3.9, 3.9))
def test_a_scan_finds_a_narrow_valley_past_a_plateau_and_a_shallow_one(decade):
    def errors(value):
        here = math.log10(value)
        return [min(abs(here - decade), 0.5 + abs(here), 1)]

    assert math.log10(scan(errors, 1.0, 0.0)) == pytest.approx(decade, abs=0.02)


def test_ties_go_to_the_next_error_and_then_to_the_start():
    def errors(value):
        return [1e-16 * math.sin(value), abs(math.log(value / 30))]

    assert scan(errors, 3.0, 1e-15) == pytest.approx(30)
    assert scan(lambda value: [math.inf], 3.0, 0.0) == 3


def gap_on_test(solver, splits):
    solver.setup(splits.val.problem)
    solver.tune(splits.val.problem, None)
    test = splits.test.problem
    return float((test.objective(solver(test)) - test.objective(optimum(test).u)).mean())


@pytest.mark.parametrize(("kind", "name"), [(ADMM, "penalty"), (CondatVu, "dual_step")])
@pytest.mark.parametrize("lam", [0.1, 0.8])
def test_a_tuned_solver_is_as_good_on_new_signals_as_the_best_of_a_grid(kind, name, lam):
    splits = Simulated(lam=lam).splits
    best = min(gap_on_test(kind(depth=40, **{name: 2.0**power}), splits) for power in range(-8, 4))
    assert gap_on_test(kind(depth=40, **{name: None}), splits) < 1.2 * best


@pytest.mark.parametrize(("samples", "trusted"), [(5, False), (50, True)])
def test_a_value_that_is_only_just_quick_enough_is_trusted_on_many_samples_alone(samples, trusted):
    problem = Simulated(lam=0.1, n=200).splits.train.problem[:samples]
    best = optimum(problem).u

    def trial(value, _):
        """Below 1, far off until an exact last step. From 1, always close."""
        offsets = [1.0, 1.0, 1.0, 0.0] if value < 1 else [0.01] * 4
        return (best + offset for offset in offsets)

    assert (search_on(problem, None, depth=4)(trial, 1.0) < 1) == trusted


def test_a_long_run_tuned_on_few_signals_converges_on_new_ones():
    splits = Simulated(lam=0.8, n=200, k=40, m=40, nonzeros=4).splits
    assert gap_on_test(ADMM(depth=1000, penalty=None), splits) < 1e-5
