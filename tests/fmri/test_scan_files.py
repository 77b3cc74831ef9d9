"""Headers, sidecars, masks and damaged files."""

import json

import nibabel
import numpy as np
import pytest

from proxlab import InputError, deconvolve
from proxlab.io import bids
from proxlab.io.masks import computed_mask
from proxlab.io.nifti import opened
from proxlab.io.volumes import read_series


@pytest.mark.parametrize(
    ("step", "unit", "sidecar", "expected"),
    [
        (0.735, "sec", None, 0.735),
        (2, "unknown", None, 2),
        (1000, "msec", None, 1),
        (1, "sec", 1, 1),
        (1, "unknown", 2, 2),
        (0, "sec", 2, 2),
        (2000, "sec", 2, 2),
        (0, "sec", None, "TR of 0"),
        (1, "sec", None, "nothing confirms"),
        (1, "unknown", None, "nothing confirms"),
        (2000, "sec", None, "milliseconds would make it 2 s"),
        (2, "msec", None, "implausible"),
        (2, "sec", 2.5, "2.5 s but its header 2 s"),
        (1, "sec", 2, "2 s but its header 1 s"),
        (2, "sec", 2000, "implausible"),
    ],
)
def test_the_tr_is_right_or_asked_for(scan, write, tmp_path, step, unit, sidecar, expected):
    path = write("scan.v2.nii", scan, step, unit)
    if sidecar:
        (tmp_path / "scan.v2.json").write_text(json.dumps({"RepetitionTime": sidecar}))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=f"{expected}.*give tr="):
            deconvolve(path)
        assert deconvolve(path, tr=3, lam=0.1).activity.header.get_zooms()[3] == 3
    else:
        assert deconvolve(path, lam=0.1).summary["tr"] == expected


def test_an_fmriprep_file_finds_its_sidecars_and_mask(scan, write, tmp_path):
    stem, inside = "sub-01/ses-a/func/sub-01_ses-a_task-x_space-T1w", np.zeros((4, 3, 2), np.uint8)
    inside[1:3, 1] = 1
    path = write(f"{stem}_desc-preproc_bold.nii.gz", scan, 0)
    write(f"{stem}_desc-brain_mask.nii.gz", inside)
    write(f"{stem.replace('T1w', 'MNI')}_desc-brain_mask.nii.gz", 1 - inside)
    (tmp_path / "task-x_bold.json").write_text('{"RepetitionTime": 2, "StartTime": 0}')
    (tmp_path / "task-y_bold.json").write_text('{"RepetitionTime": 3}')
    (tmp_path / f"{stem}_desc-preproc_bold.json").write_text('{"StartTime": 0.96}')
    result = deconvolve(path)
    assert result.summary["frame_times"][:2] == [0.96, 2.96]
    np.testing.assert_array_equal(result.lam.get_fdata() > 0, inside)
    assert result.activity.header["toffset"] == np.float32(0.96)
    expected = deconvolve(scan, tr=2, mask=inside, spatial="auto")
    np.testing.assert_array_equal(result.activity.dataobj, expected.activity)


@pytest.mark.parametrize(
    ("name", "tr", "cause"),
    [
        ("example4d.nii.gz", None, "implausible TR of 2000"),
        ("example4d.nii.gz", 2, "2 usable frames are too few"),
        ("example_nifti2.nii.gz", None, "implausible TR of 2000"),
        ("example_nifti2.nii.gz", 2, "2 usable frames are too few"),
        ("anatomical.nii", 2, r"3-D image of shape \(33, 41, 25\)"),
        ("Conte69.MyelinAndCorrThickness.32k_fs_LR.dtseries.nii", None, "TR of 1"),
        ("Conte69.MyelinAndCorrThickness.32k_fs_LR.dtseries.nii", 1, "2 usable frames are too few"),
        ("test-v21_desc-confounds_timeseries.tsv", None, "records no TR"),
        ("test-v21_desc-confounds_timeseries.json", 2, "is not a .nii"),
    ],
)
def test_quirky_files_are_refused_with_their_cause(real, name, tr, cause):
    with pytest.raises(InputError, match=cause):
        deconvolve(real / "header_quirks" / name, tr=tr)


def test_scaled_integers_are_read_rightly(real):
    path = real / "header_quirks" / "functional.nii"
    with opened(path) as image:
        series = read_series(image, path, np.ones(image.shape[:3], bool), 20)
    assert (series.min(), series.max()) == pytest.approx((629.83, 5571.62), abs=0.01)
    result = deconvolve(path)
    assert result.summary["tr"] == 2 and result.summary["voxels"]["solved"] == 17 * 21 * 3
    assert result.fitted.get_fdata().mean() == pytest.approx(3637.41, rel=1e-3)


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
@pytest.mark.parametrize("kept", [0, 100, 0.6, -3])
def test_a_truncated_file_is_named(scan, write, name, kept):
    path = write(name, scan)
    content = path.read_bytes()
    path.write_bytes(content[: kept if isinstance(kept, int) else int(kept * len(content))])
    with pytest.raises(InputError, match=f"{name}.*truncated") as error:
        deconvolve(path)
    assert "\n" not in str(error.value)


def test_a_loaded_image_is_opened_once_and_keeps_its_edited_header(scan, write, monkeypatch):
    image, opens, opener = (
        nibabel.load(write("scan.nii.gz", scan, 0)),
        [],
        nibabel.openers.ImageOpener.__init__,
    )
    image.header["pixdim"][4] = 2
    monkeypatch.setattr("proxlab.io.volumes.BLOCK", 24)

    def counting(self, file, *args, **options):
        opens.append(isinstance(file, str))
        opener(self, file, *args, **options)

    monkeypatch.setattr("nibabel.openers.ImageOpener.__init__", counting)
    result = deconvolve(image, mask=np.ones((4, 3, 2)))
    np.testing.assert_array_equal(result.activity.dataobj, deconvolve(scan, tr=2, spatial="auto").activity)
    assert sum(opens) == 1


def test_a_flipped_bit_is_noticed(scan, write):
    path = write("scan.nii.gz", scan)
    content = bytearray(path.read_bytes())
    content[-40] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        deconvolve(path)


def test_a_shifted_mask_is_on_another_grid(scan, write):
    mask = write("mask.nii", np.ones((4, 3, 2), np.uint8), affine=np.eye(4))
    with pytest.raises(InputError, match="another grid: its affine"):
        deconvolve(write("scan.nii", scan), mask=mask)


@pytest.mark.parametrize("offset", [0, 10_000])
def test_a_computed_mask_drops_air_and_nothing_else(offset):
    noise, head = np.random.default_rng(0).normal(size=(10, 10, 6, 30)), np.zeros((10, 10, 6), bool)
    head[2:8, 3:9, 1:5] = True

    def mask_of(values):
        return computed_mask(nibabel.Nifti1Image(values + offset, np.eye(4)), "scan", 30)

    np.testing.assert_array_equal(mask_of(800 * head[..., None] + 10 * noise), head)
    assert mask_of(noise).all()
    assert mask_of((800 + 100 * noise[..., :1] + 10 * noise) * head[..., None])[head].all()


@pytest.mark.parametrize("decay", [2, 6])
@pytest.mark.parametrize("air", [0, 2])
def test_dim_tissue_far_from_the_coil_is_solved_and_every_voxel_is_counted(write, decay, air):
    random, head = np.random.default_rng(0), np.zeros((18, 10, 2), bool)
    head[1:17, 2:8] = True
    level = (3000 * np.exp(-np.arange(18) / decay) + 80)[:, None, None] * head
    values = level[..., None] * (1 + 0.01 * random.normal(size=(*head.shape, 40)))
    values = np.hypot(*(air * random.normal(size=(2, *values.shape)) + [values, 0 * values]))
    values[..., 20] = np.nan
    result = deconvolve(write("scan.nii", values.astype(np.float32)), lam=0.3)
    np.testing.assert_array_equal(result.lam.get_fdata() > 0, head)
    counts = result.summary["voxels"]
    assert (counts["total"], counts["solved"]) == (head.size, head.sum())
    assert counts["masked_out" if air else "skipped"] == (~head).sum()


SCAN = "sub-1_task-x_run-01_echo-2_part-mag_space-MNI_res-2_desc-preproc_bold.nii"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("sub-1_task-x_run-1_space-MNI_res-2", "sub-1_task-x_run-2_space-MNI_res-2"),
        ("sub-1_task-x_run-01_space-MNI", "sub-1_task-x_space-MNI"),
        ("sub-1_space-MNI", "sub-1_task-x_run-01_space-T1w_res-2"),
    ],
)
def test_a_mask_may_lack_entities_but_not_contradict_them(scan, write, right, wrong):
    inside = (np.arange(24) < 5).reshape(4, 3, 2).astype(np.uint8)
    write(f"{right}_desc-brain_mask.nii", inside)
    write(f"{wrong}_desc-brain_mask.nii", 1 - inside)
    write("sub-1_task-x_run-01_echo-2_part-mag_desc-brain_mask.nii", 1 - inside, affine=np.eye(4))
    counts = deconvolve(write(SCAN, scan), lam=0.3).summary["voxels"]
    assert (counts["solved"], counts["masked_out"]) == (5, 19)


def test_a_masks_resolution_is_a_number_whatever_its_leading_zeros(tmp_path):
    (mask := tmp_path / "sub-1_space-MNI_res-2_desc-brain_mask.nii").touch()
    found = [bids.mask_of(tmp_path / f"sub-1_task-x_space-MNI_res-{res}_bold.nii") for res in ("02", "20")]
    assert found == [mask, None]


def test_two_masks_that_say_different_things_are_refused(scan, write):
    for name in ("sub-1_task-x", "sub-1_run-01"):
        write(f"{name}_desc-brain_mask.nii", np.ones((4, 3, 2), np.uint8))
    with pytest.raises(InputError, match="choose one with mask="):
        deconvolve(write(SCAN, scan))


@pytest.mark.parametrize(
    ("code", "unit"), [(2 + 56, "undefined code 56"), (2 + 32, "hz"), (255, "undefined")]
)
def test_a_bad_unit_of_time_asks_for_the_tr(scan, code, unit):
    image = nibabel.Nifti1Image(scan, np.eye(4))
    image.header["pixdim"][4], image.header["xyzt_units"] = 2, code
    with pytest.raises(InputError, match=rf"xyzt_units\) as .*{unit}.*give tr="):
        deconvolve(image)
    assert deconvolve(image, tr=2, lam=0.3).activity.header.get_xyzt_units()[1] == "sec"
