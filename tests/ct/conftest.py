import numpy as np
import pytest
import torch

from proxlab.data.imaging.ellipses import Ellipses
from proxlab.ops.radon import Radon
from proxlab.problems.tomography import Tomography


@pytest.fixture(scope="session")
def small():
    """Ellipses of side 24 from 10 views."""
    return Ellipses(size=24, views=10, n_val=3, n_test=3)


@pytest.fixture(scope="session")
def standard():
    return Radon.standard(128, 30)


@pytest.fixture(scope="session")
def reference(shared, standard):
    """For `ellipses` and `chest`: the problem, the truth, and the published network's PSNR."""

    def read(name):
        file = np.load(shared / "reference" / f"{name}.npz")
        x, truth, published = (
            torch.from_numpy(file[key]) for key in ("sinogram", "image", "psnr_published_ffpn")
        )
        return Tomography(standard, x), truth, published

    return {name: read(name) for name in ("ellipses", "chest")}


class Rods:
    """Round rods (x, y, radius, value) with exact line integrals, so that no test meets its own projector.

    Lengths are in bins. `source` is a fan's distance from the axis.
    """

    BINS = 64
    USUAL = ((1, -1, 22, 0.02), (9, 4, 5, 0.02), (-7, 10, 3, 0.03), (-5, -11, 6, -0.012))

    def __init__(self, rods=USUAL, scale=1.0):
        self.rods = [(scale * x, scale * y, scale * r, value) for x, y, r, value in rods]

    def scan(self, degrees, center=(BINS - 1) / 2, noise=0.004, source=None, seed=0):
        theta = np.radians(degrees)[:, None, None]
        s = np.arange(self.BINS)[:, None] + np.array([-3, -1, 1, 3]) / 8 - center
        if source:
            gamma = np.arctan(s / source)
            theta, s = theta - gamma, source * np.sin(gamma)
        x = sum(
            2 * value * np.sqrt(np.maximum(r**2 - (s - a * np.cos(theta) - b * np.sin(theta)) ** 2, 0))
            for a, b, r, value in self.rods
        ).mean(-1)
        return (x + noise * np.random.default_rng(seed).standard_normal(x.shape)).astype(np.float32)

    def image(self, size):
        axis = (np.arange(4 * size) - 1.5) / 4 - (size - 1) / 2
        fine = sum(value * (np.hypot(axis[:, None] - a, axis - b) < r) for a, b, r, value in self.rods)
        return fine.reshape(size, 4, size, 4).mean((1, 3))

    def error(self, image):
        truth = self.image(len(image))
        return np.linalg.norm(image - truth) / np.linalg.norm(truth)


@pytest.fixture(scope="session")
def rods():
    return Rods
