"""The model `general`: its network, what it trains on, and `solver=auto` and `adapt=` on a user's scan."""

import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from skimage.data import grass

from proxlab import InputError, load, reconstruct
from proxlab.apps.reconstruct import adapt, method
from proxlab.apps.reconstruct.auto import Verdict
from proxlab.apps.reconstruct.clutter import noise_factor_for
from proxlab.apps.reconstruct.general import General
from proxlab.apps.reconstruct.held_out import image_error
from proxlab.cli.reconstruct import main
from proxlab.data.imaging.base import VAL
from proxlab.data.imaging.ellipses import random_ellipses
from proxlab.data.imaging.materials import FAMILIES
from proxlab.data.imaging.mixed import Mixed
from proxlab.data.imaging.scan_faults import with_faults
from proxlab.data.imaging.scanners import SCANNERS, line_integrals
from proxlab.data.imaging.tomography import simulate
from proxlab.ops.radon import BandLimited, Radon, even_angles
from proxlab.ops.radon.noise import noise_variance
from proxlab.problems.imaging import psnr
from proxlab.solvers.imaging import multiscale
from proxlab.solvers.imaging.tv import TV

SIZE = 72
RADON = Radon.standard(SIZE, 24)
KNOWN = {"detector": "diagonal", "size": SIZE, "center": RADON.center, "corrections": False}


@pytest.fixture(scope="module")
def scan():
    rng = np.random.default_rng(0)
    truth = random_ellipses(1, SIZE, rng) * (torch.linspace(-1, 1, SIZE).abs() < 0.8)
    return simulate(RADON, truth, 0.015, rng), truth


@given(st.integers(9, 30), st.integers(9, 30), st.sampled_from([(4,), (4, 4), (4, 4, 4)]))
@settings(max_examples=8)
def test_tiles_give_the_whole_images_result(rows, columns, widths):
    torch.manual_seed(0)
    network = multiscale.Multiscale(widths, guides=1).double()
    torch.nn.init.normal_(network.tail.weight)
    u, move = torch.rand(2, 1, 1, 8 * rows, 8 * columns, dtype=torch.float64)
    guides = torch.rand(1, 1, 4 * rows, 4 * columns, dtype=torch.float64)
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        whole = network(u, move, guides)
        patch.setattr(multiscale, "TILE", 48)
        torch.testing.assert_close(network(u, move, guides), whole, atol=1e-12, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_draws_varied_images_that_repeat_with_the_seed(family):
    first, again, other = (FAMILIES[family](96, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first.shape == (96, 96) and first.min() >= 0 and first.std() > 0
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("source", [None, 40.0])
def test_a_finer_grid_measures_what_the_pixels_would(source):
    radon, u = Radon(16, even_angles(7), 20, 1.1, 9.2, source), torch.rand(1, 16, 16)
    fine = u.repeat_interleave(2, 1).repeat_interleave(2, 2)
    torch.testing.assert_close(line_integrals(radon, fine), radon(u), atol=0.03, rtol=0)


def test_faults_span_the_noise_that_the_model_is_for(scan):
    clean = RADON(scan[1]).expand(300, -1, -1)
    noise = (with_faults(clean, torch.Generator().manual_seed(0)) - clean).norm(dim=(1, 2)) / clean[0].norm()
    assert noise.min() < 1e-3 and 0.008 < noise.median() < 0.02 and 0.08 < noise.max() < 0.2


def test_scanners_take_turns_and_a_seed_repeats_the_batches():
    data = Mixed(size=16, families=["parts"])
    first, again = (list(islice(data.batches(1, data.random(0)), SCANNERS + 1)) for _ in range(2))
    assert first[0].scanner is first[SCANNERS].scanner and len({batch.scanner for batch in first}) == SCANNERS
    assert all(torch.equal(one.fine, other.fine) for one, other in zip(first, again, strict=True))


def test_validating_draws_no_test_sample(monkeypatch):
    data = Mixed(size=16, families=["parts"], n_val=1)
    data.reads_test, streams, random = False, [], data.random
    monkeypatch.setattr(data, "random", lambda *stream: streams.append(stream) or random(*stream))
    assert data.splits.test is data.splits.val and streams == [(VAL,)]


@pytest.mark.parametrize("widths", [[], [0], [4] * 7, 4, [4.5]])
def test_bad_widths_are_named(widths):
    with pytest.raises(InputError, match=r"solver\.widths"):
        multiscale.Multiscale(widths, guides=1)


def test_the_noise_of_counted_photons_is_found(shared):
    """LoDoPaB counts 4096 photons a ray, and its values are attenuations over 81.35858."""
    x = torch.from_numpy(np.load(shared / "data/ct/lodopab_pair/sample.npz")["observation"])[None]
    ratios = (noise_variance(x) * 4096 * 81.35858**2 / (81.35858 * x).exp()).flatten()
    assert ratios.quantile(0.05) > 0.85 and ratios.quantile(0.95) < 1.3


def test_held_out_views_rank_images_as_their_error_does():
    """Plain line integrals would rank a faint smooth error above a strong rough one."""
    noise = torch.randn(1, SIZE, SIZE, generator=torch.Generator().manual_seed(0))
    smooth, rough = RADON(torch.full_like(noise, 0.03)), RADON(0.2 * noise)
    assert smooth.norm() > rough.norm() and image_error(smooth) < image_error(rough)


def test_the_default_takes_the_model_where_it_is_better(scan):
    problem, truth = scan
    chosen, tv = (reconstruct(problem.x, **KNOWN, **keys) for keys in ({}, {"solver": "tv"}))
    summary = chosen.summary
    assert (summary["solver"], summary["model"], summary["weight"]) == ("ffpn", "general", None)
    assert summary["noise_factor"] == 1
    assert summary["choice"]["lead_db"] > 0 and summary["slices"][0]["converged"]
    assert psnr(torch.from_numpy(chosen.image), truth) > psnr(torch.from_numpy(tv.image), truth)
    assert (reconstruct(problem.x, **KNOWN, solver="ffpn").image == chosen.image).all()


def test_the_default_takes_tv_over_a_model_that_is_worse(scan, monkeypatch):
    spoiled = load("general")
    spoiled.solver.regulariser.tail.bias += torch.tensor([0.5, -0.5, -0.5, 0.5])
    monkeypatch.setattr(method, "load", lambda path: spoiled)
    summary = reconstruct(scan[0].x, **KNOWN).summary
    assert (summary["solver"], summary["model"]) == ("tv", None) and summary["choice"]["lead_db"] < 0


@pytest.mark.parametrize(
    ("views", "arc", "size", "reason"),
    [(24, 140, SIZE, "arc of 134°"), (12, 180, SIZE, "15 views"), (24, 180, 40, "64")],
)
def test_the_default_stays_with_tv_where_nothing_can_judge(scan, views, arc, size, reason):
    radon = replace(RADON, angles=even_angles(views) * arc / 180)
    keys = KNOWN | {"size": size, "angles": radon.angles.rad2deg().numpy(), "depth": 3}
    summary = reconstruct(radon(scan[1]), **keys).summary
    assert summary["solver"] == "tv" and reason in summary["choice"]["reason"]


def test_a_learned_image_that_did_not_converge_is_never_returned(scan, monkeypatch):
    keys = KNOWN | {"depth": 2}
    tv = reconstruct(scan[0].x, **keys)
    assert tv.summary["solver"] == "tv" and "did not converge" in tv.summary["choice"]["reason"]
    monkeypatch.setattr(method, "contest", lambda *_: Verdict(True, "by decree", 1.0))
    result = reconstruct(scan[0].x, **keys)
    assert result.summary["slices"][0]["solver"] == "tv" and (result.image == tv.image).all()


def test_any_given_depth_limits_the_model_too(scan, monkeypatch):
    depths = []
    monkeypatch.setattr(
        method, "contest", lambda _, model, tv: depths.append(model.depth) or Verdict(False, "")
    )
    monkeypatch.setattr(method, "weight_for", lambda *_: 5.0)
    for depth in None, method.TV_DEPTH:
        method.choose(None, None, weight=None, window=None, cutoff=None, depth=depth, adapt=False).for_scan(
            scan[0], False, False, False
        )
    assert depths == [150, method.TV_DEPTH]


def test_a_weight_means_tv(scan):
    summary = reconstruct(scan[0].x, **KNOWN, solver="auto", weight=5, depth=2).summary
    assert (summary["solver"], summary["weight"], summary["choice"]) == ("tv", 5, None)


def test_the_model_gives_negative_values_where_they_are_allowed():
    picture = Image.new("F", (SIZE, SIZE))
    ImageDraw.Draw(picture).ellipse((8, 8, 64, 64), 1.0)
    ImageDraw.Draw(picture).rectangle((28, 28, 44, 44), -0.5)
    truth = torch.from_numpy(np.array(picture))[None]
    problem = simulate(RADON, truth, 0.005, np.random.default_rng(0))
    image = General(network=load("general").solver, negative=True)(problem)
    assert image[0, 31:41, 31:41].mean() == pytest.approx(-0.5, abs=0.05)
    assert image[0, :6, :6].abs().mean() < 0.03


def test_the_model_beats_tv_on_a_fan_with_uneven_views(scan):
    rng = np.random.default_rng(0)
    angles = 2 * even_angles(30) + torch.from_numpy(rng.normal(0, 0.05, 30))
    problem = simulate(Radon(SIZE, angles, 120, 1.0, 60.3, 150.0), scan[1], 0.02, rng)
    best = max(psnr(TV(depth=40, weight=weight)(problem), scan[1]) for weight in (3.0, 6.0, 12.0))
    assert psnr(load("general").solver(problem), scan[1]) > best


def test_the_details_of_what_lies_outside_count_as_noise(monkeypatch):
    place = np.linspace(-1, 1, 256)
    truth = gaussian_filter(np.float32(grass()[::2, ::2] / 255 * (np.hypot(place[:, None], place) < 0.95)), 1)
    x = BandLimited(256, even_angles(24), 144, 1.0, 71.5)(torch.from_numpy(truth)[None])[0].numpy()
    x += np.random.default_rng(0).normal(0, 0.4, x.shape)
    keys = {"model": "general", "center": 71.5, "corrections": False, "max_misfit": 1, "negative": False}
    keys |= {"input": "line_integrals", "layout": "sinograms"}
    ours = reconstruct(x, **keys)
    monkeypatch.setattr(method, "noise_factor_for", lambda *_: 1.0)
    errors = [each.image[22:-22, 22:-22] - truth[78:-78, 78:-78] for each in (ours, reconstruct(x, **keys))]
    assert ours.summary["noise_factor"] > 1.5 and errors[0].std() < 0.95 * errors[1].std()


@pytest.mark.parametrize("views", [5, SIZE // 6])
def test_no_noise_factor_is_tried_on_too_few_views_or_on_many(scan, views):
    assert noise_factor_for(None, scan[0].from_views(torch.arange(views)), False) == 1


def test_adapting_keeps_the_given_weights_unless_it_gains_enough(scan, monkeypatch):
    monkeypatch.setattr(adapt, "STEPS", 2)
    solver, given = (load("general").solver for _ in range(2))
    solver.tol = 0.01
    assert adapt.adapt(solver, scan[0], progress=False) == (0, 0) and solver.converged.all()
    torch.testing.assert_close(solver.state_dict(), given.state_dict(), atol=0, rtol=0)


def test_harm_that_held_out_views_cannot_see_counts_against_adapting(scan):
    problem, truth = scan
    held = torch.arange(RADON.views) == RADON.views // 2
    fold = adapt.Fold(lambda known: truth, problem, ~held, held)
    streaks = RADON.adjoint(torch.eye(RADON.views)[:1, :, None] * torch.arange(RADON.bins).sin()) / 20
    missed = [image_error(fold.held.operator(u) - fold.held.x) for u in (truth, truth + streaks)]
    assert missed[1] < 1.1 * missed[0] and fold.error(truth + streaks) > fold.error(truth) + 0.3


def test_adapting_mends_a_model_and_saves_it_for_the_next_scan(scan, tmp_path, monkeypatch, capsys):
    problem, truth = scan
    monkeypatch.chdir(tmp_path)
    for name, value in {"STEPS": 14, "LEARNING_RATE": 2e-4}.items():
        monkeypatch.setattr(adapt, name, value)
    spoiled = load("general")
    spoiled.solver.regulariser.tail.bias += torch.tensor([0.6, -0.6, -0.6, 0.6])
    spoiled.save("spoiled.ckpt")
    np.save("x.npy", problem.x[0])
    words = [
        "sinogram=x.npy",
        "detector=diagonal",
        f"size={SIZE}",
        "corrections=false",
        f"center={RADON.center}",
    ]
    main([*words, "model=spoiled.ckpt", "adapt=true", "out=image.npy"])
    assert "adapted, which gains" in capsys.readouterr().out
    assert json.loads((tmp_path / "image.npy.json").read_text())["adaptation"]["gain_db"] >= adapt.MARGIN
    image = np.load("image.npy")
    assert psnr(torch.from_numpy(image)[None], truth) > psnr(spoiled.solver(problem), truth) + 0.3
    assert (reconstruct("x.npy", **KNOWN, model="image.npy.ckpt").image == image).all()

    (tmp_path / "other.npy.ckpt").write_text("mine")
    with pytest.raises(InputError, match=r"other\.npy\.ckpt"):
        reconstruct("x.npy", "other.npy", adapt=True)


@pytest.mark.parametrize("keys", [{"solver": "tv"}, {"solver": "fbp"}, {"weight": 1.0}])
def test_only_a_network_adapts(scan, keys):
    with pytest.raises(InputError, match="adapt=true is for solver=ffpn"):
        reconstruct(scan[0].x, adapt=True, **keys)


def test_a_limited_arc_cannot_adapt(scan):
    angles = even_angles(24) * 2 / 3
    with pytest.raises(InputError, match="needs an arc of 150°, not 115°"):
        reconstruct(
            replace(RADON, angles=angles)(scan[1]), **KNOWN, angles=angles.rad2deg().numpy(), adapt=True
        )


@pytest.mark.parametrize("pose", range(adapt.POSES))
def test_a_pose_is_undone(pose):
    u = torch.rand(1, 1, 4, 4)
    shifted = adapt._in_another_pose(lambda image: image.roll(1, -1), pose, u)
    assert torch.equal(adapt._in_another_pose(lambda image: image, pose, u), u)
    assert torch.equal(shifted, u.roll(1, -1)) == (pose in (0, 5))
