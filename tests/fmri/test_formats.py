"""GIFTI, parcellated CIFTI and AFNI files, and detections in every form."""

import gzip
import re

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import BrainModelAxis, ParcelsAxis, SeriesAxis
from nibabel.gifti import GiftiDataArray

from proxlab import InputError, deconvolve
from proxlab.apps.deconvolve.sources import read_source

pytestmark = pytest.mark.usefixtures("no_pictures")


def mesh(arrays, step="2000"):
    return nibabel.GiftiImage(darrays=[GiftiDataArray(array, meta={"TimeStep": step}) for array in arrays])


def parcels(series):
    brain = BrainModelAxis.from_surface(np.arange(len(series)), len(series), "CortexLeft")
    named = ParcelsAxis.from_brain_models([(f"p{i}", brain[i : i + 1]) for i in range(len(series))])
    return nibabel.Cifti2Image(series.T, (SeriesAxis(0, 2, series.shape[1]), named))


@pytest.mark.parametrize(("step", "one_array"), [("2000", False), ("2", True)])
def test_gifti_in_and_out(scan, tmp_path, step, one_array):
    series, file = scan.reshape(24, 80), tmp_path / "sub-1_hemi-R_bold.func.gii"
    mesh([series] if one_array else series.T, step).to_filename(file)
    expected = deconvolve(series, tr=2, lam=0.1).activity
    np.testing.assert_array_equal(deconvolve(nibabel.load(file), lam=0.1).activity.agg_data(), expected)
    deconvolve(file, lam=0.1).save(tmp_path / "out")
    saved = nibabel.load(tmp_path / "out" / "activity.func.gii")
    np.testing.assert_array_equal(saved.agg_data(), expected)
    assert saved.darrays[0].meta["TimeStep"] == step
    assert saved.meta["AnatomicalStructurePrimary"] == "CortexRight"
    np.testing.assert_allclose(nibabel.load(tmp_path / "out" / "lam.shape.gii").agg_data(), [0.1] * 24)


def test_a_real_gifti_file_is_read_and_bad_ones_are_named(real, tmp_path):
    file = real / "formats" / "task.func.gii"
    np.testing.assert_array_equal(read_source(file, None, 2).series.T, nibabel.load(file).agg_data())
    (tmp_path / "cut.gii").write_bytes(file.read_bytes()[:9000])
    (tmp_path / "other.gii").write_text("<html></html>")
    surface = nibabel.GiftiImage(darrays=[GiftiDataArray(np.ones((9, 3), np.float32), "pointset")])
    for source, cause in [
        (file, "TR of 0.*give tr="),
        (tmp_path / "cut.gii", "cut.gii is truncated"),
        (tmp_path / "other.gii", "other.gii holds no GIFTI data"),
        (surface, "pointset array, not a series"),
        (mesh([np.ones(size, np.float32) for size in (3, 4)]), "one value for each vertex"),
    ]:
        with pytest.raises(InputError, match=cause):
            deconvolve(source)


def test_a_ptseries_keeps_its_parcels(scan, tmp_path):
    image = parcels(scan[0, 0])
    image.to_filename(tmp_path / "a.ptseries.nii")
    deconvolve(tmp_path / "a.ptseries.nii", lam=0.1).save(tmp_path / "out")
    saved, lam = (
        nibabel.load(tmp_path / "out" / name) for name in ("fitted.ptseries.nii", "lam.pscalar.nii")
    )
    assert saved.header.get_axis(1) == lam.header.get_axis(1) == image.header.get_axis(1)
    assert (saved.nifti_header["intent_code"], lam.nifti_header["intent_code"]) == (3004, 3008)
    np.testing.assert_array_equal(saved.get_fdata().T, deconvolve(scan[0, 0], tr=2, lam=0.1).fitted)


@pytest.mark.parametrize("ending", [".HEAD", ".BRIK.gz", ".BRIK", "", "."])
def test_a_real_afni_pair_is_read_by_any_of_its_names(real, ending):
    image = nibabel.load(real / "formats" / "example4d+orig.HEAD")
    series, layout, *_ = read_source(
        real / "formats" / f"example4d+orig{ending}", np.ones(image.shape[:3]), None
    )
    np.testing.assert_array_equal(layout.series(series.__getitem__).dataobj, image.dataobj)
    assert layout.timing.tr == 3


def test_afni_keeps_its_scales_and_unit_of_time_and_is_answered_in_nifti(real, scan, tmp_path, monkeypatch):
    monkeypatch.setattr("proxlab.io.volumes.BLOCK", 24 * 7)
    scales = np.where(np.arange(80) % 2, 0.25, 0.125)
    stored, head = (scan / scales).astype("<i2"), (real / "formats" / "example4d+orig.HEAD").read_text()
    for name, values in {
        "DATASET_RANK": [3, 80],
        "DATASET_DIMENSIONS": [4, 3, 2],
        "BRICK_TYPES": [1] * 80,
        "BRICK_FLOAT_FACS": scales,
        "TAXIS_NUMS": [80, 0, 77001],
        "TAXIS_FLOATS": [0, 2000],
    }.items():
        attribute = f"name = {name}\ncount = {len(values)}\n{' '.join(map(str, values))}\n\n"
        head = re.sub(rf"(?s)name *= {name}\n.*?\n\n", attribute, head)
    (file := tmp_path / "run+orig.HEAD").write_text(head)
    packed = gzip.compress(stored.tobytes("F"))
    (brik := tmp_path / "run+orig.BRIK.gz").write_bytes(packed)
    expected = deconvolve((stored * scales).astype(np.float32), tr=2, lam=0.1).activity
    np.testing.assert_array_equal(deconvolve(nibabel.load(file), lam=0.1).activity.dataobj, expected)
    deconvolve(file, lam=0.1).save(tmp_path / "out")
    saved = nibabel.load(tmp_path / "out" / "activity.nii.gz")
    np.testing.assert_array_equal(saved.dataobj, expected)
    np.testing.assert_allclose(saved.affine, nibabel.load(file).affine, atol=1e-4)
    assert saved.header.get_zooms() == (3, 3, 3, 2) and saved.header["sform_code"] == 1
    for content in (packed[:900], packed[:-8] + bytes(8)):
        brik.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            deconvolve(file)


def test_every_form_writes_its_detections_as_whole_numbers(scan, write, tmp_path):
    def values(file):
        return np.asarray(nibabel.load(file).dataobj)

    series = scan[0, 0]
    signs = deconvolve(series, tr=2, lam=0.1).detections.T
    assert [column[column != 0].tolist() for column in signs.T] == [[1, -1, 1, -1]] * 2
    axes = SeriesAxis(0, 2, 80), BrainModelAxis.from_surface(np.arange(2), 2, "CortexLeft")
    for source, ending, read, dtype in [
        (write("a.nii", scan[:1, :1]), "nii.gz", lambda file: values(file)[0, 0].T, np.int8),
        (nibabel.Cifti2Image(series.T, axes), "dtseries.nii", values, np.int8),
        (parcels(series), "ptseries.nii", values, np.int8),
        (mesh(series.T), "func.gii", lambda file: nibabel.load(file).agg_data().T, np.int32),
        (pd.DataFrame(series.T), "tsv", lambda file: pd.read_csv(file, sep="\t").to_numpy(), np.int64),
        (series, "npy", lambda file: np.load(file).T, np.int8),
    ]:
        deconvolve(source, tr=2, lam=0.1).save(out := tmp_path / ending)
        np.testing.assert_array_equal(read(out / f"detections.{ending}"), signs.astype(dtype), strict=True)


def test_the_fit_is_the_convolution_for_any_range_of_frames(scan):
    result = deconvolve(np.tile(scan[0, 0], 3).astype(float), tr=1.1, lam=0.1)
    expected = result.design.convolved(result.activity).T
    for frames in (slice(0, 240), slice(0, 1), slice(7, 90), slice(200, 240)):
        np.testing.assert_allclose(result.fitted_at(frames), expected[frames], rtol=1e-12)
