"""Fan beams, objects wider than the detector, limited arcs, and other libraries' orientations."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat
from skimage.filters import threshold_otsu
from skimage.transform import radon

from proxlab import InputError, reconstruct
from proxlab.apps.reconstruct import field
from proxlab.apps.reconstruct.mirror import best_mirror, mirror_errors
from proxlab.apps.reconstruct.turn import as_parallel

TURN, HALF, TILTS = np.arange(90) * 4.0, np.arange(61) * 3.0, np.arange(-60, 61, 3.0)
SOURCE = 120
FAN = {"source_distance": SOURCE, "detector_distance": 2 * SOURCE, "bin_size": 2}
"""A bin is 1 wide at the axis, so values are per bin, as the rods' are."""
FBP, TV = {"solver": "fbp"}, {"solver": "tv", "weight": 500.0, "depth": 40}


@pytest.mark.parametrize(("degrees", "sense"), [(TURN, 1), (TURN, -1), (TURN[:56] + 70, -1)])
def test_a_fans_offset_and_sense_are_found(rods, degrees, sense):
    result = reconstruct(rods().scan(degrees, 33.7, source=SOURCE), angles=sense * degrees, **FAN, **FBP)
    geometry = result.summary["geometry"]
    assert geometry["center"] == pytest.approx(33.7, abs=0.1) and geometry["reversed"] is (sense < 0)
    assert geometry["angles"] == degrees.tolist() and rods().error(result.image) < 0.15
    search = geometry["axis_search"]
    assert search["centers"][np.argmin(search["errors"])] == pytest.approx(33.7, abs=0.5)


def test_lengths_set_the_units_and_places_stay_in_the_files_bins(rods):
    x, centimetres = rods().scan(TURN, 33.7, source=SOURCE), {key: FAN[key] / 10 for key in FAN}
    keys = {"angles": TURN, "bin": 2, **centimetres, **FBP}
    found, given = reconstruct(x, **keys), reconstruct(x, center=33.7, **keys)
    assert found.summary["geometry"]["center"] == pytest.approx(33.7, abs=0.2)
    assert found.summary["geometry"]["pixel_size"] == pytest.approx(0.2)
    assert "bin_size" in found.summary["units"] and rods(scale=0.5).error(given.image / 10) < 0.2
    with pytest.raises(InputError, match=r"set center=33\.[5-9]"):
        reconstruct(x, center=29, **keys)


def test_with_both_lengths_size_sets_the_field_of_view(rods):
    image = reconstruct(rods().scan(HALF), angles=HALF, bin_size=1, pixel_size=1, size=32, **TV).image
    assert image.shape == (32, 32) and rods().error(image) < 0.08


@settings(max_examples=20)
@given(source=st.floats(70, 2000), center=st.floats(29, 34), start=st.floats(-400, 400))
def test_a_fans_rays_are_those_of_parallel_views(rods, source, center, start):
    degrees = start + np.arange(120) * 2.0
    views, angles = as_parallel(rods().scan(degrees, center, 0, source), degrees, center, source)
    parallel = rods().scan(angles, center, 0)
    assert np.ptp(angles) > 180 and np.linalg.norm(views - parallel) < 0.02 * np.linalg.norm(parallel)


REFUSED = {
    "also needs bin_size=": {"bin_size": None},
    "also needs source_distance= and detector_distance=": dict.fromkeys(FAN) | {"bin_size": 2, "beam": "fan"},
    "from the source, not from the axis": {"detector_distance": 100},
    "share one unit": {"bin_size": 200, "max_misfit": 1},
    "source_distance=-1 must be": {"source_distance": -1},
    "not the fan of 56°": {"source_distance": SOURCE / 2, "detector_distance": SOURCE},
    "needs angles=, such as angles=0:356": {"angles": None},
    "give source_distance=, detector_distance= and bin_size=": dict.fromkeys(FAN),
    "not beam=parallel": {"beam": "parallel"},
    "cone beams are not supported": {"beam": "cone"},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_wrong_fan_is_named(rods, cause):
    with pytest.raises(InputError, match=cause):
        reconstruct(rods().scan(TURN, source=SOURCE), **({"angles": TURN} | FAN | FBP | REFUSED[cause]))


def test_a_cone_is_refused_but_for_its_middle_row(rods):
    cone = np.repeat(rods().scan(TURN, source=SOURCE)[:, None], 31, 1)
    keys = {"angles": TURN, "layout": "projections", **FAN, **FBP}
    for rows in None, "0:1":
        with pytest.raises(InputError, match=r"cone beam.*rows=15:16"):
            reconstruct(cone, rows=rows, **keys)
    assert rods().error(reconstruct(cone, rows="15:16", **keys).image[0]) < 0.15
    assert len(reconstruct(cone, rows="0:2", beam="fan", **keys).image) == 2


@pytest.mark.parametrize(
    ("scale", "degrees", "center", "source", "keys"),
    [
        (1.7, HALF, 31.5, None, FBP),
        (3, HALF, 29.2, None, FBP),
        (2.2, HALF, 31.5, None, TV),
        (2, TURN, 32.2, SOURCE, FAN | FBP),
        (3.5, TURN, 8, None, FBP),
    ],
)
def test_an_object_wider_than_the_detector_keeps_its_values(rods, scale, degrees, center, source, keys):
    phantom = rods(scale=scale)
    result = reconstruct(phantom.scan(degrees, center, source=source), angles=degrees, **keys)
    size = len(result.image)
    assert size == (64 if center > 10 else pytest.approx(112, abs=2))
    radius = np.hypot(*np.mgrid[:size, :size] - (size - 1) / 2) / (size / 2)
    errors = result.image - phantom.image(size)
    core, rim = errors[radius < 0.5].mean(), errors[(radius > 0.85) & (radius < 0.95)].mean()
    assert abs(core) < 0.1 * 0.02 and abs(rim - core) < 0.05 * 0.02
    assert result.summary["geometry"]["wider_than_image"] and result.summary["slices"][0]["fits"]


@pytest.mark.parametrize(
    ("shapes", "degrees", "center", "size"),
    [
        ([(0, 0, 35, 0.02), (9, 4, 5, 0.02)], TURN, 26, 76),
        ([(0, 0, 35, 0.02), (9, 4, 5, 0.02)], TURN, 37, 76),
        ([(0, 18, 19, 0.02), (3, 25, 4, 0.02)], HALF, 24, 80),
        ([(0, 11, 19, 0.02), (3, 18, 4, 0.02)], HALF, 24, 64),
    ],
)
def test_the_image_grows_if_an_object_beside_an_offset_axis_needs_it(rods, shapes, degrees, center, size):
    result = reconstruct(rods(shapes).scan(degrees, center), angles=degrees, center=center, **FBP)
    assert len(result.image) == size and result.summary["slices"][0]["fits"]
    assert rods(shapes).error(result.image) < 0.2


def test_needless_views_are_averaged_at_no_cost(rods, monkeypatch):
    degrees = np.random.default_rng(0).permutation(1500) * 0.12 - 40
    x, keys = rods().scan(degrees, noise=0.15), TV | {"size": 32, "pixel_size": 2, "weight": 100.0}
    merged = reconstruct(x, angles=degrees, **keys)
    monkeypatch.setattr(field, "MANY_VIEWS", len(degrees))
    whole = reconstruct(x, angles=degrees, **keys)
    assert merged.summary["slices"][0]["noise"] < whole.summary["slices"][0]["noise"] / 2
    assert rods(scale=0.5).error(merged.image) < 1.1 * rods(scale=0.5).error(whole.image) < 0.15


def test_views_are_not_averaged_across_a_gap():
    angles = torch.linspace(0, torch.pi, 3001, dtype=torch.float64)
    assert set(field._view_groups(angles, 32).bincount().tolist()) == {14, 15}
    assert field._view_groups(angles[(angles < 1) | (angles > 1.5)], 32) is None
    assert field._view_groups(angles, 512) is None


def test_what_reaches_only_into_the_corners_is_solved_there(rods):
    corners = rods([(0, 0, 20, 0.02), (23, 23, 7, 0.03), (-23, 23, 7, 0.02)])
    result = reconstruct(corners.scan(HALF), angles=HALF, **TV)
    assert not result.summary["geometry"]["wider_than_image"] and corners.error(result.image) < 0.12


def test_one_wide_slice_among_whole_ones_is_flagged(rods):
    whole, wide = rods().scan(HALF), rods(scale=1.8).scan(HALF)
    records = reconstruct(np.stack([wide, *[whole] * 8]), angles=HALF, **FBP).summary["slices"]
    assert [record["fits"] for record in records] == [False] + [True] * 8


def test_a_tilt_series_of_a_slab_keeps_its_holes_and_the_middle(rods):
    grains = rods([(-12, 3, 3, 0.02), (2, -4, 4, -0.015), (15, 0, 3, 0.02)])
    x = grains.scan(TILTS) + 0.4 / np.cos(np.radians(TILTS))[:, None]
    result = reconstruct(x, angles=TILTS, input="line_integrals", layout="sinograms", corrections=False, **TV)
    geometry = result.summary["geometry"]
    assert geometry["center"] == 31.5 and "cannot tell" in geometry["center_from"]
    hole, beside = result.image[32:36, 26:30].mean(), result.image[40:43, 26:30].mean()
    assert hole - beside == pytest.approx(-0.015, rel=0.3)


def test_a_drift_of_the_beam_does_not_move_the_mirror_axis(rods):
    first, last = rods(scale=4).scan(np.array([0, 180]), 27.3)
    assert best_mirror(mirror_errors(first[None], last[None] + 0.5)) == pytest.approx(27.3, abs=0.15)


@pytest.fixture(scope="module")
def helsinki(shared):
    return shared / "data/ct/htc2022/htc2022_tb_full.mat"


def test_a_helsinki_disc_matches_its_segmentation(helsinki):
    result = reconstruct(helsinki, **FBP)
    image = np.rot90(result.image)[24:-24, 24:-24]
    truth = loadmat(helsinki.with_stem(f"{helsinki.stem}_recon_fbp_seg"))["reconFullFbpSeg"]
    matthews = np.corrcoef((image > threshold_otsu(image)).ravel(), truth.ravel())[0, 1]
    assert matthews > 0.99 and result.summary["units"] == "attenuation per mm"


def test_a_short_arc_of_it_is_taken_as_given(helsinki):
    x = loadmat(helsinki, simplify_cells=True)["CtDataFull"]["sinogram"][302:363]
    lengths = {"source_distance": 410.66, "detector_distance": 553.74, "bin_size": 0.2}
    geometry = reconstruct(x, angles="151:181", size=70, **lengths, **FBP).summary["geometry"]
    assert geometry["center"] == 279.5 and "cannot tell" in geometry["center_from"]
    assert not geometry["reversed"]


def test_the_walnuts_detector_is_off_centre(shared):
    lengths = {"source_distance": 110, "detector_distance": 300, "bin_size": 0.35}
    path = shared / "data/ct/walnut/walnut_sinogram.png"
    summary = reconstruct(path, angles="0:357", size=82, **lengths, **FBP).summary
    assert (163.5 - summary["geometry"]["center"]) * 0.35 == pytest.approx(0.27, abs=0.05)
    assert summary["slices"][0]["fits"]


def error_to(theirs, result):
    return np.linalg.norm(np.rot90(result.image) - theirs) / np.linalg.norm(theirs)


def test_the_orientation_of_scikit_image(rods):
    image = rods().image(65)
    result = reconstruct(radon(image, HALF), angles=HALF, layout="transposed", **FBP)
    assert result.summary["geometry"]["center"] == 32 and error_to(image, result) < 0.16


@pytest.mark.parametrize("is_fan", [False, True])
def test_the_orientation_of_astra(rods, is_fan):
    astra, image, radians = pytest.importorskip("astra"), rods().image(64), np.radians(TURN)
    if is_fan:
        beam, kind = astra.create_proj_geom("fanflat", 2, 64, radians, SOURCE, SOURCE), "strip_fanflat"
    else:
        beam, kind = astra.create_proj_geom("parallel", 1, 64, radians), "strip"
    _, x = astra.create_sino(image, astra.create_projector(kind, beam, astra.create_vol_geom(64)))
    result = reconstruct(x, angles=TURN, **(FAN if is_fan else {}), **FBP)
    assert not result.summary["geometry"]["reversed"] and error_to(image, result) < 0.16
