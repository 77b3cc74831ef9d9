"""The imaging problem, its data sets, and the solvers on them."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from proxlab import InputError, load
from proxlab.data.imaging.ellipses import Ellipses
from proxlab.data.imaging.restoration import MRI, Deblurring, Inpainting
from proxlab.data.imaging.tomography import ATTENUATION
from proxlab.ops.linear import Operator
from proxlab.report.page import write_report
from proxlab.runner.tracking.payload import pictures
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.gradient import gradient
from proxlab.solvers.imaging.tv import TV

quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)
KINDS = {
    "blur": (Deblurring, {"blur": 1.0}),
    "colour blur": (Deblurring, {"channels": 3, "blur": 1.0}),
    "mask": (Inpainting, {}),
    "mri": (MRI, {"acceleration": 2}),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def split_of(kind, size=16, **keys):
    data, options = KINDS[kind]
    return data(size=size, n_val=2, n_test=2, **options, **keys).splits.test


@quick
@given(kind=st.sampled_from(list(KINDS)), size=st.integers(8, 21), seed=st.integers(0, 99))
def test_adjoints_and_norms(kind, size, seed):
    problem = split_of(kind, size).problem
    generator = torch.Generator().manual_seed(seed)
    u, r = (torch.randn(like.shape, generator=generator) for like in (problem.blank(), problem.x))
    A = problem.operator
    assert float((A(u) * r).sum()) == pytest.approx(float((u * A.adjoint(r)).sum()), abs=1e-3)
    assert A(u).norm() ** 2 <= A.squared_norm * u.norm() ** 2


@every_kind
def test_the_noise_is_as_stated_where_something_is_measured(kind):
    split = split_of(kind, 48, noise=0.05)
    noise = split.problem.x - split.problem.operator(split.truth)
    assert float(noise[noise != 0].std()) == pytest.approx(0.05, rel=0.05)
    assert float((noise != 0).float().mean()) == pytest.approx(1 if "blur" in kind else 0.5, abs=0.01)


@every_kind
@pytest.mark.parametrize("by_default", [False, True])
def test_the_data_step_and_its_derivative_are_those_of_damped_least_squares(kind, by_default, monkeypatch):
    problem = split_of(kind, 8).problem[:1]
    if by_default:
        monkeypatch.setattr(type(problem.operator), "damped_inverse", Operator.damped_inverse)
    u = torch.rand(problem.blank().shape, generator=torch.Generator().manual_seed(0)).requires_grad_()
    A = problem.operator(torch.eye(u.numel()).reshape(-1, *u.shape[1:])).flatten(1).T
    inverse = torch.linalg.inv(A.T @ A + 0.3 * torch.eye(u.numel()))
    stepped = problem.data_step(torch.tensor([[0.3]]))(u, slice(None), 0)
    expected = inverse @ (A.T @ problem.x.flatten() + 0.3 * u.flatten())
    torch.testing.assert_close(stepped.flatten(), expected, atol=5e-3, rtol=0)
    pulled, exact = (torch.autograd.grad(v.square().sum(), u)[0] for v in (stepped, expected))
    assert (pulled - exact).norm() < 0.02 * exact.norm()


@every_kind
def test_tv_minimises_its_objective(kind):
    problem, weight = split_of(kind, 12, noise=0.05).problem[:1], 4.0

    def objective(u):
        slopes = torch.stack([u.diff(dim=d, append=u.narrow(d, -1, 1)) for d in (-2, -1)])
        lengths = (slopes.square().sum((0, 2) if u.ndim == 4 else 0) + 1e-12).sqrt()
        return (problem.operator(u) - problem.x).square().sum() / (2 * 0.05**2) + weight * lengths.sum()

    u = TV(depth=1500, tol=1e-6, weight=weight)(problem)
    rival = u.clone().requires_grad_()
    optimiser = torch.optim.Adam([rival], 1e-4)
    for _ in range(150):
        optimiser.zero_grad()
        objective(rival.clamp(min=problem.lowest)).backward()
        optimiser.step()
    assert objective(u) < 1.0005 * objective(rival.clamp(min=problem.lowest))
    assert gradient(u).abs().sum() > 0 and (u.min() < 0) == (kind == "mri")


def test_tv_settles_on_a_blur_with_little_noise():
    problem = Deblurring(size=24, noise=1e-3, n_val=1, n_test=1).splits.test.problem
    usual, long = TV(depth=300, weight=3)(problem), TV(depth=1500, tol=0, weight=3)(problem)
    assert (usual - long).norm() < 0.005 * long.norm()


@every_kind
@pytest.mark.parametrize("regulariser", ["unet", "lipschitz"])
def test_scaling_the_measurements_scales_the_image(kind, regulariser):
    problem = split_of(kind, 14).problem
    torch.manual_seed(0)
    network = FFPN(depth=4, tol=0, regulariser=regulariser)
    network.setup(problem)
    with torch.no_grad():
        for weights in network.parameters():
            weights += 0.02 * torch.randn_like(weights)
        scaled = network(replace(problem, x=500 * problem.x, noise=500 * problem.noise))
        torch.testing.assert_close(scaled / 500, network(problem), atol=2e-3, rtol=0)


@torch.no_grad()
def test_a_drifting_network_is_held_at_a_fixed_point_near_its_twentieth_step():
    class Brightening(torch.nn.Module):
        def forward(self, u, move, guides):
            return u + 0.01  # without end, on the pixels that are not measured

    problem, network = split_of("mask").problem, FFPN(depth=200, tol=1e-6)
    network.regulariser = Brightening()
    iterates = list(network.iterates(problem))
    assert network.converged.all()
    assert (iterates[-1] - iterates[19]).abs().max() < 0.12 * problem.scale().max()


def test_training_fills_in_pixels_and_every_kind_of_image_is_reported(job, tmp_path):
    budget = "solver=ffpn solver.training.epochs=1 solver.training.steps=120 depth=30"
    trained = job("data=inpainting data.channels=3", budget, out="runs/colour")
    untrained = job("data=inpainting data.channels=3", budget, "train=false", out="runs/untrained")
    assert trained["metrics"]["psnr"] > untrained["metrics"]["psnr"] + 1.5

    job("data=mri solver=unrolled depth=2 solver.training.steps=2 save_estimate=true", out="runs/mri")
    samples, model = np.load("runs/mri/samples.npz"), load("runs/mri/model.ckpt")
    assert samples["truth"].shape == (2, 16, 16) and np.iscomplexobj(samples["truth"])
    for x in samples["x"], samples["x"] @ np.array([1, 1j], np.complex64):
        np.testing.assert_allclose(model(x), np.load("runs/mri/estimate.npy"), atol=1e-5)
    write_report(Path("runs"), tmp_path / "report")
    assert len(list(tmp_path.glob("report/*reconstructions*.pdf"))) == 2


def test_a_model_refuses_other_physics(job, capsys):
    job("data=deblurring solver=ffpn train=false depth=2")
    for other in "data=deblurring data.blur=1", "data=inpainting", "data=ellipses":
        with pytest.raises(SystemExit):
            job(other, "solver=ffpn train=false model=run/model.ckpt", out="other")
        assert "the model was" in capsys.readouterr().err


def test_no_picture_or_row_is_in_two_splits(tmp_path):
    """Each picture has two levels that only it has."""
    stack = np.zeros((10, 20, 24), np.uint8)
    stack[:, 0, 0] = 255
    stack[:, 1:] = 20 * np.arange(1, 11)[:, None, None]
    for number, picture in enumerate(stack):
        (tmp_path / f"people/sub-{number // 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(tmp_path / f"people/sub-{number // 2}/{number}.png")
    np.save(tmp_path / "rows.npy", stack / 255)
    for path, per_owner in (tmp_path / "people", 2), (tmp_path / "rows.npy", 1):
        data = Deblurring(path=str(path), size=16)
        splits = data.draw(200, np.random.default_rng(0)), data.splits.val, data.splits.test
        owners = [{(round(float(u.median()) * 255 / 20) - 1) // per_owner for u in s.truth} for s in splits]
        assert all(owners) and sum(map(len, owners)) == len(set().union(*owners)) == 10 // per_owner
        assert data.private


def test_colour_pictures_keep_their_colour_and_complex_arrays_their_phase(tmp_path):
    for name in "abcd":
        Image.new("RGB", (16, 16), (255, 51, 0)).save(tmp_path / f"{name}.png")
    truth = Inpainting(path=str(tmp_path), size=16, channels=3).splits.test.truth
    torch.testing.assert_close(truth.mean((0, 2, 3)), torch.tensor([1, 0.2, 0]))
    np.save(tmp_path / "complex.npy", np.full((5, 16, 16), 0.3 - 0.4j))
    truth = MRI(path=str(tmp_path / "complex.npy"), size=16).splits.test.truth
    torch.testing.assert_close(truth.mean((0, 2, 3)), torch.tensor([0.3, -0.4]))
    with pytest.raises(InputError, match=r"data\.size=32"):
        Inpainting(path=str(tmp_path), size=32).load()


def test_an_array_may_hold_bytes_with_its_colours_last(tmp_path):
    np.save(tmp_path / "photos.npy", np.tile(np.uint8([255, 51, 0]), (5, 16, 20, 1)))
    truth = Inpainting(path=str(tmp_path / "photos.npy"), size=16, channels=3).splits.test.truth
    torch.testing.assert_close(truth.mean((0, 2, 3)), torch.tensor([1, 0.2, 0]))


def test_wandb_shows_colours_and_magnitudes(tmp_path):
    ramp = np.linspace(0, 1, 16).reshape(1, 4, 4)
    grey = np.hstack([(255 * ramp[0]).round()] * 2)
    red = np.stack([ramp, 0 * ramp, 0 * ramp], 1)
    for images, expected in (-1j * ramp, grey), (red, np.dstack([grey, 0 * grey, 0 * grey])):
        np.savez(tmp_path / "samples.npz", truth=images, estimate=images)
        np.testing.assert_array_equal(next(pictures(tmp_path, volumes=False))[0], expected)


def test_ct_keeps_its_arc_and_its_photons_when_training_varies_it():
    data = Ellipses(size=32, views=20, arc=120, photons=1e3, n_val=8, n_test=1)
    split, rng, per_pixel = data.splits.val, np.random.default_rng(0), ATTENUATION / 32
    clean = split.problem.operator(split.truth)
    standardised = (split.problem.x - clean) * per_pixel * (1e3 * (-per_pixel * clean).exp()).sqrt()
    assert float(standardised.std()) == pytest.approx(1, abs=0.05)
    for factor in 0.5, 1, 3:
        varied = data.varied(split, factor, rng).problem
        assert varied.operator.views == 20 * factor and varied.operator.angles.max() < math.radians(120)
        assert varied.x[:, :, 0].std() > 0  # counts vary in the air too, unlike noise in proportion to x
