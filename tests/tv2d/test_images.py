"""The blur, the 2-D problem and its certificate, and data=images under the solvers."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import convolve1d
from scipy.special import ive

from proxlab import InputError, load, prox_tv2d
from proxlab.cli import report, run
from proxlab.data.tv.images import Images
from proxlab.ops.blur import Blur
from proxlab.problems.tv import dot
from proxlab.solvers.tv.exact import optimum
from proxlab.solvers.tv.pgd import LPGDTaut, ProximalGradient


def problem_of(**options):
    return Images(**{"lam": 0.05, "n": 6, "size": 12} | options).splits.test.problem


def test_the_blur_is_a_convolution_with_mirrored_edges():
    u, v = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 3, 20, 24)))
    blur, kernel = Blur.gaussian(1.5, 20, 24), ive(np.arange(-19, 20), 1.5**2)
    np.testing.assert_allclose(blur(u), convolve1d(convolve1d(u, kernel, 1), kernel, 2), atol=1e-12)
    torch.testing.assert_close(dot(blur(u), v), dot(u, blur.adjoint(v)))
    torch.testing.assert_close(blur.pinv(blur(u)), u)
    assert blur.squared_norm == 1


@pytest.mark.parametrize("blur", [0, 1, 4])
def test_the_certificate_bounds_every_iterates_excess(blur):
    problem = problem_of(blur=blur)
    best = optimum(problem)
    assert best.converged.all()
    solver = ProximalGradient(depth=8, momentum=True, start="zero")
    solver.setup(problem)
    for u in (problem.x, *solver.iterates(problem)):
        assert (problem.gap(u) >= problem.objective(u) - problem.objective(best.u) - 1e-12).all()


def test_denoising_is_the_prox():
    problem = problem_of(blur=0)
    torch.testing.assert_close(optimum(problem).u, prox_tv2d(problem.x, problem.mu, 0), atol=1e-4, rtol=0)


def test_from_lam_max_the_solution_is_constant():
    problem = problem_of(lam=1)
    assert problem.variation(optimum(problem).u).max() < 1e-6
    problem = problem_of(lam=0.2)
    assert problem.variation(optimum(problem).u).min() > 0.1


def test_a_flat_image_stays_flat():
    problem = problem_of().with_data(torch.full((1, 12, 12), 0.3, dtype=torch.float64))
    solution = optimum(problem)
    assert solution.converged.all() and problem.mu == 0
    torch.testing.assert_close(solution.u, problem.x)


def test_an_untrained_network_is_its_algorithm():
    problem, network, algorithm = problem_of(), LPGDTaut(depth=3), ProximalGradient(depth=3)
    network.setup(problem)
    algorithm.setup(problem)
    torch.testing.assert_close(network(problem), algorithm(problem))


def test_no_picture_is_in_both_training_and_test(tmp_path):
    ramp = np.tile(np.arange(40, dtype=np.uint16) * 1500, (40, 1))
    Image.fromarray(ramp).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="two pictures or more"):
        Images(lam=0.1, path=tmp_path).load()
    Image.fromarray((ramp.T // 256).astype(np.uint8)).convert("RGB").save(tmp_path / "b.PNG")
    train, _, test = Images(lam=0.1, path=tmp_path, n=10, size=8).splits
    assert not train.truth.diff(dim=1).any() and not test.truth.diff(dim=2).any()
    np.testing.assert_allclose(train.truth.diff(dim=2), 1 / 39, rtol=1e-4)
    with pytest.raises(InputError, match=r"smaller than data\.size=64"):
        Images(lam=0.1, path=tmp_path, size=64).load()


def test_no_persons_pictures_are_in_two_splits(tmp_path):
    for place, (person, count) in enumerate({"ann": 1, "bob": 2, "cy": 4, "dee": 1}.items(), 1):
        (tmp_path / person).mkdir()
        for number in range(count):
            # Stripes of the person's own grey, and one white corner for the scale.
            picture = np.tile(np.uint8([0, 10 * place]), (40, 20))
            picture[0, 0] = 250
            Image.fromarray(picture).save(tmp_path / person / f"{number}.png")
    splits = Images(lam=0.1, path=tmp_path, n=40, size=8).splits
    people = [set((25 * split.truth[:, -1].amax(1)).round().tolist()) for split in splits]
    assert people == [{1}, {2}, {3, 4}]


def test_a_network_learns_to_deblur_is_saved_and_is_drawn(tmp_path):
    common = [
        "data=images",
        "data.n=20",
        "data.size=16",
        "lam=0.02",
        "depth=3",
        "solver.start=zero",
        "logger=none",
    ]
    run.main([*common, "solver=apgd", f"out={tmp_path}/apgd"])
    run.main([*common, "solver=lpgd_taut", "solver.training.evaluations=40", f"out={tmp_path}/net"])
    apgd, net = (json.loads((tmp_path / name / "result.json").read_text()) for name in ("apgd", "net"))
    assert net["certified"] and 10 * net["metrics"]["gap"] < apgd["metrics"]["gap"]
    samples = np.load(tmp_path / "net" / "samples.npz")
    np.testing.assert_allclose(
        load(tmp_path / "net" / "model.ckpt")(samples["x"]), samples["estimate"], atol=1e-9
    )
    report.main([f"runs={tmp_path}", f"out={tmp_path}/report"])
    assert "images_estimates.png" in (tmp_path / "report" / "index.html").read_text()
