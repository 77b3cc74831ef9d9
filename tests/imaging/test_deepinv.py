"""The baselines from deepinv, and its other models as solvers."""

import socket
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab import InputError, load, targets
from proxlab.data.imaging.ellipses import Ellipses
from proxlab.data.imaging.restoration import MRI, Deblurring, Inpainting
from proxlab.extras import import_deepinv
from proxlab.solvers.deepinv.any_model import AnyModel, physics_of
from proxlab.solvers.deepinv.lpd import LearnedPrimalDual
from proxlab.solvers.deepinv.normalised import Normalised
from proxlab.solvers.deepinv.pnp import PlugAndPlay
from proxlab.solvers.deepinv.unet import UNet
from proxlab.training.optimisers import muon_and_adam

with_deepinv = pytest.mark.deepinv
KINDS = {
    "ct": (Ellipses, {"views": 7}),
    "colour blur": (Deblurring, {"channels": 3}),
    "mask": (Inpainting, {}),
    "mri": (MRI, {"acceleration": 2}),
}
BRIEF = "solver.training.epochs=1 solver.training.steps=40"


def split_of(kind, size):
    data, options = KINDS[kind]
    return data(size=size, n_val=2, n_test=2, **options).splits.test


@settings(max_examples=12)
@given(kind=st.sampled_from(list(KINDS)), size=st.integers(8, 19), seed=st.integers(0, 99))
def test_a_normalised_problem_keeps_its_adjoint_and_its_measurements(kind, size, seed):
    split = split_of(kind, size)
    problem, generator = Normalised(split.problem), torch.Generator().manual_seed(seed)
    truth = split.truth.reshape(2, -1, size, size) / problem.unit
    u, y = (torch.randn(like.shape, generator=generator) for like in (truth, problem.y))
    assert float((problem.forward(u) * y).sum()) == pytest.approx(
        float((u * problem.adjoint(y)).sum()), abs=1e-3
    )
    assert y.ndim == 4 and problem.forward(u).norm() <= 1.001 * u.norm()
    assert (problem.forward(truth) - problem.y).norm() < 0.2 * problem.y.norm()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_muon_steps_a_kernel_as_it_would_the_same_matrix(layout):
    torch.manual_seed(0)
    values, target = torch.randn(2, 6, 4, 3, 3)
    kernel = torch.nn.Parameter(values.clone(memory_format=layout))
    matrix = torch.nn.Parameter(values.flatten(1).clone())
    for weights in kernel, matrix:
        [muon] = muon_and_adam([weights], 0.1, lambda _: True)
        (weights.flatten(1) - target.flatten(1)).square().sum().backward()
        muon.step()
    assert (kernel - target).norm() < 0.995 * (values - target).norm()
    torch.testing.assert_close(kernel.flatten(1), matrix, atol=2e-3, rtol=0)


def test_without_the_extra_one_line_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "deepinv", None)
    with pytest.raises(InputError, match=r"pip install '\.\[deepinv\]'"):
        UNet(depth=1).setup(split_of("ct", 8).problem)


@with_deepinv
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("baseline", [UNet, LearnedPrimalDual, PlugAndPlay])
@torch.no_grad()
def test_scaling_the_measurements_scales_the_image(baseline, kind):
    split, solver = split_of(kind, 13), baseline(depth=2, width=4)
    problem = split.problem
    torch.manual_seed(0)
    solver.setup(problem)
    for weights in solver.eval().parameters():
        weights += 0.02 * torch.randn_like(weights)
    noise = {} if kind == "ct" else {"noise": 500 * problem.noise}
    assert solver(problem).shape == split.truth.shape
    scaled = solver(replace(problem, x=500 * problem.x, **noise))
    torch.testing.assert_close(scaled / 500, solver(problem), atol=2e-3, rtol=0)
    assert not solver(replace(problem, x=0 * problem.x)).any()


@with_deepinv
@pytest.mark.parametrize(
    "solver",
    [
        "unet",
        "lpd depth=2",
        "pnp depth=6 solver.width=16 solver.sigma=0.05 solver.weight=1 solver.training.steps=150",
    ],
)
def test_a_baseline_learns_and_loads(job, solver):
    words = f"data=ellipses data.size=32 data.views=8 {BRIEF} solver={solver} save_estimate=true"
    trained, untrained = job(words), job(words, "train=false", out="untrained")
    assert trained["metrics"]["psnr"] > untrained["metrics"]["psnr"] + 0.3
    estimate = load("run/model.ckpt")(np.load("run/samples.npz")["x"])
    np.testing.assert_allclose(estimate, np.load("run/estimate.npy"), atol=1e-5)


@with_deepinv
def test_pnp_keeps_its_last_denoiser_whatever_its_settings_make_of_it(job):
    ruinous = "solver.training.lr=0.3 solver.training.epochs=2 solver.training.steps=2"
    result = job("data=ellipses solver=pnp depth=1 solver.width=4 solver.sigma=0.03 solver.weight=1", ruinous)
    assert result["training"]["kept_epoch"] == 2


@with_deepinv
def test_lpd_sees_the_same_values_whatever_the_number_of_views():
    few, many = (Ellipses(size=16, views=views, n_val=1, n_test=1).splits.test.problem for views in (10, 40))
    solver = LearnedPrimalDual(depth=1)
    solver.setup(few)
    ratio = solver.normalised(many).y.mean() / solver.normalised(few).y.mean()
    assert float(ratio) == pytest.approx(1, abs=0.1)


@with_deepinv
def test_a_reconstructor_trains_and_its_checkpoint_builds_no_class_of_the_library(job, monkeypatch):
    network = "solver.network._target_=deepinv.models.MoDL solver.network.num_iter=2"
    result = job(f"data=mri solver=deepinv {network} solver.training.epochs=1 solver.training.steps=3")
    assert result["status"] == "done"
    models, samples = import_deepinv().models, np.load("run/samples.npz")
    monkeypatch.setattr(targets, "_trusted", {})
    with pytest.raises(InputError, match=r"load\(path, network=\.\.\.\)"):
        load("run/model.ckpt")
    model = load("run/model.ckpt", network=models.MoDL(num_iter=2))
    np.testing.assert_allclose(model(samples["x"]), samples["estimate"], atol=1e-4)


@with_deepinv
@pytest.mark.parametrize(
    "node",
    [
        {"_target_": "DnCNN", "depth": 3},
        {"_target_": "DRUNet", "nc": [4, 4, 4, 4]},
        {"_target_": "ArtifactRemoval", "backbone_net": {"_target_": "DnCNN", "depth": 3}},
        {"_target_": "MedianFilter"},
    ],
    ids=lambda node: node["_target_"],
)
def test_a_model_gets_the_problems_channels_and_downloads_nothing(node, monkeypatch):
    monkeypatch.setattr(targets, "_trusted", vars(import_deepinv().models))
    monkeypatch.setattr(socket, "socket", None)
    for split in split_of("ct", 16), split_of("mri", 16):
        solver = AnyModel(depth=1, network=node)
        solver.setup(split.problem)
        assert solver(split.problem).shape == split.truth.shape


@with_deepinv
def test_deepinv_finds_the_physics_adjoint_and_of_norm_one():
    split = split_of("ct", 16)
    physics, u = physics_of(Normalised(split.problem)), split.truth[:, None]
    assert abs(physics.adjointness_test(u)) < 1e-4
    assert float(physics.compute_sqnorm(u, verbose=False)) == pytest.approx(1, abs=0.01)


@with_deepinv
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("solver.network._target_=deepinv.models.VarNet", "solver.network fails on images of shape"),
        ("solver.network.colour=red", "cannot build solver.network"),
        ("solver._target_=deepinv.models.UNet", "use solver=deepinv solver.network._target_="),
    ],
)
def test_a_model_that_does_not_fit_is_refused_before_training(job, capsys, words, cause):
    with pytest.raises(SystemExit):
        job("data=ellipses solver=deepinv", words)
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


@with_deepinv
def test_a_real_deepinv_physics_is_an_operator(job):
    operator = "data.operator._target_=deepinv.physics.Tomography data.operator.angles=12"
    result = job(f"data=imaging {operator} data.operator.img_width=16 data.operator.normalize=true solver=tv")
    assert result["metrics"]["psnr"] > 18


@with_deepinv
def test_the_modern_comparison_stops_by_the_clock_and_scores_other_scans(job):
    results = job("-m experiment=ct_modern trainer.max_time=00:00:00:01 depth=2 data.views=30")
    assert {result["names"]["solver"] for result in results} == {"unet", "lpd", "pnp", "ffpn"}
    assert all(result["status"] == "done" for result in results)


def test_other_scans_are_scored_on_the_test_images(job):
    probe = "+probes.scans._target_=proxlab.runner.ct_probes.shift_scans"
    result = job(
        f"data=ellipses solver=fbp {probe} +probes.scans.views=[3,30] +probes.scans.noise=[0.015,0.5]"
    )
    few, usual, same, noisy = pd.read_csv("run/tables/scans.csv")["psnr"]
    assert usual == same == pytest.approx(result["metrics"]["psnr"], abs=0.5)
    assert max(few, noisy) < usual - 1
