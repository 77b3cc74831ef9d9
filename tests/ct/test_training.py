import copy
import json
import logging
import math
import threading
from dataclasses import replace
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, Timer

from proxlab import load
from proxlab.cli import report, run
from proxlab.data import base
from proxlab.data.base import Split
from proxlab.data.imaging.base import _Stream
from proxlab.data.imaging.ct_images import CTImages
from proxlab.data.imaging.ellipses import Ellipses
from proxlab.data.imaging.lodopab import LoDoPaB
from proxlab.data.imaging.tomography import resampled
from proxlab.errors import DivergedError, InputError
from proxlab.ops.radon import Radon, even_angles
from proxlab.problems.imaging import psnr
from proxlab.problems.tomography import Tomography
from proxlab.runner.ct_probes import held_bytes
from proxlab.solvers.ct.projections import Drop
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.imaging.fixed_point import FixedPoint
from proxlab.training.fixed_point import FixedPointTraining
from proxlab.training.pool import PoolTraining
from proxlab.training.unrolled import UnrolledTraining

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning", "ignore:::lightning_fabric")

BUDGET = {"epochs": 1, "steps": 12, "batch_size": 2, "lr": 3e-4}
RECIPES = {
    "pool": lambda: PoolTraining(FFPN(depth=4), **BUDGET | {"lr": 4e-3, "steps": 20}),
    "lipschitz": lambda: PoolTraining(FFPN(depth=4, regulariser="lipschitz"), **BUDGET | {"lr": 2e-2}),
    "unrolled": lambda: UnrolledTraining(Unrolled(depth=4, regulariser="lodopab"), **BUDGET | {"lr": 1e-4}),
    "jacobian_free": lambda: FixedPointTraining(FFPNPaper(depth=8), **BUDGET),
    "implicit": lambda: FixedPointTraining(FFPNPaper(depth=6), gradient="implicit", **BUDGET),
}


def tiny():
    return Ellipses(size=16, views=6, noise=0.1, n_val=8, n_test=1)


def fit(training, data, resume=None, callbacks=(), **limits):
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    quiet["enable_checkpointing"] = any(isinstance(callback, Checkpoint) for callback in callbacks)
    options = training.trainer_options() | quiet | limits
    trainer = Trainer(accelerator="cpu", callbacks=list(callbacks), **options)
    training.require_enough_budget(trainer)
    trainer.fit(training, datamodule=data, ckpt_path=resume, weights_only=True)
    return training.solver


def score(solver, data):
    with torch.no_grad():
        return psnr(solver(data.splits.val.problem), data.splits.val.truth).mean()


@pytest.mark.parametrize("recipe", RECIPES)
def test_training_improves_the_network(recipe):
    torch.manual_seed(0)
    training, data = RECIPES[recipe](), tiny()
    before = score(training.solver, data)
    assert score(fit(training, data), data) > before + 0.02


def test_training_that_does_harm_is_undone():
    solver = Unrolled(depth=3)
    before = copy.deepcopy(solver.state_dict())
    fit(UnrolledTraining(solver, **BUDGET | {"steps": 2, "lr": 0.1}), tiny())
    torch.testing.assert_close(solver.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize(("lr", "kept"), [("1e-4", 2), ("0.1", 0)])
def test_the_run_records_and_says_which_epoch_it_kept(tmp_path, capfd, lr, kept):
    keys = "data=ellipses data.size=16 data.views=6 data.n_val=2 data.n_test=1 logger=none depth=3"
    keys += f" solver=unrolled solver.training.epochs=2 solver.training.steps=4 solver.training.lr={lr}"
    run.main([*keys.split(), f"out={tmp_path}"])
    assert json.loads((tmp_path / "result.json").read_text())["training"] == {"epochs": 2, "kept_epoch": kept}
    assert ("initial weights" in "".join(capfd.readouterr())) == (kept == 0)


class Rates(Callback):
    def __init__(self):
        self.shares = []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.shares.append(trainer.optimizers[-1].param_groups[0]["lr"] / module.lr)


@pytest.mark.parametrize(
    ("limits", "length"),
    [
        ({}, 6),
        ({"max_epochs": 4}, 12),
        ({"max_epochs": 1}, 3),
        ({"max_steps": 7}, 4),  # Lightning counts the steps of both optimisers
        ({"max_steps": 1000}, 6),
        ({"max_epochs": -1, "max_steps": 16}, 8),
        ({"limit_train_batches": 2}, 4),
    ],
)
def test_the_learning_rate_falls_over_the_real_length(limits, length):
    rates, training = Rates(), PoolTraining(FFPN(depth=1), epochs=2, steps=3, batch_size=1)
    fit(training, tiny(), callbacks=[rates], **limits)
    assert rates.shares == pytest.approx([1 - done / length for done in range(length)])


def test_the_learning_rate_follows_a_limit_on_time():
    rates = Rates()

    class SecondAStep(Timer):
        def time_elapsed(self, stage="train"):
            return len(rates.shares)

    training = UnrolledTraining(Unrolled(depth=1), **BUDGET)
    fit(training, tiny(), callbacks=[rates, SecondAStep({"seconds": 4})], max_epochs=-1)
    assert rates.shares[1:] == pytest.approx([0.75, 0.5, 0.25])


@pytest.mark.parametrize("limits", [{"max_epochs": -1}, {"max_epochs": 0}, {"limit_train_batches": 0}])
def test_training_without_an_end_or_without_a_step_is_refused(limits):
    with pytest.raises(InputError, match=next(iter(limits))):
        fit(RECIPES["unrolled"](), tiny(), **limits)


def test_validation_is_solved_in_bounded_batches(monkeypatch):
    monkeypatch.setattr(base, "BATCH_PIXELS", 3 * 16**2)
    training, data, sizes = UnrolledTraining(Unrolled(depth=1), **BUDGET | {"steps": 1}), tiny(), []
    training.solver.register_forward_hook(lambda solver, given, u: sizes.append(len(u)))
    fit(training, data)
    assert sizes[:3] == [3, 3, 2]
    assert training.best["psnr"] == pytest.approx(float(score(training.solver, data)))


def test_batches_for_a_gpu_are_the_same_and_come_from_another_thread():
    class Watched(Ellipses):
        def draw(self, n, rng):
            threads.add(threading.current_thread())
            return super().draw(n, rng)

    def epoch(device):
        state = {"current_epoch": 0, "global_rank": 0, "batch_size": 1, "steps": 11}
        stream = _Stream(Watched(size=8), SimpleNamespace(device=torch.device(device), **state))
        return torch.cat([batch.problem.x for batch in stream])

    threads = set()
    for_gpu = epoch("cuda")
    assert threads and threading.current_thread() not in threads
    assert len(for_gpu) == 11 and torch.equal(for_gpu, epoch("cpu"))


ARC = torch.linspace(0, math.radians(120), 8, dtype=torch.float64)


def counted(radon, images, rng):
    """Poisson noise, in which every value is a whole number of eighths."""
    x = torch.from_numpy(rng.poisson(8 * radon(images).numpy()) / 8).float()
    return Split(Tomography(radon, x), images)


class LimitedArc(Ellipses):
    def __init__(self):
        super().__init__(size=16, n_val=2, n_test=1)
        self.operator = replace(self.operator, angles=ARC)


class OwnMeasure(LimitedArc):
    def measure(self, images, rng):
        return counted(self.operator, images, rng)


class OwnDraw(LimitedArc):
    def draw(self, n, rng):
        return counted(self.operator, super().draw(n, rng).truth, rng)


@pytest.mark.parametrize(("kind", "views"), [(OwnMeasure, {4, 5, 8, 12, 16, 24}), (OwnDraw, {8})])
def test_training_keeps_the_data_sets_physics(kind, views):
    training = PoolTraining(FFPN(depth=1), epochs=1, steps=18, batch_size=1)
    fit(training, kind())
    problems = [slot.problem for slot in training.pool.values()]
    assert {problem.operator.views for problem in problems} == views
    for problem in problems:
        assert problem.operator.angles.aminmax() == pytest.approx((0, math.radians(120)))
        assert (8 * problem.x).frac().count_nonzero() == 0


def test_measured_sinograms_are_never_simulated_again():
    class Measured(Ellipses):
        def batches(self, n, rng):
            while True:
                yield scans[:n]

    scans = tiny().splits.val
    assert Measured(size=16, views=6).varied(scans, 2, np.random.default_rng(0)) is scans


def test_the_shipped_data_sets_vary_the_scans_that_they_simulate(tmp_path):
    images = tiny().splits.val.truth.numpy()
    np.savez(tmp_path / "images.npz", image=images)
    for part in "train", "validation", "test":
        with h5py.File(tmp_path / f"ground_truth_{part}_000.hdf5", "w") as file:
            file["data"] = images
    scanner = {"size": 16, "views": 6}
    for data in tiny(), CTImages(path=tmp_path / "images.npz", **scanner), LoDoPaB(path=tmp_path, **scanner):
        assert data.varied(data.splits.val, 2, np.random.default_rng(0)).problem.x.shape[1] == 12


@given(st.floats(-180, 180), st.floats(10, 170), st.integers(6, 40), st.integers(1, 120))
def test_resampled_views_stay_on_an_arc_that_wraps_around(start, arc, given_views, views):
    given_angles = (start + torch.linspace(0, arc, given_views, dtype=torch.float64)) % 360
    angles = resampled(given_angles.deg2rad(), views).rad2deg()
    assert len(angles) == views and ((angles - start + 1e-6) % 360 <= arc + 2e-6).all()


def test_the_standard_scanner_is_resampled_to_a_standard_one():
    assert torch.equal(resampled(even_angles(30), 45), even_angles(45))


def test_a_model_serves_the_arc_of_its_training_and_no_other():
    def problem(angles, **changes):
        return Tomography(replace(Radon.standard(16, 1), angles=angles, **changes), torch.empty(0))

    solver = FFPN(depth=1)
    for angles in ARC, resampled(ARC, 4), resampled(ARC, 24), ARC + math.pi:
        solver.require_trained_for(problem(angles), problem(ARC))
    solver.require_trained_for(problem(ARC[:1], bins=5), problem(ARC[:1], bins=5))
    for angles in ARC / 2, ARC + 1:
        with pytest.raises(InputError, match="directions of its training"):
            solver.require_trained_for(problem(angles), problem(ARC))


def test_a_regulariser_with_only_kernels_trains():
    class Kernels(torch.nn.Conv2d):
        def forward(self, u, move, guides):
            return super().forward(u)

    torch.manual_seed(0)
    solver, data = FFPN(depth=3), tiny()
    solver.regulariser = Kernels(1, 1, 3, padding=1, bias=False)
    torch.nn.init.constant_(solver.regulariser.weight, 0.05)
    before = score(solver, data)
    assert score(fit(PoolTraining(solver, **BUDGET | {"lr": 1e-2}), data), data) > before + 1


def test_a_resumed_fit_ends_where_an_unbroken_one_does(tmp_path):
    class SaveEpochs(Checkpoint):
        def on_train_epoch_end(self, trainer, module):
            trainer.save_checkpoint(tmp_path / f"{trainer.current_epoch}.ckpt", weights_only=False)

    def training(seed):
        torch.manual_seed(seed)
        return PoolTraining(FFPN(depth=6), epochs=2, steps=3, batch_size=2)

    unbroken = fit(training(0), tiny(), callbacks=[SaveEpochs()])
    resumed = fit(training(1), tiny(), resume=tmp_path / "0.ckpt")
    assert unbroken.damping.any()
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)


def test_a_nan_loss_is_divergence():
    class Poison(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            batch.truth.fill_(torch.nan)

    with pytest.raises(DivergedError):
        fit(RECIPES["unrolled"](), tiny(), callbacks=[Poison()])


def test_a_solver_without_weights_is_not_trained():
    with pytest.raises(InputError, match="train=false"):
        FixedPointTraining(FFPNPaper(depth=2, regulariser="identity"), **BUDGET)


class Contraction(FixedPoint):
    def __init__(self):
        super().__init__(depth=150, tol=0.0)
        self.kernel = torch.nn.Parameter(torch.full((1, 1, 3, 3), 0.09))

    def step_for(self, problem):
        project = Drop(problem.operator, problem.x)

        def step(u, rows, k):
            return project(torch.conv2d(u[:, None], self.kernel, padding=1)[:, 0].tanh(), rows, k)

        step.period = 1
        return step


def test_the_implicit_gradient_is_that_of_long_unrolling():
    solver, batch = Contraction(), tiny().splits.val

    def gradient(kind, **options):
        return torch.autograd.grad(kind(solver, **options, **BUDGET).loss(batch, 0), solver.kernel)[0]

    unrolled = gradient(UnrolledTraining)
    torch.testing.assert_close(gradient(FixedPointTraining, gradient="implicit"), unrolled, rtol=2e-3, atol=0)
    jacobian_free = gradient(FixedPointTraining)
    assert (jacobian_free * unrolled).sum() > 0 and not torch.allclose(jacobian_free, unrolled, rtol=0.05)


def test_memory_is_flat_for_ffpn_and_grows_for_unrolling():
    batch = tiny().splits.test
    assert held_bytes(FFPNPaper(depth=1), batch, 200) == held_bytes(FFPNPaper(depth=1), batch, 10) > 0
    assert held_bytes(Unrolled(depth=1), batch, 200) > 15 * held_bytes(Unrolled(depth=1), batch, 10)


def test_the_experiment_runs_and_is_reported(tmp_path):
    small = ["data.size=16", "data.views=6", "data.n_test=2", "data.n_val=2", "logger=none"]
    runs = tmp_path / "runs"
    run.main(["-m", "experiment=ct_ellipses", "solver=fbp,tv", *small, f"out={runs / 'classic'}"])
    learned = ["solver=unrolled,ffpn", "depth=4", "solver.training.steps=2", "solver.training.epochs=1"]
    run.main(
        ["-m", "experiment=ct_ellipses", *learned, *small, "save_estimate=true", f"out={runs / 'learned'}"]
    )
    folder = next(
        path.parent
        for path in runs.rglob("result.json")
        if '"converged"' in path.read_text() and "learned" in str(path)
    )
    assert {"psnr", "ssim", "converged", "jacobian_norm"} <= json.loads((folder / "result.json").read_text())[
        "metrics"
    ].keys()
    x = np.load(folder / "samples.npz")["x"]
    np.testing.assert_allclose(load(folder / "model.ckpt")(x), np.load(folder / "estimate.npy"), atol=1e-5)

    report.main([f"runs={runs}", f"out={tmp_path / 'report'}"])
    pictures = " ".join(path.name for path in (tmp_path / "report").glob("*.png"))
    assert all(word in pictures for word in ("reconstructions", "iterations", "memory"))
    table = pd.read_csv(next((tmp_path / "report").glob("*summary.csv")))
    assert len(table) == 4 and table[["psnr", "ssim", "parameters", "solve s", "peak MB"]].notna().all(
        axis=None
    )


def test_weights_with_nan_end_the_run_as_diverged(tmp_path):
    torch.save(
        {name: w * torch.nan for name, w in FFPNPaper(depth=1).state_dict().items()}, tmp_path / "nan.pt"
    )
    keys = ["data=ellipses", "data.size=16", "solver=ffpn_paper", "train=false", "logger=none"]
    with pytest.raises(SystemExit):
        run.main([*keys, f"model={tmp_path / 'nan.pt'}", f"out={tmp_path / 'run'}"])
    assert json.loads((tmp_path / "run/result.json").read_text())["status"] == "diverged"
