"""Layers past the seventh keep the optimum fixed, and adapt to each signal."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from proxlab import InputError, fit, load
from proxlab.data.tv.images import Images
from proxlab.data.tv.simulated import Simulated
from proxlab.ops.linear import Dense
from proxlab.problems.tv import TVRegression
from proxlab.runner.job.trace import warm_up
from proxlab.runner.tv_probes import inner_error
from proxlab.solvers.tv.adaptive import PLAIN_DEPTH
from proxlab.solvers.tv.condat_vu import AnalysisLISTA
from proxlab.solvers.tv.dual_pgd import LPGDDual
from proxlab.solvers.tv.exact import optimum
from proxlab.solvers.tv.ista import LISTA
from proxlab.solvers.tv.line_search import minimum_in_box, minimum_with_kinks
from proxlab.solvers.tv.lpgd_lpgd import LPGDLPGD
from proxlab.solvers.tv.pgd import LPGDTaut, ProximalGradient
from proxlab.training.rungs import Budget, RungTraining

NETWORKS = [LPGDTaut, LISTA, LPGDDual, AnalysisLISTA, partial(LPGDLPGD, inner_depth=5)]


def as_if_trained(make, problem, depth):
    """With random weights, which would leave plain layers far from the optimum."""
    network = make(depth=depth, layers="adaptive")
    network.setup(problem)
    torch.manual_seed(0)
    for weight in network.layers.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    for layer in network.layers[PLAIN_DEPTH:]:
        layer.is_trained.fill_(True)
    return network.requires_grad_(False)


def gaps(solver, problem):
    best = problem.objective(optimum(problem).u)
    return torch.stack([problem.objective(u) - best for u in solver.iterates(problem)])


@given(st.integers(0, 2**32), st.integers(0, 6))
def test_a_line_search_finds_the_minimum(seed, kinks):
    random = np.random.default_rng(seed)
    slope, curvature, mu = torch.tensor(
        [[3 * random.normal()], [random.uniform(0.1, 2)], [random.random()]]
    ).double()
    at, along = torch.from_numpy(random.normal(size=(2, 1, kinks)) * (random.random((2, 1, kinks)) < 0.7))

    def around(t):
        t = t + torch.tensor([0, -1e-4, 1e-4])
        return slope * t + curvature * t**2 / 2, (at + t[:, None] * along).abs()

    smooth, sizes = around(minimum_with_kinks(slope, curvature, mu, at, along))
    assert (smooth + mu * sizes.sum(1)).argmin() == 0
    if kinks:
        at = at.clamp(-mu, mu)
        smooth, sizes = around(minimum_in_box(slope, curvature, mu, at, along))
        inside = (sizes <= mu + 1e-12).all(1)
        assert inside[0] and smooth[inside].argmin() == 0


@pytest.mark.parametrize("make", NETWORKS)
def test_deep_layers_converge_whatever_came_before(pose, make):
    problem = pose(cond=3.0)
    curve = gaps(as_if_trained(make, problem, 200), problem)[PLAIN_DEPTH - 1 :]
    assert curve[0].mean() > 1e-3 and curve[-1].max() < 1e-7
    assert curve.diff(dim=0).max() < 1e-11


@pytest.mark.parametrize("make", NETWORKS)
def test_untrained_deep_layers_take_the_algorithms_steps(pose, make):
    problem, networks = pose(), [make(depth=10, layers=layers) for layers in ("adaptive", "plain")]
    for network in networks:
        network.setup(problem)
    torch.testing.assert_close(*(list(network.iterates(problem)) for network in networks), rtol=0, atol=1e-12)


@pytest.mark.parametrize("make", NETWORKS)
def test_a_signal_owes_nothing_to_its_scale_or_its_neighbours(pose, make):
    problem = pose()
    network = as_if_trained(make, problem, 12)
    u, x = network(problem), problem.x.clone()
    for scale in (1e9, 1e-9):
        torch.testing.assert_close(network(problem.with_data(scale * x)) / scale, u, rtol=0, atol=1e-7)
    x[0], x[1], x[2] = torch.nan, 0, 2.5 * problem.flat_response[0]
    spoilt = network(problem.with_data(x))
    assert spoilt[0].isnan().all() and not spoilt[1].any() and (spoilt[2] - 2.5).abs().max() < 1e-12
    torch.testing.assert_close(spoilt[3:], u[3:], rtol=0, atol=1e-7)


@pytest.mark.parametrize("make", NETWORKS)
def test_deep_layers_have_the_right_derivative(pose, make):
    problem = pose(n=2)
    network = as_if_trained(make, problem, 10)
    x = problem.x.clone().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: network(replace(problem, x=x)), x, eps=1e-7, fast_mode=True)


def test_the_derivative_of_a_converged_network_is_the_optimums(pose):
    problem = pose(cond=3.0)
    x = torch.cat([problem.x[:-1], 0 * problem.x[:1]]).requires_grad_()
    (gradient,) = torch.autograd.grad(as_if_trained(LPGDTaut, problem, 60)(replace(problem, x=x)).sum(), x)
    move = 1e-6 * torch.randn(x.shape, dtype=x.dtype, generator=torch.Generator().manual_seed(0))
    after, before = (optimum(replace(problem, x=x.detach() + way * move)).u.sum(1) for way in (1, -1))
    torch.testing.assert_close(2 * (gradient * move).sum(1), after - before, rtol=1e-3, atol=1e-10)


@pytest.mark.parametrize("make", [LPGDTaut, LISTA, AnalysisLISTA, partial(LPGDLPGD, inner_depth=5)])
@pytest.mark.parametrize("matrix", [torch.eye(6).diff(dim=0), torch.ones(5, 1), torch.ones(1, 4)])
def test_an_operator_may_hide_the_level_or_leave_nothing_to_do(make, matrix):
    x = torch.randn(6, len(matrix), generator=torch.Generator().manual_seed(0)).double()
    problem = TVRegression.pose(Dense(matrix.double()), x, 0.3)
    assert gaps(as_if_trained(make, problem, 100), problem)[-1].max() < 1e-6


def test_deep_layers_serve_images():
    problem = Images(lam=0.05, n=4, size=8).splits.test.problem
    curve = gaps(as_if_trained(LPGDTaut, problem, 30), problem).mean(1)
    assert curve[-1] < 1e-3 * curve[PLAIN_DEPTH - 1]


def test_a_deep_network_keeps_the_plain_rungs_and_goes_on_converging(tmp_path):
    splits = Simulated(lam=0.8, n=400).splits
    train, test = splits.train.problem, splits.test.problem
    train_one = partial(fit, train.operator.matrix, train.x, lam=0.8, evaluations=20, signals=160)
    deep, shallow = train_one(depth=26), train_one(depth=PLAIN_DEPTH, layers="plain")
    assert torch.equal(deep.solver.rungs()[4](test), shallow(test.x))

    apgd = ProximalGradient(depth=26, momentum=True, restart=True)
    apgd.setup(test)
    ours, theirs = (gaps(solver, test).mean(1) for solver in (deep.solver, apgd))
    assert (ours[PLAIN_DEPTH - 1 :] < theirs[PLAIN_DEPTH - 1 :]).all() and ours[-1] < 0.01 * theirs[-1]
    deep.save(tmp_path / "deep.ckpt")
    assert torch.equal(load(tmp_path / "deep.ckpt")(test.x), deep(test.x))


def test_a_rung_that_only_picks_a_start_computes_no_gradient_and_still_logs_its_loss(pose, monkeypatch):
    problem, network, logged = pose(), LPGDTaut(depth=8, layers="adaptive"), []
    network.setup(problem)
    training = RungTraining(network, problem, problem, Budget(evaluations=9, signals=12, seed=0))
    monkeypatch.delattr("proxlab.training.rungs.WeightVector.gradient")
    training.train(len(network.stacks) - 1, lambda *row: logged.append(row))
    assert network.deep_layers() and logged == [(0, training.train_loss(network).item())]


@pytest.mark.parametrize("make", NETWORKS)
def test_the_warm_up_reaches_a_deep_layer_and_stops_there(pose, make):
    problem, taken = pose(), []
    network = as_if_trained(make, problem, 20)
    iterates = network.iterates
    network.iterates = lambda problem: map(taken.append, iterates(problem))
    warm_up(network, problem)
    assert PLAIN_DEPTH < len(taken) < network.depth


def test_the_probe_of_the_inner_prox_sees_deep_layers_too():
    data = Simulated(lam=0.1, n=20)
    errors = inner_error(as_if_trained(NETWORKS[-1], data.splits.test.problem, 30), data)["error"]
    assert len(errors) == 30 and errors[-1] < 0.01 * errors[PLAIN_DEPTH - 1]


def test_another_kind_of_layers_is_refused():
    with pytest.raises(InputError, match=r"solver\.layers=deep"):
        LISTA(depth=2, layers="deep")
