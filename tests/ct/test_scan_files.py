"""Data Exchange files as TomoScan writes them, and folders of frames as beamlines leave them."""

import h5py
import numpy as np
import pytest
import tifffile

from proxlab import InputError, reconstruct
from proxlab.io.tiff_folders import frame_files

DEGREES = -30 + np.arange(36) * 5.0
FLAT, DARK = 9000.0, 1200.0
FBP = {"solver": "fbp"}


@pytest.fixture(scope="module")
def counts(rods):
    return (DARK + (FLAT - DARK) * np.exp(-rods().scan(DEGREES)))[:, None].repeat(2, 1)


@pytest.fixture(scope="module")
def expected(counts):
    return reconstruct(counts, flat=FLAT, dark=DARK, angles=DEGREES, layout="projections", **FBP).image


def saved(path, counts, **changes):
    frames = {"data_white": np.full((2, 2, 64), FLAT), "data_dark": np.full((2, 2, 64), DARK)}
    content = {f"exchange/{k}": v for k, v in {"data": counts, "theta": DEGREES, **frames}.items()}
    for name, value in changes.items():
        group = {"flat": "flat_fields", "dark": "dark_fields"}.get(name[:4], "rotation")
        key = f"exchange/{name}"
        content[key if key in content else f"process/acquisition/{group}/{name}"] = value
    with h5py.File(path, "w") as file:
        file.update({key: value for key, value in content.items() if value is not None})
    return path


PLACEHOLDER = np.zeros((1, 2, 64))


@pytest.mark.parametrize(
    "changes",
    [
        {"theta": None, "rotation_start": [-30.0], "rotation_step": [5.0], "num_angles": [40]},
        {"theta": np.zeros(36), "start": -30.0, "step": 5.0},
        {"data_white": PLACEHOLDER, "flat_field_value": [FLAT]},
        {"data_dark": PLACEHOLDER, "dark_field_value": [DARK]},
        {"data_white": None, "data_dark": None, "flat_field_value": FLAT, "dark_field_value": DARK},
        {"flat_field_value": [1.0], "dark_field_value": [0.0], "rotation_start": [7], "rotation_step": [1]},
    ],
)
def test_acquisition_settings_stand_in_for_what_is_missing(tmp_path, counts, expected, changes):
    image = reconstruct(saved(tmp_path / "scan.h5", counts, **changes), **FBP).image
    np.testing.assert_allclose(image, expected, atol=1e-6)


def test_fields_from_another_file(tmp_path, counts, expected):
    scan = saved(tmp_path / "scan.h5", counts, data_white=PLACEHOLDER, data_dark=None)
    other = saved(tmp_path / "other.h5", counts[::-1])
    flats = saved(tmp_path / "flats.h5", np.full((3, 2, 64), FLAT), data_white=None, theta=None)
    for flat in other, flats:
        np.testing.assert_allclose(reconstruct(scan, flat=flat, dark=other, **FBP).image, expected, atol=1e-6)
    with pytest.raises(InputError, match="holds no flat field"):
        reconstruct(other, flat=scan)


@pytest.fixture
def frames(tmp_path, counts):
    for view, frame in enumerate(counts):
        tifffile.imwrite(tmp_path / f"tomo_2_{view}.tif", frame)
    return tmp_path


KEYS = {"angles": "-30:145", "layout": "projections", "dark": DARK, **FBP}


@pytest.mark.parametrize("name", ["tomo_2_180deg.tif", "tomo_2_7 copy.tif", "preview.TIF"])
def test_stray_frames_are_named_with_a_pattern_that_works(frames, counts, expected, name):
    tifffile.imwrite(frames / name, counts[0])
    with pytest.raises(InputError, match=f"stray files: {name}") as refusal:
        reconstruct(frames, flat=FLAT, **KEYS)
    pattern = str(refusal.value).split("'")[1]
    np.testing.assert_allclose(reconstruct(pattern, flat=FLAT, **KEYS).image, expected, atol=1e-6)


def test_frames_named_by_their_angles_are_in_the_order_of_those(tmp_path):
    files = [tmp_path / f"view_{angle}.tif" for angle in (0, 0.25, 0.5, 2, 10)]
    for file in files:
        file.touch()
    assert frame_files("sinogram", tmp_path) == files


def test_a_flat_field_may_lie_among_the_frames(frames, expected):
    tifffile.imwrite(frames / "flat.tif", np.full((2, 64), FLAT))
    np.testing.assert_allclose(
        reconstruct(frames, flat=frames / "flat.tif", **KEYS).image, expected, atol=1e-6
    )


def test_a_missing_frame_needs_a_list_of_angles(frames, rods):
    (frames / "tomo_2_9.tif").unlink()
    with pytest.raises(InputError, match=r"skip after tomo_2_8\.tif"):
        reconstruct(frames, flat=FLAT, **KEYS)
    image = reconstruct(frames, flat=FLAT, **KEYS | {"angles": np.delete(DEGREES, 9)}).image
    assert rods().error(image[0]) < 0.15
