import nibabel
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import gamma

AFFINE = np.array([[-2.0, 0, 0, 10], [0, 2.5, 0.1, -20], [0, 0, 3, 5], [0, 0, 0, 1]])


@pytest.fixture(scope="session")
def real(shared):
    return shared / "data" / "fmri"


@pytest.fixture(scope="session")
def response():
    """BOLD for (onset, duration) boxes, by the integral of the HRF: no code is shared with proxlab."""

    def response(boxes, n_frames, tr):
        def step(t):
            return (gamma.cdf(t, 6) - 0.167 * gamma.cdf(t, 16)) / 0.833

        t = np.arange(n_frames) * tr
        return sum(step(t - onset) - step(t - onset - duration) for onset, duration in boxes)

    return response


@pytest.fixture(scope="session")
def noise():
    def noise(n_series, n_frames, rho=0.0, seed=0):
        """Autoregressive, of unit variance."""
        white = np.random.default_rng(seed).normal(size=(n_series, 100 + n_frames))
        return lfilter([(1 - rho**2) ** 0.5], [1, -rho], white)[:, 100:]

    return noise


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("proxlab.apps.deconvolve.report.page.page_of", lambda *_: "")


@pytest.fixture
def scan(response):
    """4×3×2 voxels of 80 frames at TR 2 s, with two blocks."""
    noise = np.random.default_rng(0).normal(size=(4, 3, 2, 80))
    return (1000 + 20 * response([(31, 20), (95, 20)], 80, 2) + noise).astype(np.float32)


@pytest.fixture
def write(tmp_path):
    def write(name, values, tr=2.0, unit="sec", affine=AFFINE, kind=nibabel.Nifti1Image):
        image = kind(values, affine)
        image.header["pixdim"][4] = tr
        image.header.set_xyzt_units("mm", unit)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image.to_filename(path)
        return path

    return write
