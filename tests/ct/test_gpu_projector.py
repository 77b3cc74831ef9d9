"""The Triton projector: on a device, and without one in the environment of deepinv, which has Triton."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from proxlab.ops.radon import Radon, even_angles, gpu, kernels
from proxlab.ops.radon.filters import _FanBackProjector, filtered_back_projection


def assert_equals_the_cpu(radon, n, device, tolerance=1e-4):
    generator = torch.Generator().manual_seed(0)
    u = torch.randn(n, radon.size, radon.size, generator=generator)
    r = torch.randn(n, radon.views, radon.bins, generator=generator)
    for product, values in (("project", u), ("back_project", r)):
        expected = getattr(kernels, product)(radon, values)
        found = getattr(gpu, product)(radon.to(device), values.to(device)).cpu()
        assert (found - expected).abs().max() <= tolerance * (1 + expected.abs().max()), (product, radon)


def assert_random_geometries_equal_the_cpu(count, largest, device):
    rng = np.random.default_rng(0)
    for case in range(count):
        size, width = int(rng.integers(1, largest)), float(rng.choice([0.4, 0.7, 1, 1.3, 4]))
        bins = int(rng.integers(1, 2 * size / width + 3))
        angles = torch.tensor([*rng.uniform(-7, 7, 2), rng.integers(8) * np.pi / 4])
        source = max(size * float(rng.choice([0.76, 1, 3])), width / gpu.WIDEST_BIN) if case % 3 else None
        kind = Radon if case % 2 else _FanBackProjector
        radon = kind(size, angles, bins, width, bins * rng.uniform(0.2, 0.8), source)
        assert_equals_the_cpu(radon, int(rng.choice([1, 2, 5])), device)
    assert_equals_the_cpu(Radon.standard(5, 19), 1, device)  # its views are split into parts


@pytest.mark.deepinv
def test_the_interpreted_kernels_equal_the_cpus():
    subprocess.run([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.gpu
def test_random_geometries():
    assert_random_geometries_equal_the_cpu(200, 150, "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("source", [None, 5000.0])
def test_float32_places_the_pixels_of_a_large_image(source):
    assert_equals_the_cpu(replace(Radon.standard(4096, 7), source_distance=source), 1, "cuda", 2e-3)


@pytest.mark.gpu
def test_a_batch_of_more_values_than_int32_counts():
    radon = Radon.standard(2048, 2).to("cuda")
    r = torch.rand(516, radon.views, radon.bins, device="cuda")
    u = gpu.back_project(radon, r)
    torch.testing.assert_close(u[-1:], gpu.back_project(radon, r[-1:]))
    torch.testing.assert_close(gpu.project(radon, u)[-1:], gpu.project(radon, u[-1:]), rtol=1e-4, atol=1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("source", [None, 100.0])
def test_a_new_geometry_never_waits_for_the_device_and_repeats_exactly(source):
    u = torch.rand(3, 64, 64, device="cuda")

    def there_and_back(views):
        radon = Radon(64, 2 * even_angles(views), 90, 1.0, 50.0, source).to("cuda")
        assert gpu.serves(radon, u)
        return filtered_back_projection(replace(radon, center=52.0), radon(u))

    first = there_and_back(40)
    torch.cuda.set_sync_debug_mode("error")
    try:
        there_and_back(33)
        again = there_and_back(40)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(first, again)


if __name__ == "__main__":
    assert_random_geometries_equal_the_cpu(9, 12, "cpu")
