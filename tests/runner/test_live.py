"""The points that a job passes on while it traces are those of its final curve."""

import pytest
import torch

from proxlab.data.base import Split
from proxlab.ops.linear import Dense
from proxlab.problems.tv import TVRegression
from proxlab.runner.job import evaluate, live
from proxlab.runner.job.scores import Optimum
from proxlab.solvers.tv.pgd import LPGDTaut, ProximalGradient


@pytest.mark.parametrize(("kind", "batches"), [(ProximalGradient, 1), (ProximalGradient, 2), (LPGDTaut, 1)])
def test_each_point_is_sent_as_soon_as_it_is_final(monkeypatch, kind, batches):
    monkeypatch.setattr(live, "INTERVAL", 0.0)
    monkeypatch.setattr(evaluate, "RETIMINGS", 0)
    x = torch.randn(6, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    problem = TVRegression.pose(Dense(torch.eye(4, dtype=torch.float64) + 0.3), x, 0.1)
    solver = kind(depth=3)
    solver.setup(problem)
    result = evaluate.Evaluation(Split(problem, None), Optimum.of(problem) if batches == 1 else None)
    result.rows = [slice(start, start + 6 // batches) for start in range(0, 6, 6 // batches)]
    sent = []
    result.run(solver, lambda fraction: None, live.LiveCurve(sent.append, len(solver.rungs())))

    rows = (
        [(curve, -1) for curve in result.curves]
        if kind is LPGDTaut
        else [(result.curves[0], i) for i in range(3)]
    )
    assert len(sent) > 1
    assert sent == [[{name: curve[name][row] for name in curve.keys() - {"depth"}}] for curve, row in rows]
