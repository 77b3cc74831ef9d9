"""Whatever a network reports as learned was trained."""

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping
from torch import nn

from proxlab import InputError, load
from proxlab.data.tv.simulated import Simulated
from proxlab.solvers import saved
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.tv.condat_vu import AnalysisLISTA
from proxlab.solvers.tv.dual_pgd import LPGDDual
from proxlab.solvers.tv.ista import LISTA
from proxlab.solvers.tv.lpgd_lpgd import LPGDLPGD
from proxlab.solvers.tv.pgd import LPGDTaut, ProximalGradient
from proxlab.training.layerwise import Layerwise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DATA = Simulated(lam=0.2, n=200, m=10)
PROBLEM = DATA.splits.test.problem
QUIET = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


class Blended(LPGDTaut):
    """Its own weights come from the constructor and from `setup`, in float32, and one is frozen."""

    def __init__(self, *, gain=1.0, **options):
        super().__init__(**options)
        self.gain = nn.Parameter(torch.tensor(gain))
        self.frozen = nn.Parameter(torch.tensor(1.0), requires_grad=False)

    def setup(self, problem):
        super().setup(problem)
        self.mix = nn.Linear(8, 8, bias=False)
        nn.init.zeros_(self.mix.weight)

    def estimate(self, problem, v):
        return self.frozen * self.gain * v + self.mix(v.float())


def set_up(solver):
    solver.setup(PROBLEM)
    return solver


def prepare(solver, **limits):
    training = Layerwise(set_up(solver), evaluations=12, signals=80)
    return training, Trainer(accelerator="cpu", logger=False, **QUIET, **training.trainer_options() | limits)


def fit(solver, **limits):
    training, trainer = prepare(solver, **limits)
    trainer.fit(training, datamodule=DATA)
    return solver


def save(solver, folder):
    torch.save(saved.checkpoint_of(solver, PROBLEM), folder / "model.ckpt")
    return folder / "model.ckpt"


@pytest.fixture(scope="module")
def blended():
    return fit(Blended(depth=3))


def test_a_networks_own_weights_are_trained_in_every_rung(blended):
    for rung in blended.rungs():
        assert rung.gain != 1 and rung.mix.weight.any() and rung.frozen == 1
        assert rung.gain.dtype == torch.float32
    plain = set_up(LPGDTaut(depth=3)).rungs()[-1]
    counts = [sum(weight.numel() for weight in rung.parameters()) for rung in (blended.rungs()[-1], plain)]
    assert counts[0] == counts[1] + 66


def test_training_a_rung_leaves_the_shallower_ones_as_they_were(blended):
    assert torch.equal(fit(Blended(depth=2))(PROBLEM), blended.rungs()[1](PROBLEM))


@pytest.mark.parametrize("depth", [2, 3, 5])
def test_own_weights_survive_saving_at_any_depth(blended, depth, tmp_path):
    path, other = save(blended, tmp_path), set_up(Blended(depth=depth))
    assert torch.equal(load(path).solver(PROBLEM), blended(PROBLEM))
    saved.restore(other, path, PROBLEM)
    for ours, theirs in zip(other.rungs(), blended.rungs(), strict=False):
        assert torch.equal(ours(PROBLEM), theirs(PROBLEM))
    assert other.gain == blended.rungs()[min(depth, 3) - 1].gain


@pytest.mark.parametrize(
    "limit",
    [{"max_epochs": 2}, {"max_epochs": 0}, {"max_steps": 0}, {"limit_train_batches": 0}, {"fast_dev_run": 5}],
)
def test_a_limit_that_skips_rungs_is_refused_before_the_fit_and_after_it(limit):
    training, trainer = prepare(LPGDTaut(depth=3), **limit)
    with pytest.raises(InputError, match=f"trainer.{next(iter(limit))} would leave rungs untrained"):
        training.require_enough_budget(trainer)
    with pytest.raises(InputError, match="of the 3 rungs"):
        trainer.fit(training, datamodule=DATA)


@pytest.mark.parametrize(
    "limit", [{"max_time": {"seconds": 0}}, {"callbacks": [EarlyStopping("rung", patience=1)]}]
)
def test_a_fit_that_is_stopped_early_fails(limit):
    with pytest.raises(InputError, match=r"stopped after [012] of the 3 rungs"):
        fit(LPGDTaut(depth=3), **limit)


@pytest.mark.parametrize("limit", [{"max_epochs": -1}, {"max_steps": 1}, {"max_time": {"days": 1}}])
def test_a_limit_that_skips_nothing_changes_nothing(limit):
    training, trainer = prepare(LPGDTaut(depth=2), **limit)
    training.require_enough_budget(trainer)
    trainer.fit(training, datamodule=DATA)
    assert torch.equal(training.solver(PROBLEM), fit(LPGDTaut(depth=2))(PROBLEM))


@pytest.mark.parametrize(
    ("make", "common", "option"),
    [
        (LPGDTaut, {}, {"momentum": True}),
        (LISTA, {"momentum": True}, {"restart": True}),
        (LPGDDual, {}, {"momentum": True}),
        (AnalysisLISTA, {}, {"dual_step": 0.5}),
        (LPGDLPGD, {}, {"inner_depth": 3}),
        (Blended, {}, {"gain": 2.0}),
    ],
)
def test_weights_are_refused_under_any_other_option(make, common, option, tmp_path):
    plain, other = set_up(make(depth=2, **common)), set_up(make(depth=2, **common, **option))
    for trained, restored in [(plain, other), (other, plain)]:
        with pytest.raises(InputError, match=f"trained with solver.{next(iter(option))}="):
            saved.restore(restored, save(trained, tmp_path), PROBLEM)


def test_options_that_change_no_weights_are_free():
    set_up(LPGDTaut(depth=2, momentum=False)).require_same_options({"depth": 2, "start": "pinv"}, False)
    set_up(ProximalGradient(depth=2, momentum=True)).require_same_options({"depth": 9}, False)
    FFPN(depth=5, tol=0.1, anderson=0).require_same_options({"depth": 100}, False)
    with pytest.raises(InputError, match="regulariser=lipschitz, not unet"):
        FFPN(depth=5).require_same_options({"depth": 5, "regulariser": "lipschitz"}, False)
