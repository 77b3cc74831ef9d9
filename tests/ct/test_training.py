import copy
import json
import logging

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint

from proxlab import load
from proxlab.bench.ct_probes import held_bytes
from proxlab.cli import report, run
from proxlab.data.ellipses import Ellipses
from proxlab.errors import DivergedError, InputError
from proxlab.problems.tomography import psnr
from proxlab.solvers.ct.ffpn import FFPN
from proxlab.solvers.ct.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.ct.fixed_point import FixedPoint
from proxlab.solvers.ct.projections import Drop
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


def fit(training, data, resume=None, callbacks=()):
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    quiet["enable_checkpointing"] = any(isinstance(callback, Checkpoint) for callback in callbacks)
    trainer = Trainer(accelerator="cpu", callbacks=list(callbacks), **training.trainer_options(), **quiet)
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
