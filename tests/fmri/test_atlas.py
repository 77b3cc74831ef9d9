"""Region series."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.cifti2 import BrainModelAxis, LabelAxis, SeriesAxis
from nibabel.gifti import GiftiDataArray, GiftiLabel, GiftiLabelTable, GiftiMetaData

from proxlab import InputError, deconvolve
from proxlab.apps.deconvolve.sources import read_source

LABELS = np.array([0, 2, 5, 5], np.int16).repeat(6).reshape(4, 3, 2)
EVERYWHERE = np.ones((4, 3, 2))


def regions(bold, atlas, mask=None):
    return read_source(bold, mask, 2, atlas=atlas).layout.table


def test_regions_are_named_and_deconvolved_as_a_table(scan, write, tmp_path):
    atlas = write("atlas-x_space-MNI_res-2_dseg.nii.gz", LABELS)
    (tmp_path / "atlas-x_dseg.tsv").write_text(
        "color\tindex\tname\n#781180\t5\t7Networks_1\n\t\t\n#000000\t0\tair\n"
    )
    (tmp_path / "atlas-y_dseg.tsv").write_text("index\tname\n2\tanother\n")
    result = deconvolve(write("scan.nii", scan), atlas=atlas, lam=0.1)
    means = {"region_2": scan[1].mean((0, 1), float), "7Networks_1": scan[2:].mean((0, 1, 2), float)}
    pd.testing.assert_frame_equal(result.activity, deconvolve(pd.DataFrame(means), tr=2, lam=0.1).activity)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_a_region_is_the_mean_of_its_whole_voxels_in_the_mask(seed):
    random = np.random.default_rng(seed)
    values = random.normal(100, 1, (5, 4, 3, 12)).astype(np.float32)
    labels, mask = random.integers(0, 25, (5, 4, 3), np.int16), random.random((5, 4, 3)) < 0.7
    values[0, 0, 0, 3], values[1, 1, 1], values[..., 0] = np.nan, 0, np.nan
    table = regions(*(nibabel.Nifti1Image(array, np.eye(4)) for array in (values, labels)), mask)
    mask[0, 0, 0] = mask[1, 1, 1] = False
    assert list(table) == [f"region_{number}" for number in np.unique(labels) if number]
    assert table.iloc[0].isna().all()
    for name, series in table[1:].items():
        members = values[mask & (labels == int(name[7:])), 1:]
        np.testing.assert_allclose(series, members.mean(0, float) if len(members) else 0)


def test_an_atlas_on_another_grid_gives_nilearns_series(scan):
    from nilearn.image import resample_to_img
    from nilearn.regions import img_to_signals_labels, img_to_signals_maps

    image, random = nibabel.Nifti1Image(scan, np.diag([2, 2, 2, 1])), np.random.default_rng(0)
    flipped = nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [7.2, -0.7, -0.8])
    for values, interpolation, signals in [
        (random.integers(0, 4, (9, 7, 5), np.int16), "nearest", img_to_signals_labels),
        (random.random((9, 7, 5, 3), np.float32), "linear", img_to_signals_maps),
    ]:
        atlas = nibabel.Nifti1Image(values, flipped)
        moved = resample_to_img(atlas, image, interpolation, force_resample=True, copy_header=True)
        np.testing.assert_allclose(regions(image, atlas, EVERYWHERE), signals(image, moved)[0], rtol=1e-4)


@pytest.mark.parametrize("first", [0, 1])
def test_maps_are_named_whether_their_table_counts_from_0_or_1(scan, write, tmp_path, first):
    atlas = write("atlas-x_probseg.nii", np.stack([LABELS == 2, LABELS == 5], -1).astype(np.float32))
    (tmp_path / "atlas-x_probseg.tsv").write_text(f"index\tname\n{first}\ta\n{first + 1}\tb\n")
    table = regions(write("scan.nii", scan), atlas)
    assert list(table) == ["a", "b"]
    np.testing.assert_allclose(table.a, scan[1].mean((0, 1), float))


def test_a_dlabel_is_matched_vertex_by_vertex(scan):
    series, voxels = (
        scan.reshape(24, 80),
        BrainModelAxis.from_mask(np.ones((2, 2, 1)), "thalamus_left", np.eye(4)),
    )

    def cortex(vertices, size=20):
        left, right = (BrainModelAxis.from_surface(vertices, size, f"Cortex{s}") for s in ("Left", "Right"))
        return left + right

    image = nibabel.Cifti2Image(series.T, (SeriesAxis(0, 2, 80), cortex(np.arange(10) * 2) + voxels))
    names = LabelAxis(["map"], {n: (name, (0, 0, 0, 0)) for n, name in enumerate(["???", "L", "R", "deep"])})
    labels = np.array([[3, 0, 0, 0] + [1] * 5 + [0] * 15 + [0] * 16 + [2] * 4], np.float32)
    table = regions(image, nibabel.Cifti2Image(labels, (names, voxels + cortex(np.arange(20)))))
    assert list(table) == ["L", "R", "deep"]
    np.testing.assert_allclose(table.T, [series[:3].mean(0, float), series[18:20].mean(0, float), series[20]])
    with pytest.raises(InputError, match="another mesh"):
        regions(image, nibabel.Cifti2Image(labels[:, 4:], (names, cortex(np.arange(20), 30))))


def test_gifti_labels_must_be_of_the_same_hemisphere(scan):
    def surface(arrays, side, **more):
        meta = GiftiMetaData(AnatomicalStructurePrimary=side)
        return nibabel.GiftiImage(darrays=list(map(GiftiDataArray, arrays)), meta=meta, **more)

    names, series = GiftiLabelTable(), scan.reshape(24, 80)
    names.labels.append(GiftiLabel(5))
    names.labels[0].label = "V1"
    atlas = surface([LABELS.ravel().astype(np.int32)], "CortexLeft", labeltable=names)
    np.testing.assert_allclose(regions(surface(series.T, "CortexLeft"), atlas).V1, series[12:].mean(0, float))
    with pytest.raises(InputError, match="CortexLeft, but the scan of CortexRight"):
        regions(surface(series.T, "CortexRight"), atlas)


def test_an_atlas_that_cannot_serve_is_refused_with_its_cause(scan, write, tmp_path):
    bold = write("sub-1_space-T1w_bold.nii", scan)
    (tmp_path / "commas.tsv").write_text("index,name\n2,a\n")
    for source, atlas, cause in [
        (bold, write("tpl-MNI152_dseg.nii", LABELS), "space MNI152, but the scan in T1w"),
        (bold, write("halves.nii", LABELS / 2), "not whole numbers"),
        (bold, write("empty.nii", 0 * LABELS), "has 0 regions"),
        (bold, write("commas.nii", LABELS), "index and name, between tabs"),
        (scan, write("good.nii", LABELS), "needs a NIfTI or AFNI scan"),
        (bold, LABELS, "must be a file or a nibabel image"),
        *(
            (bold, write(f"far{far}.nii", LABELS, affine=np.eye(4) + np.eye(4, k=3) * far), "scan's space")
            for far in (-900, 900)
        ),
    ]:
        with pytest.raises(InputError, match=cause):
            regions(source, atlas)
