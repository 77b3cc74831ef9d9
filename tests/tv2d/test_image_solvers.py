"""ADMM and LPGD-LPGD on images and volumes, and training on patches."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab import InputError, load, prox_tv
from proxlab.cli import report, run
from proxlab.data.tv.images import Images
from proxlab.ops.blur import Blur
from proxlab.ops.linear import differences, differences_adjoint
from proxlab.problems.tv2d import ImageRegression
from proxlab.solvers.tv.exact import optimum
from proxlab.solvers.tv.image_admm import ImageADMM
from proxlab.solvers.tv.image_lpgd import ImageLPGD
from proxlab.solvers.tv.pgd import LPGDTaut, ProximalGradient
from proxlab.training.patches import cut_patches
from proxlab.training.rungs import Budget, RungTraining

SIZES = {2: 12, 3: 6}


def problem_of(dims=2, **options):
    return Images(**{"lam": 0.05, "n": 6, "size": SIZES[dims], "dims": dims} | options).splits.test.problem


def ready(solver, problem):
    solver.setup(problem)
    return solver.requires_grad_(False)


def relative_gap(problem, u):
    return float(
        problem.objective(torch.as_tensor(u)).sum() / problem.objective(optimum(problem).u).sum() - 1
    )


@pytest.mark.parametrize("dims", SIZES)
def test_one_dual_step_is_the_textbooks_over_relaxed_admm(dims):
    problem, solver = problem_of(dims)[:1], ImageADMM(depth=6, relaxation=1.5)
    beta = float(solver.usual_settings(problem, problem.strength(problem.x), 1).penalty)
    blur, bound = problem.operator, float(problem.mu) / beta
    w = v = torch.zeros_like(differences(problem.x))
    for step, ours in enumerate(solver.iterates(problem)):
        target = blur(problem.x) + beta * differences_adjoint(w - v)
        u = blur.filtered(target, 1 / (blur.gains**2 + beta * blur.laplacian))
        torch.testing.assert_close(ours.double(), u, rtol=0, atol=1e-5)
        shifted = w.lerp(differences(u), 1.5 if step else 1) + v
        v = shifted.clamp(-bound, bound)
        w = shifted - v


@pytest.mark.parametrize("dims", SIZES)
@pytest.mark.parametrize(("inner_depth", "depth"), [(1, 600), (12, 80)])
def test_admm_converges(dims, inner_depth, depth):
    problem = problem_of(dims)
    assert relative_gap(problem, ImageADMM(depth=depth, inner_depth=inner_depth)(problem)) < 1e-5


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 7), min_size=2, max_size=3), st.sampled_from([0, 0.02, 0.3, 1e3]))
def test_the_optimum_of_denoising_is_the_prox(shape, mu):
    x = torch.from_numpy(np.random.default_rng(0).random((2, *shape)))
    problem = ImageRegression(Blur.gaussian(0, *shape), x, torch.full((2,), float(mu)).double())
    solution = optimum(problem, 1e-12)
    assert solution.converged.all()
    expected = prox_tv(x, mu, dim=tuple(range(1, x.ndim)), tol=0)
    torch.testing.assert_close(solution.u, expected, rtol=0, atol=1e-5)


def test_an_image_on_which_over_relaxation_can_cycle_is_certified():
    problem = Images(lam=0.7, lam_scale="signal", n=200, size=64, blur=2.0, seed=2).splits.test.problem
    assert optimum(problem[:1]).converged.all()


def test_proximal_gradient_and_its_network_serve_volumes():
    problem = problem_of(3)
    assert relative_gap(problem, ready(ProximalGradient(depth=60, momentum=True), problem)(problem)) < 1e-4
    network, algorithm = (ready(kind(depth=2), problem) for kind in (LPGDTaut, ProximalGradient))
    torch.testing.assert_close(network(problem), algorithm(problem))


@pytest.mark.parametrize("dims", SIZES)
@pytest.mark.parametrize("inner_depth", [1, 5])
def test_an_untrained_network_is_its_algorithm(dims, inner_depth):
    problem, options = problem_of(dims), {"depth": 4, "inner_depth": inner_depth}
    torch.testing.assert_close(ready(ImageLPGD(**options), problem)(problem), ImageADMM(**options)(problem))


def disturbed(problem, **options):
    """With the same random weights in every layer."""
    network = ready(ImageLPGD(inner_depth=8, relaxation=1.0, **options), problem)
    for layer in network.layers:
        generator = torch.Generator().manual_seed(0)
        for weight in layer.parameters():
            weight += 0.03 * torch.randn(weight.shape, generator=generator)
    return network


def test_adaptive_layers_keep_the_optimum_where_plain_ones_move_it():
    problem = problem_of()
    networks = {layers: disturbed(problem, depth=120, layers=layers) for layers in ("adaptive", "plain")}
    for layer in (*networks["adaptive"].layers, *networks["plain"].layers):
        layer.settings[-1] = 2.0  # the multiple of mu
    gaps = {layers: relative_gap(problem, network(problem)) for layers, network in networks.items()}
    assert gaps["adaptive"] < 1e-5 and gaps["plain"] > 1e-3


def test_the_network_follows_scale_and_offset_and_keeps_a_flat_image():
    problem = problem_of()
    network = disturbed(problem, depth=3, layers="adaptive")
    moved = network(problem.with_data(1e4 * problem.x + 3e4))
    torch.testing.assert_close(moved, 1e4 * network(problem) + 3e4, rtol=1e-5, atol=0)
    flat = problem.with_data(torch.full_like(problem.x, 0.3))
    torch.testing.assert_close(network(flat), flat.x)


def test_a_deep_rung_keeps_the_start_of_the_one_below_and_ends_like_it():
    *_, below, rung = ready(ImageLPGD(depth=11, inner_depth=2), problem_of()).rungs()
    for number, layer in enumerate(below.layers, 1):
        layer.filter.fill_(number)
    rung.grow_from(below)
    assert [float(layer.filter[0]) for layer in rung.layers] == [1, 2, 3, 4, 5, *[6 / 4] * 4, 6, 7]
    assert rung.kept_layers(below.depth) == 5


@pytest.mark.parametrize("from_a_model", [False, True])
def test_training_grows_a_rung_unless_it_has_weights_already(from_a_model, monkeypatch):
    problem, network, grown = problem_of(), ImageLPGD(depth=2, inner_depth=2), []
    network.setup(problem)
    network.layers[0].filter.data.fill_(0.1 * from_a_model)
    monkeypatch.setattr(ImageLPGD, "grow_from", lambda rung, below: grown.append((below.depth, rung.depth)))
    RungTraining(network, problem, problem, Budget(evaluations=2, signals=2, seed=0)).train(1)
    assert grown == ([] if from_a_model else [(1, 2)])


def test_a_resized_problem_has_the_same_blur_and_lam():
    large = problem_of(size=70, blur=1.5)
    resized = problem_of(blur=1.5).resized((70, 70)).with_data(large.x)
    assert resized.operator.equals(large.operator)
    torch.testing.assert_close(resized.mu, large.mu)
    with pytest.raises(InputError, match="only a Gaussian blur"):
        replace(large, operator=Blur(large.operator.gains.clamp_min(0.5))).resized((8, 8))


def test_patches_keep_the_mu_of_their_images():
    problem = problem_of(size=40)
    patches = cut_patches(problem, 64, 6, torch.Generator().manual_seed(0))
    ratios = patches.mu / problem.mu.repeat(2)
    assert patches.x.shape == (6, 8, 8) and ratios.aminmax() == pytest.approx((0.5, 2))
    torch.testing.assert_close(patches.with_data(patches.x).mu, patches.mu)
    torch.testing.assert_close(patches.strength(patches.x), ratios * problem.strength(problem.x).repeat(2))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Images(lam=0.1, dims=4), "data.dims=4"),
        (lambda: Images(lam=0.1, dims=3, path="."), "need data.dims=2"),
        (lambda: Images(lam=0.1, dims=3, size=128), "size³ is over"),
        (lambda: ImageADMM(depth=1, relaxation=2), "solver.relaxation=2"),
        (lambda: ImageLPGD(depth=1, inner_depth=0), "solver.inner_depth=0"),
        (lambda: ImageLPGD(depth=1, weights="free"), "solver.weights=free"),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("dims", "size", "other_shape", "layers"), [(2, 32, (37, 70), "adaptive"), (3, 10, (7, 12, 15), "plain")]
)
def test_a_network_trained_on_patches_serves_any_size(tmp_path, dims, size, other_shape, layers):
    common = ["data=images", f"data.dims={dims}", "data.n=10", "lam=0.02", "depth=3", "logger=none"]
    brief = [f"solver.training.{key}" for key in ("evaluations=30", "signals=8", "patch_pixels=512")]
    model = tmp_path / "runs/net/model.ckpt"

    def gap(name, *overrides):
        run.main([*common, *overrides, f"out={tmp_path / name}"])
        result = json.loads((tmp_path / name / "result.json").read_text())
        assert result["certified"]
        return result["metrics"]["gap"]

    trained = gap("runs/net", "solver=lpgd_lpgd", f"solver.layers={layers}", f"data.size={size}", *brief)
    assert 3 * trained < gap("runs/admm", "solver=admm", "solver.inner_depth=24", f"data.size={size}")
    gap("larger", "solver=lpgd_lpgd", f"data.size={size + 6}", f"model={model}", "train=false")
    samples, loaded = np.load(tmp_path / "larger/samples.npz"), load(model)
    np.testing.assert_allclose(loaded(samples["x"]), samples["estimate"], atol=1e-5)

    whole = problem_of(dims, size=max(other_shape), n=2).x[0]
    x = whole[tuple(slice(length) for length in other_shape)]
    problem = ImageRegression.pose(Blur.gaussian(1.0, *other_shape), x[None], 0.02)
    untrained = ImageADMM(depth=3, inner_depth=24)(problem)
    assert 3 * relative_gap(problem, loaded(x.numpy())[None]) < relative_gap(problem, untrained)
    with pytest.raises(InputError, match=f"samples with {dims} axes"):
        loaded(np.zeros(9))

    if dims == 3:
        report.main([f"runs={tmp_path}/runs"])
        assert "middle slices" in (tmp_path / "runs/report/index.html").read_text()


def test_a_refusal_names_the_solvers_that_are_paired_with_images(tmp_path, capsys):
    with pytest.raises(SystemExit):
        run.main(["data=images", "solver=ista", "logger=none", f"out={tmp_path}"])
    assert "these can: admm, apgd, exact, " in "".join(capsys.readouterr())


def test_a_large_offset_costs_no_accuracy():
    problem, solver = Images(lam=0.05, n=4, size=12).splits.test.problem, ImageADMM(depth=20, inner_depth=12)
    raised = solver(problem.with_data(problem.x + 1e5))
    torch.testing.assert_close(
        problem.objective(raised - 1e5), problem.objective(solver(problem)), rtol=1e-4, atol=0
    )
