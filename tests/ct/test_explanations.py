"""A geometry is refused when another explains the views better, and only then."""

import re

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import loadmat

from proxlab import InputError, reconstruct
from proxlab.ops.radon import Radon

DEGREES = np.arange(60) * 3.0
TURN = np.arange(120) * 3.0
GOLDEN = np.arange(60) * 111.246 % 180
FBP = {"solver": "fbp"}
FAINT = ((0, 0, 22, 0.02), (9, 3, 4, 0.008), (-8, 9, 3, 0.008), (-3, -11, 4, -0.008))


@pytest.mark.parametrize("span", [90, 140, 200, 270, 360])
def test_another_span_is_named(rods, span):
    x = rods(FAINT).scan(np.linspace(0, span, 60))
    with pytest.raises(InputError, match="such as angles=0:") as refusal:
        reconstruct(x, **FBP)
    advice = re.search(r"angles=(0:[\d.]+)", str(refusal.value))[1]
    followed = reconstruct(x, angles=advice, **FBP)
    assert followed.summary["geometry"]["angles"][-1] == pytest.approx(span, rel=0.08)


@pytest.mark.parametrize("seed", range(4))
def test_stripes_neither_refute_right_angles_nor_excuse_wrong_ones(rods, seed):
    stripes = 0.02 * np.random.default_rng(seed).standard_normal(64)
    result = reconstruct(rods().scan(DEGREES, center=30.2) + stripes, angles=DEGREES, **FBP)
    assert result.summary["geometry"]["center"] == pytest.approx(30.2, abs=0.3)
    with pytest.raises(InputError, match="span"):
        reconstruct(rods().scan(DEGREES * 1.2) + stripes, angles=DEGREES, **FBP)


def test_a_half_turn_about_an_offset_axis_loses_nothing(rods):
    centred, offset = (reconstruct(rods().scan(DEGREES, c), angles=DEGREES, **FBP) for c in (31.5, 25.5))
    assert rods().error(offset.image) < rods().error(centred.image) and offset.summary["slices"][0]["fits"]


def test_a_full_turn_of_an_object_wider_than_the_detector_is_named(rods):
    with pytest.raises(InputError, match=r"span 35\d°"):
        reconstruct(rods(scale=1.7).scan(TURN), **FBP)


ORDERS = {
    "sorted views, golden angles": (np.sort(GOLDEN), GOLDEN),
    "golden views, even angles": (GOLDEN, DEGREES),
    "two interlaced passes": (np.r_[DEGREES[::2], DEGREES[1::2]], DEGREES),
    "files sorted as text": (DEGREES[sorted(range(60), key=str)], DEGREES),
    "two parts swapped": (np.roll(DEGREES, 20), DEGREES),
}


@pytest.mark.parametrize("name", ORDERS)
def test_another_order_is_named(rods, name):
    true, stated = ORDERS[name]
    x = rods(FAINT).scan(true)
    with pytest.raises(InputError, match="order"):
        reconstruct(x, angles=stated, **FBP)
    assert rods(FAINT).error(reconstruct(x, angles=true, **FBP).image) < 0.15


def test_max_misfit_insists_on_a_geometry(rods):
    x = rods().scan(DEGREES, center=29)
    for keys in {}, {"max_misfit": 0.001}:
        with pytest.raises(InputError, match=r"center=(29\.0|28\.9)"):
            reconstruct(x, angles=DEGREES, center=31.5, **FBP, **keys)
    insisted = reconstruct(x, angles=DEGREES, center=31.5, max_misfit=1, **FBP)
    assert insisted.summary["geometry"]["center"] == 31.5


@settings(max_examples=12)
@given(
    views=st.integers(12, 90),
    span=st.sampled_from([120, 180, 200, 360]),
    start=st.floats(-400, 400),
    center=st.floats(28, 35),
    noise=st.sampled_from([0, 0.004, 0.03]),
    backwards=st.booleans(),
)
def test_a_right_geometry_is_accepted(rods, views, span, start, center, noise, backwards):
    degrees = start + np.arange(views) * span / views * (-1 if backwards else 1)
    result = reconstruct(rods().scan(degrees, center, noise), angles=degrees, **FBP)
    assert result.summary["geometry"]["center"] == pytest.approx(center, abs=0.3 if noise < 0.01 else 1)


@pytest.mark.parametrize("views", [12, 30])
def test_symmetric_objects_fit_other_angles_too_and_are_accepted(views):
    i, j = (np.mgrid[:64, :64] - 31.5) / 32
    square, disc = np.maximum(abs(i), abs(j)), np.hypot(i, j) < 0.8
    radon = Radon(64, (torch.arange(views, dtype=torch.float64) + 0.5) * np.pi / views, 64, 1.0, 31.5)
    for image in disc, (square < 0.6) & (square > 0.56), disc & (np.sin(6 * np.arctan2(i, j)) > 0):
        x = radon(torch.from_numpy(image).float()[None])[0]
        assert reconstruct(x, **FBP).summary["geometry"]["center"] == 31.5


@pytest.mark.parametrize(
    ("source", "degrees", "center"), [(100, TURN, 31.5), (-400, TURN, 29), (150, TURN[:75], 31.5)]
)
def test_a_fan_beam_is_refused(rods, source, degrees, center):
    with pytest.raises(InputError, match="fan beam"):
        reconstruct(rods().scan(degrees, center, source=source), angles=degrees, max_misfit=1)


def test_measured_fans_are_refused_with_or_without_their_angles(shared):
    walnut = np.asarray(Image.open(shared / "data/ct/walnut/walnut_sinogram.png")).T
    disc = loadmat(shared / "data/ct/htc2022/htc2022_tc_full.mat", simplify_cells=True)["CtDataFull"]
    for x, angles in (walnut, "0:357"), (walnut, None), (disc["sinogram"], "0:360"):
        with pytest.raises(InputError, match="fan beam"):
            reconstruct(x, angles=angles, **FBP)


@pytest.mark.parametrize(("center", "scale", "size"), [(14, 1.2, 64), (50.3, 1.2, 64), (7, 2.2, 114)])
def test_a_full_turn_about_an_offset_axis(rods, center, scale, size):
    phantom = rods(scale=scale)
    for solver, most in ("fbp", 0.13), ("tv", 0.06):
        keys = {"weight": 500.0} if solver == "tv" else {}
        result = reconstruct(phantom.scan(TURN, center), angles=TURN, solver=solver, **keys)
        assert result.summary["geometry"]["center"] == pytest.approx(center, abs=0.1)
        assert len(result.image) == pytest.approx(size, abs=2) and phantom.error(result.image) < most
        assert result.summary["slices"][0]["fits"]


def test_negative_values_in_one_slice_free_the_stack(rods):
    hollow, negative = (rods([(0, 0, 22, 0.02), (8, 5, 6, value)]) for value in (-0.02, -0.028))
    assert reconstruct(hollow.scan(DEGREES), angles=DEGREES, weight=500.0).summary["negative"] is False
    x = np.stack([hollow.scan(DEGREES)] * 5 + [negative.scan(DEGREES)])
    result = reconstruct(x, angles=DEGREES, weight=500.0)
    assert result.summary["negative"] and result.image[5, 38:42, 35:39].mean() == pytest.approx(
        -0.008, rel=0.1
    )
    assert reconstruct(x[5], angles=DEGREES, weight=500.0, negative=False).image.min() == 0


def test_an_image_that_is_negative_throughout_needs_the_key(rods):
    result = reconstruct(-rods().scan(DEGREES), angles=DEGREES, solver="tv", negative=True)
    assert rods().error(-result.image) < 0.06


def test_a_model_refuses_negative_values(reference):
    problem, truth, _ = reference["ellipses"]
    image = truth[:1].clone()
    image[0, 50:70, 50:70] = -0.5
    with pytest.raises(InputError, match=r"negative values.*solver=tv"):
        reconstruct(problem.operator(image), detector="diagonal", model="ellipses")


@pytest.mark.parametrize("noise", [0, 0.0005])
def test_a_very_clean_scan_does_not_fit_the_pixels_own_error(rods, noise):
    disc = rods([(0, 0, 18, 0.02)])
    result = reconstruct(disc.scan(DEGREES, noise=noise), angles=DEGREES, solver="tv")
    assert disc.error(result.image) < 0.045


def test_a_bad_fit_that_no_geometry_improves_is_kept_and_flagged(rods, caplog):
    good = rods().scan(DEGREES)
    faulty = good * np.where(np.arange(60) % 2, 0.7, 1.3)[:, None] / 3
    for keys in FBP, {"weight": 500.0}:
        result = reconstruct(np.stack([good, faulty]), angles=DEGREES, **keys)
        assert [record["fits"] for record in result.summary["slices"]] == [True, False]
        assert "1 of 2 slices fit their views badly" in caplog.text and rods().error(result.image[0]) < 0.13


def test_fbp_is_judged_on_a_short_arc(rods):
    result = reconstruct(rods().scan(DEGREES[:30]), angles=DEGREES[:30], **FBP)
    assert result.summary["slices"][0]["fits"] is False


def test_the_filter_is_set_and_recorded(rods):
    x = rods().scan(DEGREES, noise=0.05)
    usual, sharp = (reconstruct(x, angles=DEGREES, **FBP, **keys) for keys in ({}, {"window": "ramp"}))
    soft = reconstruct(x, angles=DEGREES, cutoff=0.5, **FBP)
    recorded = [(result.summary["window"], result.summary["cutoff"]) for result in (sharp, usual, soft)]
    assert recorded == [("ramp", 1), ("hann", 1), ("hann", 0.5)]
    roughness = [np.diff(result.image).std() for result in (sharp, usual, soft)]
    assert roughness == sorted(roughness, reverse=True)


def test_measured_scans_pass_with_their_known_axes(shared):
    dendrite = loadmat(shared / "data/ct/dendrite/RealDataDend.mat")
    result = reconstruct(dendrite["sinoRD"].T, angles=np.degrees(dendrite["anglesRad"]), size=126, **FBP)
    assert result.summary["geometry"]["center"] == pytest.approx(627.2, abs=0.5)
    assert result.summary["slices"][0]["air_level"] == 0  # its object is wider than the detector

    folder = shared / "data/ct/savu_tiffs"
    rows = [0, 55, 100, 134]
    frames = np.stack([tifffile.imread(file)[rows] for file in sorted((folder / "tiffs").iterdir())])
    flat, dark = (tifffile.imread(folder / f"{name}_00001.tiff")[rows] for name in ("flat", "dark"))
    result = reconstruct(
        frames, flat=flat, dark=dark, layout="projections", angles="-88.2:91.8", weight=500.0
    )
    assert result.summary["geometry"]["center"] == pytest.approx(85.8, abs=0.2)
    assert all(record["fits"] for record in result.summary["slices"])
    air, foam, rod = (
        result.image[3, :15].mean(),
        result.image[1, 55:65, 60:80].mean(),
        result.image[3, 70, 85],
    )
    assert air < 0.01 * rod and 0.03 * rod < foam < 0.2 * rod
