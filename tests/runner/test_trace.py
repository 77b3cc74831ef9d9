"""The benchmark cannot flatter a solver."""

from dataclasses import replace

import pytest
import torch

from proxlab.data.base import Split
from proxlab.ops.linear import Dense
from proxlab.problems.tv import TVRegression
from proxlab.runner.job import trace as tracing
from proxlab.runner.job.evaluate import Evaluation
from proxlab.runner.job.scores import Gap, Optimum
from proxlab.solvers.base import Solver
from proxlab.solvers.tv.exact import optimum


@pytest.fixture
def problem():
    generator = torch.Generator().manual_seed(0)
    matrix, x = (torch.randn(n, 6, generator=generator, dtype=torch.float64) for n in (6, 9))
    return TVRegression.pose(Dense(matrix), x, 0.2)


def test_a_float32_answer_is_scored_in_float64(problem):
    u = optimum(problem).u.float()
    gap = Gap(problem, Optimum.of(problem))(u)["gap"]
    assert gap.dtype == torch.float64
    assert gap.min() > -1e-13 and 0 < gap.max() < 1e-9


def test_a_gap_below_zero_beyond_rounding_fails_even_for_one_signal(problem):
    best, u = Optimum.of(problem), optimum(problem).u
    one = torch.arange(9) == 4
    within = replace(best, objective=best.objective + one * best.floor / 2)
    assert Gap(problem, within)(u)["gap"][4] < 0
    with pytest.raises(ArithmeticError, match="negative beyond rounding"):
        Gap(problem, replace(best, objective=best.objective + one * 1e-9))(u)


def test_the_clock_sees_neither_compiling_nor_scoring_nor_one_slow_pass(problem, monkeypatch):
    now, seen = [0.0], []
    monkeypatch.setattr(tracing, "perf_counter", lambda: now[0])

    class Ticking(Solver):
        def iterates(self, problem):
            seen.append(problem)
            while True:  # past its depth, if it were let
                now[0] += {1: 100, 2: 0.02}.get(len(seen), 0.01)
                yield torch.zeros_like(problem.x)

    def slow_progress(share):
        now[0] += 1000

    truth = torch.ones_like(problem.x)
    result = Evaluation(Split(problem, truth), Optimum.of(problem), learned=False, keep_estimate=False)
    result.run(Ticking(depth=3), slow_progress)
    assert result.curves[0]["seconds"] == pytest.approx([0.01, 0.02, 0.03])
    assert not any(value is truth for given in seen for value in vars(given).values())
    assert len(set(map(id, [problem, *seen]))) == 1 + len(seen)
