from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from proxlab.errors import DivergedError, InputError
from proxlab.ops.radon import Radon
from proxlab.ops.radon.block import Block
from proxlab.ops.radon.noise import noise_variance
from proxlab.problems.imaging import psnr
from proxlab.problems.tomography import Tomography
from proxlab.solvers import saved
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.ct.projections import PROJECTIONS
from proxlab.solvers.ct.tvm import TVMinimisation
from proxlab.solvers.ct.tvs import TVSuperiorisation
from proxlab.solvers.imaging.anderson import Anderson
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.imaging.fixed_point import ALL, jacobian_norms
from proxlab.solvers.imaging.gradient import divergence, gradient
from proxlab.solvers.imaging.lipschitz import Lipschitz, squared_norm_bound
from proxlab.solvers.imaging.tv import TV, weight_for
from proxlab.solvers.tuning import minimise

OTHER_VALUES = {
    FBP: {"window": "ramp", "cutoff": 0.5},
    TVSuperiorisation: {"depth": 3, "weight": 1.0, "decay": 0.5},
    TVMinimisation: {"depth": 3, "weight": 30.0, "penalty": 100.0},
    TV: {"depth": 3, "weight": 100.0, "tol": 0.1},
    Unrolled: {"depth": 3, "regulariser": "lodopab", "projection": "block"},
    FFPNPaper: {"depth": 3, "tol": 0.5, "regulariser": "identity", "projection": "cyclic_views"},
    FFPN: {"depth": 3, "tol": 0.5, "regulariser": "lipschitz", "anderson": 0},
}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def built(kind, **options):
    torch.manual_seed(0)
    return kind(**{"depth": 8} | options)


def matrix_of(radon):
    return radon(torch.eye(radon.size**2).double().reshape(-1, radon.size, radon.size)).flatten(1).T


@pytest.mark.parametrize(
    ("kind", "key"), [(kind, key) for kind in OTHER_VALUES for key in OTHER_VALUES[kind]]
)
def test_every_option_has_an_effect(small, kind, key):
    problem = small.splits.test.problem
    assert not torch.allclose(built(kind)(problem), built(kind, **{key: OTHER_VALUES[kind][key]})(problem))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (FBP, {"window": "box"}),
        (TV, {"weight": -1}),
        (TV, {"weight": "big"}),
        (TV, {"tol": -1}),
        (FFPN, {"anderson": 1}),
        (FFPN, {"regulariser": "ellipses"}),
        (FFPNPaper, {"projection": "art"}),
    ],
)
def test_a_bad_option_is_refused_by_name(kind, options):
    with pytest.raises(InputError, match=next(iter(options))):
        built(kind, **options)


@pytest.mark.parametrize("kind", OTHER_VALUES)
def test_an_image_does_not_depend_on_its_batch(small, kind):
    problem = small.splits.test.problem
    problem = problem.with_data(problem.x * torch.tensor([1, 0.01, 0])[:, None, None])
    solver = built(kind, **{"depth": 30, "tol": 3e-3} if "tol" in OTHER_VALUES[kind] else {})
    alone = torch.cat([solver(problem[i : i + 1]) for i in range(3)])
    torch.testing.assert_close(solver(problem), alone, atol=2e-4, rtol=1e-4)


def test_each_image_stops_on_its_own_tolerance(small):
    problem = small.splits.test.problem
    problem = problem.with_data(problem.x * torch.tensor([1, 0, 1])[:, None, None])
    solver = FFPNPaper(depth=5, regulariser="identity")
    solver(problem)
    assert solver.converged.tolist() == [False, True, False]
    assert solver.summary()["converged"] == pytest.approx(1 / 3)
    solver = FFPNPaper(depth=500, tol=1e-3, regulariser="identity")
    assert len(list(solver.iterates(problem))) < 500 and solver.converged.all()


@pytest.mark.parametrize("kind", [TV, FFPN, FFPNPaper])
def test_nan_is_divergence(small, kind):
    problem = small.splits.test.problem
    x = problem.x.clone()
    x[1, 2, 17] = torch.nan
    with pytest.raises(DivergedError):
        built(kind)(problem.with_data(x))


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_without_regulariser_or_noise_the_limit_is_feasible(projection):
    radon = Radon.standard(8, 3)
    x = radon(torch.rand(2, 8, 8, generator=torch.Generator().manual_seed(0)))
    solver = FFPNPaper(depth=20_000, tol=5e-5, regulariser="identity", projection=projection)
    u = solver(Tomography(radon, x))
    assert solver.converged.all()
    assert (radon(u) - x).norm() < 2e-3 * x.norm()


@pytest.mark.parametrize("projection", ["cyclic", "cyclic_views", "cyclic_sweeps"])
def test_a_cycle_projects_onto_each_hyperplane_in_turn(projection):
    radon = Radon.standard(6, 3)
    x = torch.rand(1, radon.views, radon.bins, generator=torch.Generator().manual_seed(0)).double()
    expected = torch.zeros(36).double()
    for a, value in zip(matrix_of(radon), x.flatten(), strict=True):
        if a.any():
            expected -= a * (a @ expected - value) / (a @ a)
    period = PROJECTIONS[projection](radon, x).period
    u = FFPNPaper(depth=period, regulariser="identity", projection=projection)(Tomography(radon, x))
    torch.testing.assert_close(u.flatten(), expected, atol=1e-4, rtol=1e-4)


@given(st.integers(8, 16), st.integers(1, 40), st.integers(8, 40), st.floats(0, 30))
def test_the_block_step_is_averaged_for_any_damping(size, views, bins, damping):
    radon = Radon.standard(size, views, bins)
    uneven = damping * torch.rand(views, bins, generator=torch.Generator().manual_seed(0)) ** 4
    step = Block(radon, torch.zeros(size**2, views, bins), uneven)
    jacobian = step(torch.eye(size**2).reshape(-1, size, size), ALL).flatten(1)
    torch.testing.assert_close(jacobian, jacobian.T)
    eigenvalues = torch.linalg.eigvalsh(jacobian)
    assert eigenvalues.min() > -1 and eigenvalues.max() < 1 + 1e-5


@given(st.integers(0, 1000))
def test_the_bound_on_a_convolutions_norm_holds_and_is_close(seed):
    kernel = torch.randn(3, 2, 3, 3, generator=torch.Generator().manual_seed(seed))
    spectrum = torch.fft.fft2(kernel, (50, 50)).permute(2, 3, 0, 1)
    exact = torch.linalg.matrix_norm(spectrum, 2).max() ** 2
    assert exact <= squared_norm_bound(kernel) <= 1.18 * exact


@pytest.mark.parametrize("seed", range(3))
def test_the_lipschitz_regulariser_never_expands(seed):
    torch.manual_seed(seed)
    regulariser = Lipschitz()
    for parameter in regulariser.parameters():
        parameter.add_(torch.randn_like(parameter) * 0.3)
    u, guides = 0.01 * torch.randn(1, 1, 12, 12), torch.randn(1, 3, 6, 6)
    jacobian = torch.autograd.functional.jacobian(lambda u: regulariser(u, u, guides), u, vectorize=True)
    singular_values = torch.linalg.svdvals(jacobian.reshape(144, 144))
    assert singular_values.min() < 0.9 and singular_values.max() <= 1 + 1e-5


def test_jacobian_norm_and_radius_of_a_known_map():
    matrix = torch.tensor([[0.5, 2.0], [0.0, 0.1]])
    norm, radius = jacobian_norms(lambda u, rows, k: u @ matrix, torch.ones(1, 1, 2))
    assert norm.item() == pytest.approx(float(torch.linalg.matrix_norm(matrix, 2)), rel=1e-4)
    assert radius.item() == pytest.approx(0.5, rel=1e-3)


def test_anderson_speeds_up_a_slow_contraction():
    rates, u = torch.tensor([[0.99, 0.9, -0.5]]), torch.zeros(1, 3)
    mixer = Anderson(5, u)
    for _ in range(40):
        u = mixer(u, rates * u + 1)
    torch.testing.assert_close(u, 1 / (1 - rates), rtol=0.02, atol=0)


@pytest.mark.parametrize("move", [0.0, 1.0, 1e-25])
def test_anderson_is_safe_on_a_singular_history(move):
    u = torch.zeros(2, 4)
    mixer = Anderson(3, u)
    for _ in range(5):
        torch.testing.assert_close(mixer(u, u + move), u + move)


def test_divergence_is_minus_the_gradients_adjoint():
    u, v = torch.randn(2, 1, 5, 7).double()
    assert (gradient(u) * gradient(v)).sum() == pytest.approx(float(-(u * divergence(gradient(v))).sum()))


def test_tv_minimises_its_objective(small):
    problem = small.splits.test.problem[:1]
    matrix, x = matrix_of(problem.operator), problem.x.double().flatten()
    variance, weight = noise_variance(problem.x).double().flatten(), 10.0

    def objective(u):
        return ((matrix @ u.flatten() - x) ** 2 / variance).sum() / 2 + weight * gradient(u).norm(dim=0).sum()

    # The plain primal-dual method, with no preconditioner and no inner loop.
    u, y, p = problem.blank().double(), torch.zeros_like(x), torch.zeros(2, 1, 24, 24).double()
    for _ in range(3000):
        new = (u - 1e-3 * ((matrix.T @ y).reshape(u.shape) - divergence(p))).clamp(min=0)
        y = (y + 2 * (matrix @ (2 * new - u).flatten() - x)) / (1 + 2 * variance)
        p = p + 60 * gradient(2 * new - u)
        u, p = new, p / (p.norm(dim=0) / weight).clamp(min=1)
    ours = TV(depth=1000, tol=1e-6, weight=weight)(problem).double()
    assert objective(ours) == pytest.approx(float(objective(u)), rel=1e-4)
    assert (ours - u).abs().max() < 0.01


@pytest.mark.parametrize("optimum", [0.03, 1.0, 40.0])
def test_the_search_finds_a_minimum(optimum):
    assert minimise(lambda v: v / optimum + optimum / v, 1.0, 1.5) == pytest.approx(optimum, rel=0.02)


@pytest.mark.parametrize("kind", [TV, TVSuperiorisation, TVMinimisation])
def test_tuning_beats_nearby_weights_and_is_saved(small, kind, tmp_path):
    val, solver = small.splits.val, kind(depth=40)
    tuned = solver.tune(val.problem, val.truth)
    score = psnr(solver(val.problem), val.truth).mean()
    for factor in 0.3, 3:
        other = kind(depth=40, **tuned | {"weight": factor * tuned["weight"]})
        assert other.tune(val.problem, val.truth) == {}
        assert psnr(other(val.problem), val.truth).mean() < score
    torch.save(saved.checkpoint_of(solver, val.problem), tmp_path / "model.ckpt")
    torch.testing.assert_close(saved.load(tmp_path / "model.ckpt")(val.problem.x), solver(val.problem))


def test_the_weight_from_the_data_follows_their_scale(small):
    problem = small.splits.val.problem
    assert weight_for(replace(problem, x=1000 * problem.x)) == pytest.approx(
        weight_for(problem) / 1000, rel=0.02
    )
