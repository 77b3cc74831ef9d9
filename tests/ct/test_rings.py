"""Stripes are removed, and what is round or centred in the object is not."""

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from proxlab import reconstruct
from proxlab.apps.reconstruct.cleaning import freed_of_rings, untouched
from proxlab.apps.reconstruct.stripes import Variances

BINS, MIDDLE = 256, 127.5
DEGREES = np.arange(90) * 2.0
BODY = ((9, -14, 100, 0.01), (40, 20, 25, 0.005), (-30, 45, 12, 0.01), (-35, -40, 20, -0.006))
quick = settings(max_examples=10)


@pytest.fixture(scope="module")
def scan(rods):
    class Wide(rods):
        BINS = 256

    return lambda parts=BODY, degrees=DEGREES, center=MIDDLE, **keys: Wide(parts).scan(
        degrees, center, **keys
    )


def stripes(seed):
    """Of 1%, with one bin in 25 at 10%."""
    random = np.random.default_rng(seed)
    strong = random.choice([-0.1, 0.1], BINS) * (random.permutation(BINS) < BINS / 25)
    return 0.01 * random.standard_normal(BINS) + strong


def freed(x, degrees=DEGREES, axis=MIDDLE):
    return freed_of_rings(untouched(np.float32(x)), degrees, axis).x


def ramped(x):
    """What FBP back-projects. Its product with x is the square of x's image."""
    frequencies = np.fft.rfftfreq(2 * x.shape[-1])
    spectrum = np.fft.rfft(x, 2 * x.shape[-1]) * frequencies * np.cos(np.pi * frequencies) ** 2
    return np.fft.irfft(spectrum)[..., : x.shape[-1]]


def share_left(result, spoilt, x):
    """Of the squared error in the image."""
    return np.sum((result - x) * ramped(result - x)) / np.sum((spoilt - x) * ramped(spoilt - x))


SCANS = {
    "half turn": {},
    "few views": {"degrees": np.arange(30) * 6.0},
    "fan": {"degrees": 2 * DEGREES, "source": 400},
    "limited arc": {"degrees": DEGREES / 2},
    "offset axis": {"degrees": 2 * DEGREES, "center": 40.3},
    "wide object": {"parts": [(2 * x, 2 * y, 2 * r, value / 2) for x, y, r, value in BODY]},
    "shuffled": {"degrees": np.random.default_rng(0).permutation(DEGREES)},
}


@pytest.mark.parametrize("keys", SCANS.values(), ids=SCANS)
def test_stripes_go_and_a_clean_scan_is_untouched(scan, keys):
    x, geometry = scan(**keys), (keys.get("degrees", DEGREES), keys.get("center", MIDDLE))
    np.testing.assert_array_equal(freed(x, *geometry), x)
    assert share_left(freed(x + stripes(0), *geometry), x + stripes(0), x) < 0.1


@quick
@given(seed=st.integers(1, 99), unit=st.sampled_from([1e-6, 1, 1e4]))
def test_stripes_that_multiply_go_too_in_any_unit(scan, seed, unit):
    x = unit * scan(seed=seed)
    spoilt = x * (1 + stripes(seed))
    assert share_left(freed(spoilt), spoilt, x) < 0.1


@pytest.mark.parametrize("columns", [[60], [150, 151]])
def test_a_lone_stripe_goes_and_the_other_bins_are_untouched(scan, columns):
    x = scan()
    spoilt = x + 0.1 * np.isin(np.arange(BINS), columns)
    change = np.abs(freed(spoilt) - x).max(0)
    assert change.max() < 0.01 and np.all(np.abs(np.flatnonzero(change) - columns[0]) < 9)


def test_broad_bands_go(scan):
    x, random = scan(SCANS["wide object"]["parts"]), np.random.default_rng(0)
    spoilt = (
        x + 0.08 * gaussian_filter1d(random.standard_normal(BINS), 2) + 0.005 * random.standard_normal(BINS)
    )
    assert share_left(freed(spoilt), spoilt, x) < 0.3


@quick
@given(
    radius=st.floats(12, 70),
    wall=st.floats(3, 8),
    value=st.sampled_from([0.005, 0.01, 0.05]),
    center=st.floats(120, 135),
)
def test_a_tube_on_the_axis_keeps_its_contrast(scan, radius, wall, value, center):
    walls = (0, 0, radius + wall, value), (0, 0, radius, -value)
    x, tube = scan((*BODY, *walls), center=center), scan(walls, center=center, noise=0)[0]
    np.testing.assert_array_equal(freed(x, axis=center), x)
    errors = [(freed(x + stripes(seed), axis=center) - x).mean(0) for seed in range(4)]
    assert abs(np.mean(errors, 0) @ ramped(tube)) < 0.1 * tube @ ramped(tube)


@pytest.mark.parametrize("wall", [3, 6, 12])
@pytest.mark.parametrize(
    ("arc", "center", "axis"), [(180, 126.2, 126.2), (180, 129, 130.4), (360, 40.3, 40), (90, 124.7, 124.7)]
)
def test_concentric_shells_are_no_stripes(scan, wall, arc, center, axis):
    shells = [(0.3, 0, radius, 0.015 * (-1) ** k) for k, radius in enumerate(np.arange(105, 3, -wall))]
    degrees = np.arange(36) * arc / 36
    x = scan(shells, degrees, center)
    np.testing.assert_array_equal(freed(x, degrees, axis), x)


def test_no_tube_is_made_up_in_the_air_beside_a_centred_cylinder(scan):
    bubbles = np.random.default_rng(0).uniform([-70, -70, 3], [70, 70, 10], (40, 3))
    x = scan([(0, 0, 108.8, 0.018), *[(*bubble, -0.018) for bubble in bubbles]], noise=0.01)
    for seed in range(8):
        error = (freed(x + stripes(seed)) - x).mean(0)
        assert np.abs(error[np.r_[:14, -14:0]]).max() < 0.05


@pytest.mark.parametrize("center", [25.5, 28.2, 31.5])
@pytest.mark.parametrize("noise", [0, 0.004])
def test_an_edge_at_the_detectors_end_is_no_stripe(rods, center, noise):
    x = rods().scan(DEGREES, center, noise)
    np.testing.assert_array_equal(freed(x, axis=center), x)


@pytest.mark.parametrize("views", [np.s_[333:394], np.s_[40:161], np.s_[100:341]])
def test_an_edge_that_stands_still_over_a_short_arc_is_kept(shared, views):
    file = scipy.io.loadmat(shared / "data/ct/htc2022/htc2022_td_full.mat", simplify_cells=True)
    x = file["CtDataFull"]["sinogram"][views]
    assert np.abs(freed(x, np.arange(721)[views] / 2, 279.5) - x).max() < 0.015


def test_the_dendrites_rings_go(shared):
    x = scipy.io.loadmat(shared / "data/ct/dendrite/RealDataDend.mat")["sinoRD"].T
    before, after = (ramped(each.mean(0))[400:860] for each in (x, freed(x, np.arange(360) / 2, 627.2)))
    assert np.std(after - gaussian_filter1d(after, 30)) < 0.3 * np.std(before - gaussian_filter1d(before, 30))


def test_the_summary_records_rings_and_either_key_leaves_them_in(scan):
    x = scan()[::3] + stripes(0)
    keys = {"angles": DEGREES[::3], "center": MIDDLE, "size": 32, "solver": "fbp"}
    results = [reconstruct(x, **keys, **off) for off in ({}, {"rings": False}, {"corrections": False})]
    sizes = [result.summary["slices"][0]["ring_offset"] for result in results]
    assert sizes == [pytest.approx(stripes(0).std(), rel=0.2), 0, 0]
    assert not np.array_equal(results[0].image, results[1].image)


@quick
@given(st.integers(0, 99))
def test_the_banded_solve_is_the_dense_one(seed):
    stripe, error, curvature = np.random.default_rng(seed).uniform(0.1, 2, (3, 12))
    second = np.diff(np.eye(12), 2, axis=0)
    weighted = second.T / error[1:-1]
    dense = np.linalg.solve(weighted @ second + np.diag(1 / stripe), weighted @ curvature[1:-1])
    np.testing.assert_allclose(Variances(stripe, error).offsets(curvature), dense)


@settings(quick, max_examples=60)
@given(
    shape=st.tuples(st.sampled_from([2, 6, 50]), st.sampled_from([8, 32, 33, 131])),
    sizes=st.tuples(*[st.sampled_from([0, 1e-9, 1, 1e9])] * 3),
    share=st.sampled_from([0.02, 0.5, 1]),
    place=st.sampled_from([0, 0.3, 0.5, 1, np.nan]),
)
@pytest.mark.filterwarnings("error")
def test_degenerate_scans_stay_finite_and_bounded(shape, sizes, share, place):
    random, (views, bins), (level, stripe, noise) = np.random.default_rng(0), shape, sizes
    x = level + stripe * random.standard_normal(bins) * (random.random(bins) < share)
    x = x + noise * random.standard_normal(shape)
    result = freed(x, np.arange(views) * 180 / views, place * (bins - 1))
    assert np.abs(result).max() <= 3 * np.abs(x).max()
