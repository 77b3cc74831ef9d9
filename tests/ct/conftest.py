import numpy as np
import pytest
import torch

from proxlab.data.ellipses import Ellipses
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
