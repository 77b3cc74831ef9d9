"""Fan beams in the data sets, and the solvers on them."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from proxlab import load
from proxlab.data.imaging.ct_images import CTImages
from proxlab.data.imaging.ellipses import Ellipses
from proxlab.errors import InputError
from proxlab.ops.radon import even_angles
from proxlab.problems.imaging import psnr
from proxlab.settings import comparable
from proxlab.solvers import saved
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.ct.tvm import TVMinimisation
from proxlab.solvers.ct.tvs import TVSuperiorisation
from proxlab.solvers.deepinv.lpd import LearnedPrimalDual
from proxlab.solvers.deepinv.pnp import PlugAndPlay
from proxlab.solvers.deepinv.unet import UNet
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.imaging.tv import TV

SOLVERS = {
    "fbp": lambda: FBP(),
    "tv": lambda: TV(depth=30),
    "tvm": lambda: TVMinimisation(depth=100),
    "tvs": lambda: TVSuperiorisation(depth=20),
    "ffpn": lambda: FFPN(depth=5),
    "ffpn_paper": lambda: FFPNPaper(depth=5, regulariser="identity", projection="cyclic_sweeps"),
    "unrolled": lambda: Unrolled(depth=10),
}


@pytest.fixture(scope="module")
def data():
    return Ellipses(size=24, views=21, source_distance=1.2, n_val=3, n_test=3)


@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_does_as_well_as_with_a_parallel_beam(data, name):
    scores = []
    for source in data, Ellipses(size=24, views=21, n_val=3, n_test=3):
        torch.manual_seed(0)
        val = source.splits.val
        with torch.no_grad():
            scores.append(float(psnr(SOLVERS[name]().eval()(val.problem), val.truth).mean()))
    assert scores[0] > scores[1] - 1.5


def test_the_scan_is_a_full_turn_and_its_detector_covers_the_image(data):
    radon = data.operator
    assert radon.source_distance == pytest.approx(28.8) and radon.bin_width == pytest.approx(1, abs=0.1)
    torch.testing.assert_close(radon.angles, 2 * even_angles(21))
    wider = replace(radon, bins=radon.bins + 10, center=radon.center + 5)
    torch.testing.assert_close(radon.chords.sum(1), wider.chords.sum(1))
    varied = data.with_scan(2, 1).operator
    assert varied.equals(replace(radon, angles=2 * even_angles(42)))


@pytest.mark.parametrize("value", [0.5, -1, "far", True, float("inf")])
def test_a_bad_source_distance_is_refused(value):
    with pytest.raises(InputError, match=r"data\.source_distance"):
        Ellipses(source_distance=value)


def test_a_null_arc_is_the_same_job_as_the_arc_that_it_stands_for():
    def job(arc, source):
        target = "proxlab.data.imaging.ellipses.Ellipses"
        return comparable({"data._target_": target, "data.arc": arc, "data.source_distance": source})

    assert job(None, None) == job(180, None) and list(job(None, None)) == ["data._target_"]
    assert job(None, 2) == job(360, 2) != job(180, 2)


def test_an_npz_may_hold_a_fans_sinograms(data, tmp_path):
    split = data.draw(6, np.random.default_rng(0))
    np.savez(tmp_path / "scans.npz", image=split.truth, sinogram=split.problem.x)
    read = CTImages(path=str(tmp_path / "scans.npz"), source_distance=1.2)
    assert read.splits.test.problem.operator.equals(data.operator)


def test_a_fans_model_loads_and_serves_no_other_beam(data, tmp_path):
    solver, problem = FFPN(depth=2).eval(), data.splits.val.problem
    torch.save(saved.checkpoint_of(solver, problem), tmp_path / "model.ckpt")
    model = load(tmp_path / "model.ckpt")
    assert model.template.operator.equals(data.operator)
    torch.testing.assert_close(model(problem.x), solver(problem))
    parallel = replace(problem, operator=replace(data.operator, source_distance=None))
    for given, trained_on in (problem, parallel), (parallel, problem):
        with pytest.raises(InputError, match=r"beam|source"):
            solver.require_trained_for(given, trained_on)


@pytest.mark.deepinv
@pytest.mark.parametrize("baseline", [UNet, LearnedPrimalDual, PlugAndPlay])
@torch.no_grad()
def test_deepinvs_networks_take_a_fan(data, baseline):
    val, solver = data.splits.val, baseline(depth=2, width=4)
    solver.setup(val.problem)
    scores = psnr(solver.eval()(val.problem), val.truth)
    assert scores.min() > psnr(0 * val.truth, val.truth).max() + 3
