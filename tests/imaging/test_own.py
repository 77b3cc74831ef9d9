"""A user's own operator, regulariser and learned solver."""

import importlib
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from proxlab import InputError, load, targets
from proxlab.data.imaging.own import OwnImaging
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.tv import TV

BRIEF = "solver.training.epochs=1 solver.training.steps=2 depth=3"


@pytest.fixture
def own(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("own_operators")


@pytest.fixture
def data_for(own, monkeypatch):
    monkeypatch.setattr(targets, "_trusted", {f"own.{name}": value for name, value in vars(own).items()})

    def loaded(name, complex=False, **options):
        data = OwnImaging(operator={"_target_": f"own.{name}", **options}, size=16, complex=complex, n_test=2)
        return data.splits.test.problem

    return loaded


MATRICES = ["matrix", "dense", "torch_sparse", "linear_operator", "Matvec"]


@pytest.mark.parametrize("form", ["functions", "one_array_at_a_time", "InNumpy", "Physics", *MATRICES])
def test_every_form_is_the_same_differentiable_operator(own, data_for, form):
    A = pickle.loads(pickle.dumps(data_for(form).operator))  # as under DDP
    u = torch.rand(3, 16, 16, generator=torch.Generator().manual_seed(0)).requires_grad_()
    x = A(u)
    torch.testing.assert_close(x.reshape(u.shape), own.smear(u))
    torch.testing.assert_close(torch.autograd.grad(x.square().sum() / 2, u)[0], own.unsmear(own.smear(u)))
    assert 1 <= A.squared_norm < 1.05


@pytest.mark.parametrize("complex", [False, True])
def test_complex_measurements_of_real_and_complex_images(data_for, complex):
    problem = data_for("Fourier", complex)
    assert problem.x.shape == (2, 9, 16, 2) and problem.start().shape[1:] == (2, 16, 16)[not complex :]


def test_functions_that_would_mix_a_batch_get_one_image_at_a_time(own, data_for):
    u = torch.rand(3, 16, 16, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(data_for("one_tensor_at_a_time").operator(u), own.smear(u).flip(1))


def test_an_operator_may_take_complex_images_as_two_channels(own, data_for):
    problem = data_for("on_two_channels", complex=True)
    u = problem.start()
    torch.testing.assert_close(problem.operator(u), own.on_two_channels()(u))


@pytest.mark.parametrize("gain", [1e-12, 1e12])
def test_the_scale_of_an_operator_changes_no_image(data_for, gain):
    usual, scaled = (data_for("one_array_at_a_time", gain=each) for each in (1, gain))
    for solver in TV(depth=5, weight=20), FFPN(depth=2):
        torch.testing.assert_close(solver(scaled), solver(usual), atol=1e-3, rtol=0)


FAULTS = {
    "unflipped": "adjoint of data.operator is wrong",
    "scaled": "adjoint of data.operator is wrong",
    "unconjugated": "adjoint of data.operator is wrong",
    "affine": "not linear",
    "unflipped, in numpy": "adjoint of data.operator is wrong",
    "for other images": r"fails on a batch of shape \(2, 16, 16\)",
    "no adjoint": "must be a callable with an `adjoint`",
    "wrong size": "10 columns",
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_faulty_operator_is_refused(data_for, kind):
    with pytest.raises(InputError, match=FAULTS[kind]):
        data_for("faulty", kind=kind)


def test_a_wrong_adjoint_ends_the_job_before_training(job, capsys):
    with pytest.raises(SystemExit) as ended:
        job("data=imaging data.operator._target_=own_operators.faulty data.operator.kind=scaled solver=ffpn")
    assert (
        ended.value.code == 2 and "adjoint" in capsys.readouterr().err and not Path("run/last.ckpt").exists()
    )


def outputs_again(**keys):
    samples = np.load("run/samples.npz")
    np.testing.assert_allclose(load("run/model.ckpt", **keys)(samples["x"]), samples["estimate"], atol=1e-5)


def test_a_checkpoint_needs_its_classes_imported(job, monkeypatch):
    result = job(
        "data=imaging data.operator._target_=streaks.Streaks data.operator.length=3 solver=ffpn",
        "solver.regulariser._target_=denoiser.Denoiser solver.regulariser.width=4",
        BRIEF,
    )
    assert result["parameters"] == 40 + 148 + 37 + 3
    assert "the source of denoiser" in result["job"]["identity"]["content"]
    for name in "denoiser", "streaks":
        monkeypatch.delitem(sys.modules, name, raising=False)
    for name in "denoiser", "streaks":
        with pytest.raises(InputError, match=f"import {name} before"):
            load("run/model.ckpt")
        importlib.import_module(name)
    outputs_again()


def test_a_checkpoint_calls_no_function_and_checks_the_operator_that_it_is_given(job, own):
    job("data=imaging data.operator._target_=own_operators.matrix solver=unrolled", BRIEF)
    with pytest.raises(InputError, match=r"load\(path, operator="):
        load("run/model.ckpt")
    with pytest.raises(InputError, match="another operator"):
        load("run/model.ckpt", operator=np.eye(256))
    outputs_again(operator=own.linear_operator())

    mark = {"_target_": "own_operators.leave_a_mark"}
    for operator, regulariser in (
        (mark, "ellipses"),
        ({"_target_": "own_operators.InNumpy", "a": mark}, "ellipses"),
        (None, mark),
    ):
        edited = torch.load("run/model.ckpt")
        edited["proxlab"]["solver"]["options"]["regulariser"] = regulariser
        edited["proxlab"]["problem"]["fields"]["operator"]["fields"]["node"] = json.dumps(operator)
        torch.save(edited, "edited.ckpt")
        with pytest.raises(InputError, match="leave_a_mark"):
            load("edited.ckpt")
    assert not Path("mark").exists()


def test_a_regulariser_from_a_function_is_diagnosed_and_can_be_loaded(job, own):
    result = job("data=deblurring solver=ffpn solver.regulariser._target_=own_operators.network", BRIEF)
    assert "jacobian_norm" in result["metrics"]
    with pytest.raises(InputError, match=r"load\(path, regulariser="):
        load("run/model.ckpt")
    outputs_again(regulariser=(network := own.network()))
    assert network.training


def test_a_regulariser_passes_over_solvers_without_one_and_serves_ct(job):
    keys = "solver.regulariser._target_=denoiser.Denoiser solver.training.steps=3 solver.training.epochs=1"
    results = job("-m data=ellipses data.views=8 solver=fbp,ffpn,unrolled depth=2", keys)
    assert sorted(result["parameters"] for result in results) == [0, 2625, 2628]


def test_a_regulariser_that_changes_the_shape_is_refused(job, capsys):
    keys = "solver.regulariser._target_=torch.nn.AvgPool2d solver.regulariser.kernel_size=2"
    with pytest.raises(SystemExit):
        job("data=deblurring solver=ffpn", keys)
    assert "must keep the shape" in capsys.readouterr().err


def test_a_regulariser_that_starts_below_zero_still_trains(job):
    keys = "solver.regulariser._target_=own_operators.below_zero solver.training.lr=3e-2"
    assert (
        job("data=deblurring solver=ffpn depth=5", keys, "solver.training.steps=60 solver.training.epochs=1")[
            "metrics"
        ]["psnr"]
        > 11
    )


def test_a_checkpoint_builds_no_class_of_a_library_but_torchs_layers():
    def built(name, **options):
        return targets.build("solver.regulariser", {"_target_": name, **options}, lambda kind: True)

    assert isinstance(built("torch.nn.AvgPool2d", kernel_size=2), torch.nn.AvgPool2d)
    for name in "torch.nn.DataParallel", "pathlib.Path":
        with pytest.raises(InputError, match="regulariser="):
            built(name)


def test_an_own_learned_solver_improves_with_training(job):
    keys = "data=inpainting solver=learned_descent solver.training.steps=60"
    before, after = job(keys, "train=false", out="before"), job(keys)
    assert after["metrics"]["psnr"] > before["metrics"]["psnr"] + 3
    importlib.import_module("learned_descent")
    outputs_again()


def test_each_example_is_under_thirty_lines():
    examples = list((Path(__file__).parents[2] / "examples/imaging").glob("*.py"))
    assert len(examples) == 3 and all(len(path.read_text().splitlines()) < 30 for path in examples)
