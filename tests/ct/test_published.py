"""The authors' weights and the reference figures, on the benchmark's images."""

import pytest
import torch

from proxlab.data.imaging.ellipses import Ellipses
from proxlab.problems.imaging import psnr
from proxlab.solvers.ct.fbp import FBP
from proxlab.solvers.imaging.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.imaging.tv import TV
from proxlab.solvers.saved import restore


@pytest.mark.parametrize(
    ("name", "regulariser", "size"), [("ellipses", "ellipses", 96_307), ("chest", "lodopab", 99_133)]
)
def test_ffpn_paper_matches_the_published_psnr(shared, reference, name, regulariser, size):
    """One image here, as each takes seconds; benchmarks/ffpn.py checks them all."""
    problem, truth, published = reference[name]
    solver = FFPNPaper(depth=101, regulariser=regulariser).requires_grad_(False)
    restore(solver, shared / f"reference/published/ffpn_{regulariser}.pt", problem)
    assert sum(p.numel() for p in solver.parameters()) == size
    assert psnr(solver(problem[-1:]), truth[-1:]).item() == pytest.approx(float(published[-1]), abs=0.01)


def test_unrolled_matches_the_published_psnr(shared, reference):
    problem, truth, _ = reference["ellipses"]
    solver = Unrolled(depth=20).requires_grad_(False)
    restore(solver, shared / "reference/published/unrolled_ellipses.pt", problem)
    assert psnr(solver(problem), truth).mean() == pytest.approx(30.17, abs=0.01)


@pytest.fixture(scope="module")
def tuned_tv():
    val, solver = Ellipses(n_val=4, n_test=1).splits.val, TV(depth=300)
    solver.tune(val.problem, val.truth)
    return solver


@pytest.mark.parametrize(("name", "fbp", "tv"), [("ellipses", 24.0, 29.94), ("chest", 25.4, 29.82)])
def test_baselines_reach_the_reference(reference, tuned_tv, name, fbp, tv):
    problem, truth, _ = reference[name]
    assert psnr(FBP()(problem), truth).mean() == pytest.approx(fbp, abs=0.1)
    assert psnr(tuned_tv(problem), truth).mean() > tv
    assert tuned_tv.converged.all()


def test_generated_ellipses_resemble_the_benchmarks(reference):
    def texture(images):
        return torch.stack([images.mean(), images.std((1, 2)).mean(), images.diff().abs().mean()])

    ours = Ellipses(n_val=1, n_test=64).splits.test.truth
    torch.testing.assert_close(texture(ours), texture(reference["ellipses"][1]), rtol=0.15, atol=0)
