"""The shipped models. Their figures are checked in full by benchmarks/ffpn.py."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from proxlab import InputError, load, reconstruct
from proxlab.cli.command import Command, Parser
from proxlab.data.imaging.tomography import simulate
from proxlab.ops.radon import Radon
from proxlab.ops.ssim import ssim
from proxlab.problems.imaging import psnr
from proxlab.problems.tomography import Tomography
from proxlab.shipped import FOR_ONE_SCANNER, NAMES, model_path
from proxlab.solvers.imaging.tv import TV

PUBLISHED_SSIM = {"ellipses": 0.857, "chest": 0.844}


@pytest.mark.parametrize("name", NAMES)
def test_each_model_is_small_and_has_a_card(name):
    assert model_path(name).stat().st_size < (1e6 if name in FOR_ONE_SCANNER else 5e6)
    assert name not in FOR_ONE_SCANNER or sum(map(torch.numel, load(name).solver.parameters())) <= 100_000
    assert "clinical" in model_path(name).with_suffix(".md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "gain"), [("ellipses", 0.5), ("chest", 1.7)])
def test_it_beats_the_published_network_and_converges(reference, name, gain):
    problem, truth, published = reference[name]
    result = reconstruct(problem.x.numpy(), model=name, detector="diagonal")
    image = torch.from_numpy(result.image)
    assert psnr(image, truth).mean() > published.mean() + gain
    assert ssim(image, truth).mean() > PUBLISHED_SSIM[name]
    assert all(record["converged"] for record in result.summary["slices"])


@pytest.mark.parametrize("name", ["ellipses", "chest"])
def test_running_on_changes_nothing(reference, name):
    problem, truth, _ = reference[name]
    solver = load(name).solver
    stopped = solver(problem[:1])
    solver.depth, solver.tol, solver.anderson = 500, 0.0, 0
    *_, before, final = solver.iterates(problem[:1])
    assert (final - before).norm() < 1e-5 * final.norm()
    assert (psnr(final, truth[:1]) - psnr(stopped, truth[:1])).abs() < 0.05


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_scaling_the_sinogram_scales_the_image(reference, factor):
    x, model = reference["chest"][0].x[:2], load("chest")
    torch.testing.assert_close(model(factor * x) / factor, model(x), atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", ["ellipses", "chest"])
@pytest.mark.parametrize(("views", "noise"), [(20, 0.03), (60, 0.005)])
def test_other_scans_are_served_better_than_by_tv(reference, name, views, noise):
    truth = reference[name][1][:2]
    problem = simulate(Radon.standard(128, views), truth, noise, np.random.default_rng(0))
    best = max(psnr(TV(depth=40, weight=weight)(problem), truth).mean() for weight in (4.0, 7.0, 12.0))
    assert psnr(load(name).solver(problem), truth).mean() > best


@pytest.mark.parametrize(
    "change",
    [
        {"size": 64},
        {"bin_width": 1.5},
        {"center": 50.0},
        {"angles": torch.linspace(0, 3.1, 8).double()},
        {"angles": torch.linspace(0, 3.1, 200).double()},
        {"angles": torch.linspace(0, 2.0, 30).double()},
    ],
)
def test_a_geometry_that_it_cannot_serve_is_refused(standard, change):
    model = load("ellipses")
    with pytest.raises(InputError, match="solver=tv"):
        model.solver.require_trained_for(
            Tomography(replace(standard, **change), model.template.x), model.template
        )


def test_noise_beyond_training_is_refused(reference, standard):
    x = simulate(standard, reference["chest"][1][:1], 0.12, np.random.default_rng(0)).x
    with pytest.raises(InputError, match=r"noise is 1\d%.*solver=tv"):
        reconstruct(x, model="chest", detector="diagonal")


@pytest.mark.parametrize("recipe", ["train_chest", "train_general"])
def test_a_recipe_leaves_out_the_benchmarks_patients(shared, recipe):
    command = Command("config", Parser("", sweeps=True).parse_intermixed_args([]), [])
    excluded = command.compose([f"experiment={recipe}"]).data.exclude
    assert set(excluded) == set(np.load(shared / "reference/chest.npz")["patient"])
