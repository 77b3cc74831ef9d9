import json
from dataclasses import replace

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from proxlab import InputError, reconstruct
from proxlab.apps.reconstruct import output, slices
from proxlab.apps.reconstruct.angles import read_angles
from proxlab.cli.reconstruct import main
from proxlab.data.imaging.ellipses import random_ellipses
from proxlab.data.imaging.tomography import simulate
from proxlab.ops.radon import Radon
from proxlab.problems.imaging import psnr

SIZE, VIEWS = 40, 24
DEGREES = (np.arange(VIEWS) + 0.5) * 180 / VIEWS
AXIS = np.arange(SIZE) - (SIZE - 1) / 2
OFF_CENTRE = torch.from_numpy((AXIS[:, None] - 4) ** 2 + (AXIS + 2) ** 2 < 11**2)
TRUTH = 0.05 * random_ellipses(3, SIZE, np.random.default_rng(0)) * OFF_CENTRE
FAST = {"weight": 30.0}


def measured(degrees=DEGREES, truth=TRUTH, **geometry):
    radon = replace(Radon(SIZE, torch.from_numpy(np.radians(degrees)), SIZE, 1.0, (SIZE - 1) / 2), **geometry)
    return simulate(radon, truth, 0.005, np.random.default_rng(0)).x.numpy()


X = measured()


def error_of(image, truth=TRUTH[0]):
    return np.linalg.norm(image - truth.numpy()) / np.linalg.norm(truth)


def program(**keys):
    main([f"{key}={value}" for key, value in keys.items()])


@pytest.fixture(scope="module")
def expected():
    return reconstruct(X, **FAST).image


def test_the_default_for_a_small_image_is_tv_with_one_axis_and_one_weight():
    result = reconstruct(measured(center=21.3))
    assert result.summary["solver"] == "tv" and result.summary["weight"] > 0
    assert result.summary["geometry"]["center"] == pytest.approx(21.3, abs=0.1)
    assert [record["converged"] for record in result.summary["slices"]] == [True] * 3
    assert error_of(result.image, TRUTH) < 0.5 * error_of(reconstruct(X, solver="fbp").image, TRUTH)


@pytest.mark.parametrize(
    "degrees",
    [
        np.arange(0, 360, 7.2),
        np.linspace(0, 180, 25),
        np.linspace(90, -90, 25),
        DEGREES[np.random.default_rng(0).permutation(VIEWS)] + np.sin(np.arange(VIEWS)),
    ],
)
def test_full_turns_repeated_ends_and_uneven_angles(degrees):
    result = reconstruct(measured(degrees, center=18.0)[0], angles=degrees, **FAST)
    assert result.summary["geometry"]["center"] == pytest.approx(18, abs=0.1)
    assert error_of(result.image) < 0.1


@pytest.mark.parametrize(("degrees", "method"), [(DEGREES, "misfit"), (np.arange(0, 360, 10.0), "opposite")])
def test_the_axis_of_an_object_wider_than_the_detector(degrees, method):
    square = random_ellipses(1, SIZE, np.random.default_rng(1))
    geometry = reconstruct(measured(degrees, square, center=21.4), angles=degrees, solver="fbp").summary[
        "geometry"
    ]
    assert geometry["center"] == pytest.approx(21.4, abs=0.15) and method in geometry["center_from"]


def test_scaling_the_sinogram_scales_the_image():
    large, small = (reconstruct(factor * X[0]).image / factor for factor in (1000, 0.001))
    assert error_of(large, torch.from_numpy(small)) < 2e-3


def test_pixel_size_sets_the_units(expected):
    result = reconstruct(X, pixel_size=0.01, weight=FAST["weight"] * 0.01)
    np.testing.assert_allclose(result.image, 100 * expected, atol=1e-3)
    assert "pixel_size" in result.summary["units"]


def test_a_smaller_image_and_a_diagonal_detector():
    halved = 2 * torch.nn.functional.avg_pool2d(TRUTH, 2)[0]
    assert error_of(reconstruct(X[0], size=SIZE // 2).image, halved) < 0.1
    x = Radon.standard(SIZE, VIEWS)(TRUTH[:1]).numpy()
    assert error_of(reconstruct(x[0], detector="diagonal", size=SIZE, **FAST).image) < 0.1


def counts():
    flat = 2000 + 300 * np.random.default_rng(0).random((3, SIZE))
    return (
        100 + (flat - 100) * np.exp(-X.transpose(1, 0, 2)),
        np.stack([flat - 5, flat + 5]),
        np.full((4, 3, SIZE), 100.0),
    )


def test_data_exchange(tmp_path, expected):
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file.update(
            zip(("exchange/data", "exchange/data_white", "exchange/data_dark"), counts(), strict=True)
        )
        file["exchange/theta"] = np.radians(DEGREES)
        file["exchange/theta"].attrs["units"] = "rad"
    np.testing.assert_allclose(reconstruct(tmp_path / "scan.h5", **FAST).image, expected, atol=1e-4)


def test_tiff_stacks_and_folders_of_projections(tmp_path, expected):
    (tmp_path / "views").mkdir()
    for name, array in zip(("data", "flat", "dark"), counts(), strict=True):
        tifffile.imwrite(
            tmp_path / f"{name}.TIFF", array.astype(np.float32), photometric="minisblack", compression="zlib"
        )
    for view, frame in enumerate(counts()[0]):
        tifffile.imwrite(tmp_path / "views" / f"view_{view}.tif", frame)
        tifffile.imwrite(tmp_path / "pages.tif", frame, append=True)
    fields = {"flat": tmp_path / "flat.TIFF", "dark": tmp_path / "dark.TIFF", **FAST}
    with pytest.raises(InputError, match="layout="):
        reconstruct(tmp_path / "data.TIFF", input="line_integrals")
    for name, keys in (
        ("data.TIFF", {"angles": DEGREES}),
        ("views", {"layout": "projections"}),
        ("pages.tif", {"angles": DEGREES}),
    ):
        np.testing.assert_allclose(reconstruct(tmp_path / name, **keys, **fields).image, expected, atol=1e-4)


def test_a_transposed_sinogram_works_once_declared(expected):
    np.testing.assert_allclose(reconstruct(X[0].T, layout="transposed", **FAST).image, expected[0], atol=1e-4)


def test_a_few_unusable_values_are_interpolated_and_counted(expected):
    data, flat, dark = counts()
    data[3, 0, 20], data[7, 0, 21], data[9, 0, 22] = np.nan, 100, 0
    result = reconstruct(data, flat=flat, dark=dark, layout="projections", **FAST)
    assert [record["repaired_values"] for record in result.summary["slices"]] == [3, 0, 0]
    assert error_of(result.image, torch.from_numpy(expected)) < 0.03


def test_slices_of_air_are_served():
    air = 1e-3 * np.random.default_rng(0).standard_normal(X[0].shape)
    image = reconstruct(np.stack([0 * air, air, X[0]])).image
    assert not image[0].any() and image[1].max() < 1e-3 and error_of(image[2]) < 0.1


def test_a_slice_that_stops_early_is_flagged(caplog):
    assert reconstruct(X[0], depth=8, **FAST).summary["slices"][0]["converged"] is False
    assert "did not converge" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "0\n45.5\n90\n",
        "0, 45.5, 90",
        "\ufeffScan 7\r\nangle (deg)\r\n\r\n0\r\n45.5\r\n90\r\n\r\n",
        "# θ\n0;45.5;9e1",
        '"0"\t"45.5"\t"90"',
        "[0. 45.5 90.]",
    ],
)
def test_angle_files_as_people_save_them(tmp_path, text):
    (tmp_path / "angles.csv").write_text(text, encoding="utf-8")
    np.testing.assert_array_equal(read_angles(tmp_path / "angles.csv"), [0, 45.5, 90])


@pytest.mark.parametrize("text", ["0,0\n45,5\n90,0", "7 0\n2 45\n5 90", "0\nn/a\n90"])
def test_ambiguous_angle_files_are_refused(tmp_path, text):
    (tmp_path / "angles.csv").write_text(text)
    with pytest.raises(InputError, match="angles="):
        reconstruct(X[0, :3], angles=tmp_path / "angles.csv")


SHUFFLED = X[0, np.random.default_rng(0).permutation(VIEWS)]
BAD = {
    "23 angles for 24 views": (X, {"angles": DEGREES[1:]}),
    "radians": (X, {"angles": np.radians(DEGREES)}),
    "looks transposed": (X[0].T, {}),
    "fit layout=transposed": (X[0].T, {"angles": DEGREES}),
    "fit layout=projections": (X.transpose(1, 0, 2), {"angles": DEGREES}),
    "seems to be views": (np.repeat(X[:1], 14, 0).transpose(1, 0, 2), {}),
    "set layout=projections": (np.repeat(X, 6, 0).transpose(1, 0, 2) * np.linspace(0, 1, 18)[:, None], {}),
    "are NaN": (np.where(np.arange(SIZE) % 5, X, np.nan), {}),
    "at or below the dark": (np.exp(-X), {"flat": 1, "dark": 0.7}),
    "like raw counts": (1000 * np.exp(-X[..., 14:28]), {}),
    "counts need flat=": (np.exp(-X[..., 14:28]), {"input": "counts"}),
    "not line_integrals": (X, {"flat": 1, "input": "line_integrals"}),
    "flat has shape": (np.exp(-X), {"flat": np.ones(7)}),
    "set center=19.5": (X, {"center": 23}),
    "or so, not 172°: give their angles=": (measured(2 * DEGREES), {}),
    "another order": (SHUFFLED, {}),
    "give angles= in the order": (SHUFFLED, {"center": 19.5}),
    "negative": (-X, {}),
    "window= and cutoff= are for": (X, {"window": "ramp"}),
    "window=box": (X, {"solver": "fbp", "window": "box"}),
    "cutoff=-1": (X, {"solver": "fbp", "cutoff": -1}),
    "negative=maybe": (X, {"negative": "maybe"}),
    "cannot keep values above 0": (X, {"solver": "fbp", "negative": False}),
    "corrections=1": (X, {"corrections": 1}),
    "zero everywhere": (0 * X, {}),
    "2 or 3 axes": (X[None], {}),
    "real numbers": (X + 0j, {}),
    "center=99": (X, {"center": 99}),
    "size=3": (X, {"size": 3}),
    "pixel_size=0": (X, {"pixel_size": 0}),
    "detector=fan": (X, {"detector": "fan"}),
    "needs model=": (X, {"solver": "unrolled"}),
    "neither a file": (X, {"model": "head"}),
    "not solver=tv": (X, {"model": "ellipses", "solver": "tv"}),
    "or use solver=tv": (X, {"model": "ellipses"}),
    "weight= is for": (X, {"solver": "fbp", "weight": 1}),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_gets_one_line_and_no_file(tmp_path, cause):
    sinogram, keys = BAD[cause]
    with pytest.raises(InputError) as error:
        reconstruct(sinogram, tmp_path / "new" / "image.npy", **keys)
    assert cause in str(error.value) and "\n" not in str(error.value)
    assert not list(tmp_path.iterdir())


READERS = {
    "image.npy": np.load,
    "IMAGE.NPY": np.load,
    "image.tif": tifffile.imread,
    "é [1], b.nii.gz": lambda path: np.moveaxis(np.asarray(nibabel.load(path).dataobj), 2, 0),
}


@pytest.mark.parametrize("name", READERS)
def test_the_program_writes_an_image_a_summary_and_a_preview(tmp_path, capsys, expected, name):
    np.save(tmp_path / "counts.npy", 500 * np.exp(-X))
    program(sinogram=tmp_path / "counts.npy", flat=500, angles="3.75:176.25", out=tmp_path / name, **FAST)
    image = READERS[name](tmp_path / name)
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, expected, atol=1e-4)
    summary = json.loads((tmp_path / f"{name}.json").read_text())
    assert summary["geometry"]["angles"] == pytest.approx(DEGREES) and len(summary["slices"]) == 3
    assert np.ptp(np.asarray(Image.open(tmp_path / f"{name}.png"))) == 255
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("bin 19.50", "per pixel", "3 slices", "misfit", "converged"))
    assert len(list(tmp_path.iterdir())) == 5


def test_nothing_is_overwritten_unasked(tmp_path, capsys):
    np.save(scan := tmp_path / "scan.npy", X)
    (out := tmp_path / "out.npy").write_text("mine")
    for keys, cause in (
        ({"out": out}, "overwrite=true"),
        ({"out": scan, "overwrite": "true"}, "is an input"),
    ):
        with pytest.raises(SystemExit) as ended:
            program(sinogram=scan, solver="fbp", **keys)
        assert ended.value.code == 2 and cause in capsys.readouterr().err
    assert out.read_text() == "mine" and np.array_equal(np.load(scan), X)
    program(sinogram=scan, solver="fbp", out=out, overwrite="true")
    assert np.load(out).shape == (3, SIZE, SIZE)


def test_a_small_stack_is_cleaned_once(monkeypatch):
    stack, cleaned, calls = X.copy(), slices.cleaned, []
    stack[1, 5] = stack[2, :, 30] = np.nan
    monkeypatch.setattr(slices, "cleaned", lambda *arguments: calls.append(1) or cleaned(*arguments))
    records = reconstruct(stack, depth=5, **FAST).summary["slices"]
    assert [record["blocked_views"] for record in records] == [[], [5], []] and len(calls) == len(stack)


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(image):
        raise OSError("no space left")

    monkeypatch.setattr(output, "_preview", full_disk)
    with pytest.raises(OSError, match="no space"):
        reconstruct(X, tmp_path / "image.npy", solver="fbp")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.h5", "a.mat"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not a scan")
    with pytest.raises(InputError, match=name):
        reconstruct(tmp_path / name)


def test_the_tooth_from_every_sixth_view(shared):
    """At a quarter of the resolution; benchmarks/reconstruct.py does it in full."""
    path = shared / "data/ct/tooth/tooth.h5"
    full = reconstruct(path, solver="fbp", size=160)
    assert full.summary["geometry"]["center"] == pytest.approx(296, abs=0.5)
    with h5py.File(path) as file:
        data, flat, dark, angles = (
            file[f"exchange/{name}"][()] for name in ("data", "data_white", "data_dark", "theta")
        )
    keys = {"flat": flat, "dark": dark, "angles": angles[::6], "layout": "projections", "size": 160}
    tv, fbp = (torch.from_numpy(reconstruct(data[::6], solver=name, **keys).image) for name in ("tv", "fbp"))
    truth = torch.from_numpy(full.image)
    assert (psnr(tv, truth) > psnr(fbp, truth) + 3).all()
