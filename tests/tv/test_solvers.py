from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from proxlab import InputError
from proxlab.data.tv.arrays import Arrays
from proxlab.ops.linear import Convolution
from proxlab.problems.tv import TVRegression
from proxlab.solvers.tv import lpgd_lpgd
from proxlab.solvers.tv.admm import ADMM
from proxlab.solvers.tv.condat_vu import AnalysisLISTA, CondatVu
from proxlab.solvers.tv.dual_pgd import DualPGD, LPGDDual
from proxlab.solvers.tv.exact import Exact, optimum
from proxlab.solvers.tv.ista import ISTA, LISTA
from proxlab.solvers.tv.lpgd_lpgd import LPGDLPGD, InexactPGD
from proxlab.solvers.tv.pgd import LPGDTaut, ProximalGradient

ALGORITHMS = {
    "pgd": ProximalGradient,
    "apgd": partial(ProximalGradient, momentum=True),
    "restarted": partial(ProximalGradient, momentum=True, restart=True),
    "ista": ISTA,
    "fista": partial(ISTA, momentum=True),
    "dual_pgd": DualPGD,
    "dual_apgd": partial(DualPGD, momentum=True),
    "condat_vu": CondatVu,
    "admm": ADMM,
    "exact": Exact,
}
UNROLLS = {
    LPGDTaut: ProximalGradient,
    LISTA: ISTA,
    AnalysisLISTA: CondatVu,
    LPGDDual: DualPGD,
    partial(LPGDLPGD, inner_depth=7): partial(InexactPGD, inner_depth=7),
    partial(LPGDLPGD, inner_depth=7, inner_weights="shared"): partial(InexactPGD, inner_depth=7),
    partial(LPGDLPGD, inner_depth=7, inner_weights="fixed"): partial(InexactPGD, inner_depth=7),
}
EVERY_SOLVER = [*ALGORITHMS.values(), *UNROLLS, partial(LPGDTaut, lam_range=[0.1, 0.5])]


def ready(make, problem, jitter=0.0, **options):
    solver = make(**options)
    solver.setup(problem)
    torch.manual_seed(0)
    for weight in solver.parameters():
        weight.data += jitter * torch.randn_like(weight)
    return solver


@torch.no_grad()
def gaps(solver, problem):
    best = problem.objective(optimum(problem).u)
    return (problem.objective(u) - best for u in solver.iterates(problem))


@pytest.mark.parametrize(
    ("name", "lam", "table"),
    [
        ("pgd", 0.1, [0.1831, 0.1494, 0.1244, 0.09060, 0.06957, 0.04521, 0.02744, 0.01542, 8.305e-3]),
        ("apgd", 0.1, [0.1831, 0.1494, 0.1181, 0.07117, 0.04318, 0.01763, 6.415e-3, 2.046e-3, 6.024e-4]),
        ("pgd", 0.8, [1.337, 0.5418, 0.2560, 0.07223, 0.02512, 5.180e-3, 7.184e-4, 1.048e-4, 1.143e-5]),
        ("apgd", 0.8, [1.337, 0.5418, 0.2063, 0.02563, 3.172e-3, 1.582e-4, 2.669e-5, 4.086e-6, 8.459e-7]),
    ],
)
def test_the_reference_table_to_four_digits(shared, name, lam, table):
    problem = Arrays(path=shared / "reference/k8.npz", lam=lam, n_train=1000).splits.test.problem
    curve = [float(gap.mean()) for gap in gaps(ready(ALGORITHMS[name], problem, depth=40), problem)]
    assert [float(f"{curve[depth - 1]:.4g}") for depth in (1, 2, 3, 5, 7, 11, 17, 26, 40)] == table


@pytest.mark.parametrize("make", ALGORITHMS.values(), ids=ALGORITHMS)
@pytest.mark.parametrize("lam", [0.1, 0.8])
def test_every_algorithm_reaches_the_optimum(pose, make, lam):
    problem = pose(lam=lam)
    solver = ready(make, problem, depth=10**5)
    assert any(gap.max() < 1e-8 for gap in gaps(solver, problem)) and not list(solver.parameters())


@pytest.mark.parametrize("m", [5, 10])
@pytest.mark.parametrize(("make", "constant"), [(ProximalGradient, 0.5), (ISTA, 2.0)])
def test_the_proven_rates_hold_at_every_step(pose, make, constant, m):
    problem = pose(m=m)
    solver = ready(make, problem, depth=300)
    distance = (problem.least_squares() - optimum(problem).u).square().sum(1)
    for t, gap in enumerate(gaps(solver, problem), 1):
        assert (gap <= constant * solver.design(problem).squared_norm * distance / t).all()


def test_restarting_beats_plain_momentum(pose):
    problem = pose(lam=0.02)
    plain, restarted = (
        next(
            t
            for t, gap in enumerate(gaps(ready(ALGORITHMS[name], problem, depth=9999), problem))
            if gap.max() < 1e-11
        )
        for name in ("apgd", "restarted")
    )
    assert restarted < 0.7 * plain


@pytest.mark.parametrize(("network", "algorithm"), UNROLLS.items())
@pytest.mark.parametrize(
    "options", [{"weights": w} for w in ("free", "coupled", "step")] + [{"lam_range": [0.1, 0.5]}]
)
def test_an_untrained_network_is_its_algorithm(pose, network, algorithm, options):
    problem = pose()
    expected = list(ready(algorithm, problem, depth=6).iterates(problem))
    solver = ready(network, problem, depth=6, **options)
    assert [rung.depth for rung in solver.rungs()] == [1, 2, 3, 5, 6]
    for rung in solver.rungs():
        torch.testing.assert_close(list(rung.iterates(problem)), expected[: rung.depth], rtol=0, atol=1e-11)


@pytest.mark.parametrize("start", ["pinv", "zero"])
@pytest.mark.parametrize("k", [3, 30])
def test_untrained_kernels_are_the_algorithm(start, k):
    operator = Convolution.full(torch.tensor([0.0, 1.0, 0.6, -0.1, 0.2]).double(), k)
    problem = TVRegression.pose(operator, torch.randn(4, k + 4).double(), 0.1)
    network = ready(LPGDTaut, problem, depth=3, start=start, weights="convolution")
    assert sum(weight.numel() for weight in network.layers[0].parameters()) == 13 + 9 + 1
    torch.testing.assert_close(
        network(problem), ready(ProximalGradient, problem, depth=3, start=start)(problem)
    )


def test_the_inexact_prox_tends_to_the_exact_one(pose):
    problem = pose()
    nested = ready(InexactPGD, problem, depth=2, inner_depth=3000)
    torch.testing.assert_close(nested(problem), ready(ProximalGradient, problem, depth=2)(problem))


def test_a_nested_layer_can_be_a_step_of_ista(pose):
    problem = pose()
    nested = ready(LPGDLPGD, problem, depth=1, inner_depth=5)
    nested.layers[0].load_state_dict(nested.fillers([])[-1].state_dict())
    torch.testing.assert_close(nested(problem), ready(ISTA, problem, depth=1)(problem))


def test_recomputing_the_inner_steps_keeps_the_gradient(pose, monkeypatch):
    problem, gradients = pose(), []
    nested = ready(LPGDLPGD, problem, 0.01, depth=2, inner_depth=5)
    for limit in (10**9, 0):
        monkeypatch.setattr(lpgd_lpgd, "MAX_KEPT_ENTRIES", limit)
        gradients.append(torch.autograd.grad(nested(problem).sum(), list(nested.layers.parameters())))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("make", EVERY_SOLVER)
def test_batch_and_scale_do_not_matter(pose, make):
    problem = pose()
    solver = ready(make, problem, 0.05, depth=12)
    u = solver(problem)
    torch.testing.assert_close(solver(problem[3:4]), u[3:4], rtol=0, atol=1e-10)
    for scale in (1e6, 1e-6):
        torch.testing.assert_close(solver(problem.with_data(scale * problem.x)) / scale, u, rtol=0, atol=1e-9)


@pytest.mark.parametrize("make", EVERY_SOLVER)
def test_a_flat_signal_gives_a_flat_answer(pose, make):
    problem = pose(m=10 if "Dual" in str(make) else 5)
    x = torch.cat([problem.x[:1], problem.operator(torch.tensor([[0.0], [2.5]]).double().expand(2, 8))])
    u = ready(make, problem, 0.05, depth=3)(problem.with_data(x))
    assert u.isfinite().all() and u[0].std() > 0
    np.testing.assert_allclose(u[1:].detach(), [[0.0] * 8, [2.5] * 8], atol=1e-12)


@pytest.mark.parametrize("make", [DualPGD, LPGDDual])
def test_dual_solvers_refuse_a_wide_or_deficient_operator(pose, make):
    for problem in (pose(m=5), pose(cond=1e30)):
        with pytest.raises(InputError, match=r"full column rank.*wrong point"):
            ready(make, problem, depth=1)


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (ProximalGradient, {"depth": 0}, "depth=0"),
        (ProximalGradient, {"restart": True}, "needs solver.momentum"),
        (ProximalGradient, {"start": "one"}, "solver.start=one"),
        (LISTA, {"weights": "convolution"}, "does not fit"),
        (LISTA, {"weights": "fre"}, "not one of"),
        (LPGDTaut, {"lam_range": [0.5, 0.9]}, "serves lam from 0.5"),
        (LPGDTaut, {"lam_range": [0.9, 0.1]}, "must rise"),
        (LPGDTaut, {"depth": 10**5}, "limit"),
        (LPGDLPGD, {"inner_weights": "all"}, "inner_weights"),
        (ADMM, {"penalty": 0}, "penalty"),
    ],
)
def test_bad_options_are_named(pose, make, options, cause):
    with pytest.raises(InputError, match=cause):
        ready(make, pose(), **{"depth": 2} | options)


def test_a_nan_spreads_to_its_own_signal_only(pose):
    problem = pose()
    x = problem.x.clone()
    x[0, 0] = torch.nan
    u = ready(ProximalGradient, problem, depth=3)(replace(problem, x=x))
    assert u[0].isnan().all() and u[1:].isfinite().all()
