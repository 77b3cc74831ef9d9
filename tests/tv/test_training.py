import pickle

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

from proxlab import InputError, load, solve_tv
from proxlab.data.tv.arrays import Arrays
from proxlab.data.tv.simulated import Simulated
from proxlab.solvers import saved
from proxlab.solvers.tv.condat_vu import AnalysisLISTA
from proxlab.solvers.tv.dual_pgd import LPGDDual
from proxlab.solvers.tv.exact import optimum
from proxlab.solvers.tv.ista import LISTA
from proxlab.solvers.tv.lpgd_lpgd import LPGDLPGD
from proxlab.solvers.tv.pgd import LPGDTaut
from proxlab.training import bfgs
from proxlab.training.layerwise import Layerwise
from proxlab.training.log_gap import resample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fit(solver, data, **budget):
    solver.setup(data.splits.val.problem)
    training = Layerwise(solver, **budget)
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    Trainer(accelerator="cpu", logger=False, **quiet, **training.trainer_options()).fit(
        training, datamodule=data
    )
    return solver


@torch.no_grad()
def gaps(solver, problem):
    best = problem.objective(optimum(problem).u)
    return np.array([float((problem.objective(rung(problem)) - best).mean()) for rung in solver.rungs()])


@pytest.mark.parametrize(("lam", "limits"), [(0.1, [2.1e-3, 1.4e-3]), (0.8, [9e-5, 3.9e-5])])
def test_lpgd_taut_is_ten_times_below_the_authors(shared, lam, limits):
    data = Arrays(path=shared / "reference/k8.npz", lam=lam, n_train=1000)
    assert (gaps(fit(LPGDTaut(depth=5), data), data.splits.test.problem)[2:] <= limits).all()


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (LISTA, {}),
        (AnalysisLISTA, {}),
        (LPGDDual, {}),
        (LPGDTaut, {"weights": "coupled"}),
        (LPGDTaut, {"weights": "step"}),
        (LPGDTaut, {"lam_range": [0.1, 0.5]}),
        (LPGDLPGD, {"inner_depth": 4}),
        (LPGDLPGD, {"inner_depth": 4, "inner_weights": "shared"}),
    ],
)
def test_training_beats_the_algorithm_and_survives_saving(make, options, tmp_path):
    data, algorithm = Simulated(lam=0.2, n=400, m=10), make(depth=3, **options)
    test = data.splits.test.problem
    algorithm.setup(test)
    network = fit(make(depth=3, **options), data, evaluations=25, signals=200)
    assert (gaps(network, test) < 0.9 * gaps(algorithm, test)).all()
    torch.save(saved.checkpoint_of(network, test), tmp_path / "model.ckpt")
    np.testing.assert_allclose(
        load(tmp_path / "model.ckpt")(test.x.numpy()), network(test).detach(), atol=1e-12
    )


def test_overfitting_never_makes_a_rung_worse_on_validation():
    data, algorithm = Simulated(lam=0.8, n=12), LPGDTaut(depth=7)
    val = data.splits.val.problem
    algorithm.setup(val)
    network = fit(LPGDTaut(depth=7), data, evaluations=30, signals=4)
    assert (gaps(network, val) <= gaps(algorithm, val)).all()


def test_training_does_not_see_the_test_split():
    weights = [
        fit(
            LPGDTaut(depth=2), Simulated(lam=0.1, n=100, test_snr=snr), evaluations=9, signals=80
        ).state_dict()
        for snr in (1, 20)
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_flat_signals_do_not_poison_training(tmp_path):
    problem = Simulated(lam=0.1, n=200).splits.test.problem
    x = problem.x.numpy() * (np.arange(100) % 3 > 0)[:, None]
    np.savez(tmp_path / "flat.npz", A=problem.operator.matrix, x=x)
    data = Arrays(path=tmp_path / "flat.npz", lam=0.1)
    for solver in (LPGDTaut(depth=1, lam_range=[0.1, 0.2]), LPGDLPGD(depth=1, inner_depth=2)):
        solver.setup(test := data.splits.test.problem)
        before = gaps(solver, test)
        assert gaps(fit(solver, data, evaluations=20, signals=200), test) < 0.8 * before


def test_mixtures_keep_the_weight_rule():
    problem = Simulated(lam=0.3, n=40).splits.train.problem
    mixed = resample(problem, 100, torch.Generator().manual_seed(0))
    assert len(mixed.x.unique(dim=0)) == 100 and torch.equal(mixed.x[:16], problem.x)
    torch.testing.assert_close(mixed.mu, 0.3 * mixed.lam_max())


@pytest.mark.parametrize("history", [1000, 7])
def test_bfgs_descends_through_kinks(history, monkeypatch):
    def function(weights):
        loss = (
            (weights.requires_grad_() - 1) * torch.arange(1, 6)
        ).abs().sum() + weights.diff().square().sum()
        return loss.item(), torch.autograd.grad(loss, weights)[0]

    monkeypatch.setattr(bfgs, "MAX_HISTORY", history)
    path = bfgs.descend(lambda weights: function(weights.clone()), torch.zeros(5).double(), 400)
    losses = [function(weights.clone())[0] for weights, _ in path]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 1e-3


@pytest.fixture
def model_file(tmp_path):
    def save(**options):
        data = Simulated(lam=0.1, n=100)
        network = fit(LPGDTaut(depth=2, **options), data, evaluations=10, signals=64)
        torch.save(saved.checkpoint_of(network, data.splits.val.problem), tmp_path / "model.ckpt")
        return tmp_path / "model.ckpt", data.splits.test.problem

    return save


def test_a_model_takes_the_users_shapes_and_units(model_file):
    path, problem = model_file()
    model, x = load(path), problem.x.numpy()
    np.testing.assert_allclose(model(1e6 * x), 1e6 * model(x), atol=1e-4)
    assert model(x[0]).shape == (8,) and model(problem.x.float()).dtype == torch.float32
    for bad, cause in [(x.T, "takes samples of shape"), (x * np.nan, "NaN")]:
        with pytest.raises(InputError, match=cause):
            model(bad)


def test_a_model_refuses_what_it_was_not_trained_for(model_file):
    path, problem = model_file()
    with pytest.raises(InputError, match=r"trained for lam=0\.1, not 0\.2"):
        load(path)(problem.x, lam=0.2)
    for solver, data, cause in [
        (LPGDTaut(depth=2), Simulated(lam=0.1, seed=1), "another operator"),
        (LPGDTaut(depth=2), Simulated(lam=0.8), "trained for lam=0.1"),
        (LPGDTaut(depth=2), Simulated(lam=0.1, lam_scale="dataset"), "lam_scale=signal"),
        (LPGDTaut(depth=2, start="zero"), Simulated(lam=0.1), "solver.start"),
        (LISTA(depth=2), Simulated(lam=0.1), "holds a"),
    ]:
        solver.setup(data.splits.val.problem)
        with pytest.raises(InputError, match=cause):
            saved.restore(solver, path, data.splits.val.problem)


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_a_model_starts_a_network_of_another_depth(model_file, depth):
    path, problem = model_file()
    network = LPGDTaut(depth=depth)
    network.setup(problem)
    saved.restore(network, path, problem)
    if depth == 5:
        with pytest.raises(InputError, match="not trained for depth=5: set depth=2"):
            saved.restore(network, path, problem, will_train=False)
    trained, restored = gaps(load(path).solver, problem), gaps(network, problem)
    assert (restored[:2] == trained[:depth]).all() and (np.diff(restored[1:]) < 0).all()


def test_one_model_serves_its_range_of_lam(model_file):
    path, problem = model_file(lam_range=[0.05, 0.9])
    model = load(path)
    assert model(problem.x, lam=0.9).diff().abs().sum() < model(problem.x, lam=0.05).diff().abs().sum()
    with pytest.raises(InputError, match=r"from 0\.05 to 0\.9, not 0\.95"):
        model(problem.x, lam=0.95)


def test_a_warm_start_from_a_model_is_certified_on_unlike_data(model_file):
    path, problem = model_file()
    A, x = problem.operator.matrix, 1e3 * problem.x**3
    warm, check = solve_tv(A, x, 7.0, warm_start=load(path)), problem.of(A, x, 7.0)
    assert warm.converged.all()
    torch.testing.assert_close(check.objective(warm.u), check.objective(solve_tv(A, x, 7.0).u))
    with pytest.raises(InputError, match="another A"):
        solve_tv(2 * A, x, 7.0, warm_start=load(path))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_file_cannot_run_code(model_file, tmp_path):
    path, _ = model_file()
    checkpoint = torch.load(path, weights_only=True)
    for name, cause in [("this.d", "import this"), ("os.system", "not a class that a checkpoint may build")]:
        checkpoint["proxlab"]["solver"]["class"] = name
        torch.save(checkpoint, path)
        with pytest.raises(InputError, match=cause):
            load(path)
    path.write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(InputError, match="damaged"):
        load(path)
    assert not (tmp_path / "ran").exists()
