import math
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from proxlab.data.imaging.tomography import simulate
from proxlab.errors import InputError
from proxlab.ops.radon import Radon, even_angles, fan_kernels, parallel_kernels
from proxlab.ops.radon import kernels as radon_kernels
from proxlab.ops.radon import rows as radon_rows
from proxlab.ops.radon.filters import WINDOWS, filtered_back_projection
from proxlab.ops.radon.noise import noise_variance
from proxlab.ops.ssim import ssim
from proxlab.problems.imaging import psnr

angles = st.one_of(st.floats(-7, 7), st.integers(-8, 8).map(lambda k: k * math.pi / 4))
geometries = st.builds(
    Radon,
    size=st.integers(1, 21),
    angles=st.lists(angles, min_size=1, max_size=6).map(lambda a: torch.tensor(a, dtype=torch.float64)),
    bins=st.integers(1, 40),
    bin_width=st.floats(0.2, 3),
    center=st.floats(-5, 45),
).flatmap(
    lambda radon: (
        st.just(radon)
        | st.floats(0.76, 5).map(lambda widths: replace(radon, source_distance=widths * radon.size))
    )
)
PATHS = {
    "stored": (Radon.__call__, Radon.adjoint),
    "compiled": (radon_kernels.project, radon_kernels.back_project),
    "in blocks": (radon_rows.project_in_blocks, radon_rows.back_project_in_blocks),
}


def random_pair(radon, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, radon.size, radon.size), (2, radon.views, radon.bins)
    return (torch.randn(shape, dtype=dtype, generator=generator) for shape in shapes)


def disc(size, radius):
    fine = (torch.arange(4 * size) - (4 * size - 1) / 2) / 4
    return torch.nn.functional.avg_pool2d((fine[:, None] ** 2 + fine**2 < radius**2).float()[None], 4)


@pytest.mark.parametrize("path", PATHS)
@given(geometries)
def test_adjoint_identity(path, radon):
    forward, adjoint = PATHS[path]
    u, r = random_pair(radon)
    assert (forward(radon, u) * r).sum() == pytest.approx(
        float((u * adjoint(radon, r)).sum()), rel=1e-10, abs=1e-10
    )


@pytest.mark.parametrize("path", ["compiled", "in blocks"])
@given(geometries)
def test_every_path_is_the_same_matrix(path, radon):
    u, _ = random_pair(radon, torch.float32)
    torch.testing.assert_close(PATHS[path][0](radon, u), radon(u), atol=1e-4, rtol=1e-4)


def test_the_size_of_a_block_of_views_changes_nothing(monkeypatch):
    radon = Radon.standard(9, 7)
    u, r = random_pair(radon)
    expected = radon(u), radon.adjoint(r), radon.sparsity
    monkeypatch.setattr(radon_rows, "CPU_BLOCK_BYTES", 60_000)
    assert [len(radon.angles[views]) for views, *_ in radon_rows.view_blocks(radon)] == [3, 3, 1]
    in_blocks = radon_rows.project_in_blocks(radon, u), radon_rows.back_project_in_blocks(radon, r)
    torch.testing.assert_close((*in_blocks, replace(radon).sparsity), expected)


@pytest.mark.parametrize(("beam", "source"), [(parallel_kernels, None), (fan_kernels, 6.0)])
def test_kernels_equal_their_python_source(monkeypatch, beam, source):
    radon = Radon(7, torch.tensor([0.0, 0.4, 2.0], dtype=torch.float64), 9, 0.6, 3.3, source)
    u, r = random_pair(radon, torch.float32)
    compiled = radon_kernels.project(radon, u), radon_kernels.back_project(radon, r)
    for name, kernel in vars(beam).items():
        if hasattr(kernel, "py_func"):
            monkeypatch.setattr(beam, name, kernel.py_func)
    torch.testing.assert_close(
        (radon_kernels.project(radon, u), radon_kernels.back_project(radon, r)), compiled
    )


@given(angles, st.floats(0.4, 2))
def test_an_entry_is_the_shared_area_over_the_bin_width(angle, width):
    radon = Radon(5, torch.tensor([angle], dtype=torch.float64), 21, width, 10.2)
    u = torch.zeros(1, 5, 5)
    u[0, 3, 0] = 1
    x, y = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 100_000)) + np.array([[1], [-2]])
    hit = np.round((x * math.cos(angle) + y * math.sin(angle)) / width + 10.2).astype(int)
    np.testing.assert_allclose(radon(u)[0, 0] * width, np.bincount(hit, minlength=21) / len(hit), atol=8e-3)


def test_the_published_geometry(standard):
    squares, crossings = standard.sparsity
    assert (standard.bins, int((squares == 0).sum())) == (183, 512)
    assert crossings.sum() == pytest.approx(1.12e6, rel=0.01)
    assert Radon.standard(362, 1000).bins == 513


def test_autograd_to_second_order():
    radon = Radon.standard(5, 3)
    for product, values in zip((radon, radon.adjoint), random_pair(radon), strict=True):
        assert torch.autograd.gradcheck(product, values.requires_grad_(), fast_mode=True)
        assert torch.autograd.gradgradcheck(product, values, fast_mode=True)


def test_norm_is_the_largest_singular_value():
    radon = Radon.standard(9, 5)
    matrix = radon(torch.eye(81).reshape(81, 9, 9)).flatten(1)
    assert radon.squared_norm == pytest.approx(float(torch.linalg.matrix_norm(matrix, 2)) ** 2, rel=1e-4)


def test_a_wrong_shape_is_refused(standard):
    with pytest.raises(InputError, match="shape"):
        standard.adjoint(torch.zeros(1, 183, 30))


def test_another_process_gets_the_geometry_without_the_matrix(standard):
    standard(torch.ones(1, 128, 128))
    sent = pickle.dumps(standard)
    assert len(sent) < 5000 and pickle.loads(sent).equals(standard)


@pytest.mark.gpu
@pytest.mark.parametrize("radon", [Radon.standard(64, 20), Radon.standard(200, 100)])
def test_cuda_equals_cpu(radon):
    u, r = random_pair(radon, torch.float32)
    there = radon.to("cuda")
    # At the larger size the CPU's default is the Fourier projector, which differs on white noise.
    projected, back = torch.autograd.functional.vjp(radon.by_strips, u, r)
    torch.testing.assert_close(there(u.cuda()).cpu(), projected, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(there.adjoint(r.cuda()).cpu(), back, atol=1e-3, rtol=1e-4)


def test_lodopab_geometry_fits_in_2_gb():
    code = """if True:
        import re, pathlib, torch
        from proxlab.ops.radon import Radon
        radon = Radon.standard(362, 1000)
        radon.adjoint(radon(torch.ones(1, 362, 362)))
        print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
    """
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 2e6


@given(st.integers(2, 90), st.integers(30, 150), st.sampled_from(list(WINDOWS)), st.sampled_from([1, 2]))
def test_fbp_returns_a_discs_value(views, bins, window, half_turns):
    radon = replace(Radon.standard(40, views, bins), angles=half_turns * even_angles(views))
    image = filtered_back_projection(radon, radon(3 * disc(40, 15)), window)
    assert image[0, 15:25, 15:25].mean() == pytest.approx(3, rel=0.02)


def test_fbp_ignores_a_repeated_end_view(small):
    once = replace(small.operator, angles=torch.arange(10).double() * math.pi / 10)
    twice = replace(once, angles=torch.arange(11).double() * math.pi / 10)
    images = (filtered_back_projection(radon, radon(small.splits.val.truth)) for radon in (once, twice))
    torch.testing.assert_close(*images, atol=1e-5, rtol=0)


def test_fbp_of_the_real_lodopab_sinogram(shared):
    pair = np.load(shared / "data/ct/lodopab_pair/sample.npz")
    truth, x = torch.from_numpy(pair["ground_truth"])[None], torch.from_numpy(pair["observation"])[None]
    image = filtered_back_projection(Radon.standard(362, 1000), x * 362 / 0.26, cutoff=0.5)
    assert image.mean() == pytest.approx(float(truth.mean()), rel=0.01)
    others = [truth.mT, truth.flip(1), truth.flip(2), truth.roll(1, 1), truth.roll(-1, 2)]
    assert psnr(image, truth) > max(29, *(psnr(image, other) for other in others))


@pytest.mark.parametrize("even", [False, True])
def test_noise_is_estimated_ray_by_ray(standard, even):
    clean = standard(disc(128, 50))
    x = simulate(standard, disc(128, 50), 0.02, np.random.default_rng(0), even).x
    deviation = noise_variance(x).sqrt()
    assert deviation[0, :, 91].mean() == pytest.approx(
        float(0.02 * (clean.mean() if even else 100)), rel=0.12
    )
    assert deviation[0, :, 0].mean() == pytest.approx(float(0.02 * clean.mean() * even), abs=0.1)


@given(st.integers(7, 40), st.floats(0.001, 1))
def test_scores_equal_scikit_images(size, noise):
    rng = np.random.default_rng(size)
    truth = rng.random((size, size))
    estimate = truth + noise * rng.standard_normal(truth.shape)
    pair = torch.from_numpy(estimate)[None], torch.from_numpy(truth)[None]
    assert psnr(*pair).item() == pytest.approx(peak_signal_noise_ratio(truth, estimate, data_range=1))
    assert ssim(*pair).item() == pytest.approx(structural_similarity(truth, estimate, data_range=1))
