import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from proxlab.data.imaging.ellipses import random_ellipses
from proxlab.data.imaging.tomography import count_photons
from proxlab.ops.arrays import fast_length
from proxlab.ops.linear import largest_eigenvalue, largest_ritz_value
from proxlab.ops.radon import BandLimited, Radon, even_angles, fourier
from proxlab.ops.radon.block import RELAXATION, Block
from proxlab.problems.imaging import psnr
from proxlab.problems.tomography import Tomography
from proxlab.solvers.imaging import tv
from proxlab.solvers.imaging.tv import TV, weight_for

SIZE = 136
RADON = Radon(SIZE, even_angles(48), SIZE, 1.0, (SIZE - 1) / 2)
AXIS = torch.arange(SIZE) - (SIZE - 1) / 2
TRUTH = random_ellipses(1, SIZE, np.random.default_rng(5)) * (AXIS[:, None] ** 2 + AXIS**2 < 60**2)


@st.composite
def scanners(draw):
    size, bins = draw(st.integers(1, 70)), draw(st.integers(1, 90))
    angles = draw(
        st.lists(st.floats(-20, 20) | st.sampled_from([0, math.pi / 2, math.pi]), min_size=1, max_size=5)
    )
    width, center = draw(st.floats(0.3, 1.5)), draw(st.floats(-0.2, 1.2)) * bins
    return BandLimited(size, torch.tensor(angles, dtype=torch.float64), bins, width, center)


def normal(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


@settings(max_examples=60)
@given(scanners(), st.sampled_from([torch.float32, torch.float64]))
def test_the_adjoint_is_exact(radon, dtype):
    u, r = normal(2, radon.size, radon.size, dtype=dtype), normal(2, radon.views, radon.bins, dtype=dtype)
    x, back = radon(u), radon.adjoint(r)
    assert (x.dtype, x.shape, back.dtype, back.shape) == (dtype, r.shape, dtype, u.shape)
    rounding = 100 * torch.finfo(dtype).eps * u.norm() * r.norm()
    assert abs((x * r).sum() - (u * back).sum()) < rounding


@given(scanners().filter(lambda radon: radon.size >= 40), st.floats(-0.25, 0.25), st.floats(-0.25, 0.25))
def test_a_smooth_image_is_projected_as_by_strips(radon, x, y):
    axis = torch.linspace(-0.5, 0.5, radon.size)
    blob = torch.exp(-((axis[:, None] - x) ** 2 + (axis - y) ** 2) / (2 * 0.07**2))[None]
    peak = math.sqrt(2 * math.pi) * 0.07 * radon.size
    assert (radon(blob) - radon.by_strips(blob)).abs().max() < 0.04 * peak


def test_a_batch_is_projected_as_its_images_are(monkeypatch):
    monkeypatch.setattr(fourier, "BATCH_VALUES", 2500)  # two images at a time
    radon = BandLimited(9, even_angles(5), 12, 0.9, 5.2)
    for product, batch in (radon, normal(5, 9, 9)), (radon.adjoint, normal(5, 5, 12)):
        torch.testing.assert_close(product(batch), torch.cat([product(each) for each in batch.split(1)]))


def test_sharp_edges_cost_little_and_simulations_keep_their_zeros():
    x, exact = RADON(TRUTH), RADON.by_strips(TRUTH)
    assert 0 < (x - exact).norm() < 2e-3 * exact.norm()
    assert not exact[..., :5].any() and x[..., :5].any()
    wide = replace(RADON, bins=230, center=100.3)
    lengths = wide.by_strips(torch.ones(1, SIZE, SIZE))[0]
    assert (wide.chords - lengths).abs().mean() < 0.05 and not wide.chords[lengths == 0].any()


def test_gradients_are_the_adjoint_to_any_order():
    radon = BandLimited(5, even_angles(3), 7, 0.9, 2.6)
    u = normal(1, 5, 5, dtype=torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(radon, u) and torch.autograd.gradgradcheck(lambda u: radon(u) ** 2, u)


@pytest.mark.parametrize(
    ("size", "views", "is_large"),
    [
        (128, 30, False),
        (128, 360, False),
        (34, 3000, True),
        (362, 30, False),
        (256, 60, True),
        (512, 30, True),
    ],
)
def test_small_problems_and_the_published_weights_keep_the_strips(size, views, is_large):
    radon = Radon.standard(size, views)
    assert radon.uses_fourier == is_large and not replace(radon, source_distance=4.0 * size).uses_fourier
    known, held = Tomography(radon, torch.zeros(1, views, radon.bins)).folds(1)[0]
    assert known.operator.uses_fourier == held.operator.uses_fourier == is_large


def test_two_threads_give_the_same_result_every_time():
    radon, threads = Radon.standard(200, 200), torch.get_num_threads()
    r = normal(1, radon.views, radon.bins)
    try:
        torch.set_num_threads(2)
        first, *others = (radon.adjoint(r) for _ in range(4))
    finally:
        torch.set_num_threads(threads)
    assert all(torch.equal(first, other) for other in others)


def test_fast_lengths():
    assert [fast_length(least) for least in (1, 100, 2560, 2561, 4097)] == [16, 128, 2560, 2592, 4320]


def test_lanczos_needs_fewer_steps_than_the_power_iteration():
    values = torch.linspace(0, 1, 500)
    estimates = (way(values.mul, torch.ones(500), 5) for way in (largest_eigenvalue, largest_ritz_value))
    assert next(estimates) < 0.95 < next(estimates) <= 1
    assert largest_ritz_value(torch.zeros_like, torch.ones(3), 5) == 0


@pytest.mark.parametrize(
    "geometry",
    [
        {},
        {"angles": even_angles(48) / 3},
        {"angles": even_angles(96) * 2, "center": 15.0},
        {"bins": 260, "bin_width": 0.55, "center": 129.5},
        {"bins": 68, "bin_width": 2.0, "center": 33.5},
    ],
    ids=["half turn", "limited arc", "offset", "fine bins", "coarse bins"],
)
def test_steps_are_short_enough_to_converge(geometry):
    radon = replace(RADON, **geometry)
    x = torch.zeros(1, radon.views, radon.bins)
    weighs = {1: Tomography(radon, x).dual_metric(x), 2: Block(radon, x, x[:, None], RELAXATION).weigh}
    for limit, weigh in weighs.items():
        step = lambda u, weigh=weigh: radon.adjoint(weigh(radon(u), slice(None)))  # noqa: E731
        assert 0.7 * limit < largest_ritz_value(step, normal(1, SIZE, SIZE), 25) < 1.02 * limit


@pytest.mark.parametrize(("shape", "lowest"), [((2, 9, 14), 0.0), ((1, 1, 5), -math.inf), ((1, 4, 1), 0.0)])
def test_the_compiled_inner_steps_are_torch_s(monkeypatch, shape, lowest):
    results = []
    for pixels in 0, math.inf:
        monkeypatch.setattr(tv, "COMPILED_PIXELS", pixels)
        slopes = torch.zeros(2, *shape)
        results.append([*(tv._prox(normal(*shape) / 5, slopes, lowest) for _ in range(2)), slopes])
    torch.testing.assert_close(*results)


def solved(problem, weight):
    solver = TV(depth=300, tol=2e-4, weight=weight)
    image = solver(problem)
    assert solver.converged.all()
    return image


@pytest.mark.parametrize("photons", [1e3, 1e5])
def test_tv_converges_and_its_weight_is_nearly_the_best(photons):
    problem = count_photons(RADON, TRUTH, photons, np.random.default_rng(0))
    weight = weight_for(problem)
    ours, *others = (solved(problem, factor * weight) for factor in (1, 0.5, 2))
    assert all(psnr(ours, TRUTH) > psnr(other, TRUTH) - 0.3 for other in others)
    assert (ours - TV(depth=200, tol=0, weight=weight)(problem)).norm() < 0.1 * (ours - TRUTH).norm()
    assert weight_for(replace(problem, x=1000 * problem.x)) == pytest.approx(weight / 1000, rel=0.02)


def test_held_out_views_raise_the_weight_for_correlated_noise():
    """A scintillator blurs the noise, so that it hardly shows in a view's roughness."""
    noise = gaussian_filter1d(3 * normal(1, RADON.views, SIZE).numpy(), 1.5)
    problem = Tomography(RADON, RADON.by_strips(TRUTH) + torch.from_numpy(noise))
    scale = problem.scale()
    expected = problem.expected_weight(float(problem.variance(scale).mean())) / float(scale)
    ours, plain = (psnr(TV(depth=60, weight=w)(problem), TRUTH) for w in (weight_for(problem), expected))
    assert ours > plain + 0.3


def test_tv_converges_on_a_simulation_without_noise():
    problem = Tomography(RADON, RADON.by_strips(TRUTH))
    assert psnr(solved(problem, weight_for(problem)), TRUTH) > 35
