"""What the beam and the detector add is removed, and what the object causes is not."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab import reconstruct
from proxlab.apps.reconstruct.air import contrast_of
from proxlab.apps.reconstruct.cleaning import cleaned
from proxlab.apps.reconstruct.defects import _median_of_five, running_median
from proxlab.ops.radon import Radon
from proxlab.problems.imaging import psnr

DEGREES = np.arange(60) * 3.0
PLACE = np.linspace(-0.5, 0.5, 64)
NOISE = 0.004
quick = settings(max_examples=25)


def clean(x, degrees=DEGREES):
    x = x.astype(np.float32)
    return cleaned(x, degrees, (x.shape[1] - 1) / 2, contrast_of(np.nan_to_num(x)))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@quick
@given(
    level=st.floats(-0.5, 2),
    tilt=st.floats(-0.2, 0.2),
    flicker=st.floats(0, 0.1),
    drift=st.floats(-0.3, 0.3),
    seed=st.integers(0, 99),
)
def test_each_views_air_is_removed(rods, level, tilt, flicker, drift, seed):
    x, wobble = rods().scan(DEGREES, seed=seed), np.random.default_rng(seed + 1).standard_normal((2, 60, 1))
    air = level + drift * np.linspace(0, 1, 60)[:, None] + flicker * wobble[0]
    result = clean(x + air + (tilt + flicker * wobble[1]) * PLACE)
    assert result.usable.all() and rms(result.x - x) < 1.2 * NOISE


def test_a_bowl_does_not_swallow_a_faint_object(rods):
    x = rods([(2, 0, 10, 0.002)]).scan(DEGREES)
    result = clean(x + 0.3 + 0.3 * PLACE**2)
    assert result.corrections["air_curve"] == pytest.approx(0.075, rel=0.1) and rms(result.x - x) < NOISE


def test_air_on_one_side_gives_a_level(rods):
    degrees = 2 * DEGREES
    x = rods(scale=1.6).scan(degrees, center=12)
    assert rms(clean(x + 0.3, degrees).x - x) < NOISE / 2


@pytest.mark.parametrize("scale", [1.45, 1.6, 2.5, 6])
@pytest.mark.parametrize("noise", [0, 0.004, 0.04])
def test_margins_without_air_give_none(rods, scale, noise):
    corrections = clean(rods(scale=scale).scan(DEGREES, noise=noise)).corrections
    assert abs(corrections["air_level"]) + abs(corrections["air_tilt"]) + corrections["air_curve"] < 0.002


@pytest.mark.parametrize("source", [None, 150])
@pytest.mark.parametrize("level", [0, 0.3])
def test_an_object_that_crosses_the_margins_is_no_drift(rods, source, level):
    degrees = 2 * DEGREES
    x = rods([(0, 14, 17, 0.03), (0, 20, 24, 0.004), (3, -8, 9, 0.02)]).scan(degrees, source=source)
    assert rms(clean(x + level, degrees).x - x) < NOISE


@quick
@given(
    first=st.integers(10, 50),
    width=st.integers(1, 4),
    value=st.sampled_from([0, 3, -1, np.nan, np.inf]),
)
def test_dead_columns_are_interpolated(rods, first, width, value):
    x = rods().scan(DEGREES)
    spoilt = x.copy()
    spoilt[:, first : first + width] = value
    result = clean(spoilt)
    assert result.corrections["dead_columns"] == list(range(first, first + width))
    assert rms(result.x - x) < 0.02


@pytest.mark.parametrize("column", [20, 31, 33])
def test_a_column_that_counts_next_to_nothing_is_dead_on_the_axis_too(rods, column):
    x = rods().scan(DEGREES)
    x[:, column] = np.log(1e4 / np.random.default_rng(0).poisson(8, 60))
    assert clean(x).corrections["dead_columns"] == [column]


def test_a_dead_border_is_not_taken_for_air(rods):
    x = rods().scan(DEGREES)
    spoilt = x + 0.4
    spoilt[:, :2] = 0
    assert rms(clean(spoilt).x - x) < NOISE


@quick
@given(view=st.integers(0, 59), column=st.integers(0, 63), height=st.sampled_from([-5, -0.6, 0.6, 9]))
def test_a_zinger_is_interpolated(rods, view, column, height):
    x = rods().scan(DEGREES)
    spoilt = x.copy()
    spoilt[view, column] += height
    result = clean(spoilt)
    assert result.corrections["zingers"] == 1 and np.abs(result.x - x).max() < 0.15


@quick
@given(
    first=st.integers(0, 54),
    count=st.integers(1, 6),
    value=st.sampled_from([0, 7, np.nan]),
    noise=st.sampled_from([0, 1]),
)
def test_blocked_views_are_left_out(rods, first, count, value, noise):
    x = rods().scan(DEGREES)
    spoilt = x + 0.1
    spoilt[first : first + count] = value + noise * np.random.default_rng(first).standard_normal((count, 64))
    result = clean(spoilt)
    assert result.corrections["blocked_views"] == list(range(first, first + count))
    assert rms((result.x - x)[result.usable]) < NOISE


@pytest.mark.parametrize("spot", [np.s_[20, 30:35], np.s_[20:22, 40], np.s_[20:23, 3:6]])
@pytest.mark.parametrize("flicker", [0, 0.05])
def test_a_cluster_of_zingers_is_interpolated(rods, spot, flicker):
    x = rods().scan(DEGREES)
    spoilt = x + flicker * np.random.default_rng(0).standard_normal((60, 1))
    spoilt[spot] = -2
    assert np.abs(clean(spoilt).x - x).max() < 0.2


@pytest.mark.parametrize(("first", "value"), [(30, 0), (45, 4)])
def test_a_column_that_dies_during_the_scan(rods, first, value):
    x = rods().scan(DEGREES)
    x[first:, 40] = value
    assert clean(x).corrections["dead_columns"] == [40]


@pytest.mark.parametrize(
    ("views", "columns", "leak"), [(4, 64, 3), (20, 64, 3), (4, 27, 30)], ids=["brief", "long", "half"]
)
def test_a_shutter_leaves_counts_near_the_dark_field(rods, views, columns, leak):
    counts = 100 + 1e4 * np.exp(-rods().scan(DEGREES))
    counts[20 : 20 + views, :columns] = np.random.default_rng(0).normal(100 + leak, 3, (views, columns))
    result = reconstruct(counts, flat=10100, dark=100, angles=DEGREES, solver="fbp")
    assert result.summary["slices"][0]["blocked_views"] == list(range(20, 20 + views))


@quick
@given(st.integers(0, 99))
def test_stripes_neither_pass_for_air_nor_hide_it(rods, seed):
    stripes = 0.015 * np.random.default_rng(seed).standard_normal(64)
    x = rods(scale=0.8).scan(DEGREES) + stripes
    assert abs(clean(x).corrections["air_tilt"]) < 0.03
    assert clean(x + 0.2 + 0.1 * PLACE).corrections["air_tilt"] == pytest.approx(0.1, abs=0.03)
    assert clean(rods(scale=2).scan(DEGREES) + stripes).corrections["air_level"] == 0


def hard_objects():
    i, j = (np.mgrid[:64, :64] - 31.5) / 32
    radius, square = np.hypot(i, j), np.maximum(abs(i), abs(j))
    wires, crack = 0.05 * (radius < 0.7), 1.0 * (radius < 0.8)
    wires[20, 26] = wires[40, 46] = 3
    crack[26, 16:46] = 0
    return {
        "wires": wires,
        "a wire on the axis": 0.05 * (radius < 0.7) + 5 * (square < 0.03),
        "a crack": crack,
        "a thin box": (square < 0.6) & (square > 0.565),
        "a thin tube": (radius < 0.93) & (radius > 0.88),
        "a plate wider than the detector": (abs(i) < 0.08) + 1.0 * (np.hypot(i - 0.3, j) < 0.2),
        "a blob whose tail reaches the edge": np.exp(-((radius / 0.45) ** 2)),
        "a faint holder": 0.01 * (radius < 0.99) + (np.hypot(i - 0.2, j) < 0.3),
    }


@pytest.mark.parametrize("name", hard_objects())
@pytest.mark.parametrize("noise", [0, 0.003])
@pytest.mark.parametrize("step", [1, 3])
def test_objects_that_look_like_faults_come_through(name, noise, step):
    radon = Radon(64, torch.from_numpy(np.radians(DEGREES[::step])), 64, 1.0, 31.5)
    x = radon(torch.tensor(hard_objects()[name], dtype=torch.float32)[None])[0].numpy()
    x = x + noise * x.max() * np.random.default_rng(0).standard_normal(x.shape)
    result = clean(x, DEGREES[::step])
    assert result.usable.all() and rms(result.x - x) < 2e-4 * x.max()


@pytest.mark.parametrize("name", ["ellipses", "chest"])
def test_clean_scans_lose_under_a_tenth_of_a_decibel(reference, name):
    problem, truth, _ = reference[name]
    on, off = (
        reconstruct(problem.x[:8], detector="diagonal", model=name, corrections=corrections).image
        for corrections in (True, False)
    )
    assert (psnr(torch.from_numpy(off), truth[:8]) - psnr(torch.from_numpy(on), truth[:8])).max() < 0.1


def test_every_fault_at_once_and_each_slice_on_its_own(rods):
    x = np.stack([rods().scan(DEGREES, seed=seed) + 0.25 + 0.05 * PLACE for seed in range(2)])
    x[0, 7, 30], x[0, :, 41], x[0, 20:22] = -4, 0, 9
    result = reconstruct(x, angles=DEGREES, solver="tv")
    assert max(map(rods().error, result.image)) < 0.06
    counted = [(s["zingers"], s["dead_columns"], s["blocked_views"]) for s in result.summary["slices"]]
    assert counted == [(1, [41], [20, 21]), (0, [], [])]
    assert result.summary["slices"][1]["air_level"] == pytest.approx(0.25, abs=0.002)


def test_corrections_can_be_turned_off(rods):
    x, keys = rods().scan(DEGREES), {"angles": DEGREES, "solver": "fbp", "corrections": False}
    assert (
        rods().error(reconstruct(x + 0.25, **keys).image) > 0.14 > rods().error(reconstruct(x, **keys).image)
    )


def test_masked_values_are_missing(rods):
    x = rods().scan(DEGREES)
    x[5, 30] += 0.02
    result = reconstruct(np.ma.masked_equal(x, x[5, 30]), angles=DEGREES, solver="fbp")
    assert result.summary["slices"][0]["repaired_values"] == 1


@quick
@given(st.integers(0, 99))
def test_the_quick_median_is_the_median(seed):
    x = np.random.default_rng(seed).integers(0, 6, (3, 20)).astype(float)
    np.testing.assert_array_equal(_median_of_five(x), running_median(x, 2))
