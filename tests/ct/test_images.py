"""data=ct_images: what each file is, what its values mean, and whose it is."""

import io
import tarfile
from pathlib import PurePath

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, encaps, uid

from proxlab.data.imaging.ct_files import read_slices
from proxlab.data.imaging.ct_images import CTImages
from proxlab.data.imaging.ct_patients import Origin, patients_of
from proxlab.errors import InputError

CORONAL = [1, 0, 0, 0, 0, -1]


@pytest.fixture(scope="module")
def chest(shared):
    """A real slice in Hounsfield units, at every fourth pixel."""
    with tarfile.open(shared / "data/ct/lidc_idri/dicom.tar.bz2") as tar:
        scan = pydicom.dcmread(tar.extractfile(next(member for member in tar if member.isfile())))
    return np.maximum(scan.pixel_array[::4, ::4] + int(scan.RescaleIntercept), -1024).astype(np.int16)


def dataset(**tags):
    (made := Dataset()).update(tags)
    return made


def dicom(hounsfield, without=(), **tags):
    scan = dataset(Modality="CT", PatientID="P", RescaleSlope=1, RescaleIntercept=-1024)
    scan.set_pixel_data((hounsfield + 1024).astype(np.int16), "MONOCHROME2", 16)
    scan.update({"SOPClassUID": uid.CTImageStorage, "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]} | tags)
    for tag in without:
        del scan[tag]
    scan.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


def encoded(name, values):
    if name.endswith(".nii"):
        return nibabel.Nifti1Image(values.T[..., None], np.diag([-1, -1, 1, 1])).to_bytes()
    if name.endswith(".dcm"):
        return dicom(values)
    Image.fromarray(values).save(stream := io.BytesIO(), {"png": "PNG", "tif": "TIFF"}[name[-3:]])
    return stream.getvalue()


def image_of(name, values, offset=None):
    return read_slices(PurePath(name), encoded(name, values), offset).images[0]


def put(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


def counts(folder, **keys):
    data = CTImages(path=folder, size=16, **keys)
    assert len(data.splits.test)
    return dict(data.counts)


@pytest.mark.parametrize(
    ("name", "offset", "dtype"),
    [
        ("a.tif", 0, "i2"),
        ("a.tif", 0, "f4"),
        ("a.png", 32768, "u2"),
        ("a.png", 1024, "u2"),
        ("a.tif", 32768, "u2"),
        ("a.nii", 1024, "i2"),
        ("a.nii", 32768, "u2"),
    ],
)
def test_hounsfield_units_give_dicoms_image_in_any_format(chest, name, offset, dtype):
    values = (chest.astype(int) + offset).astype(dtype)
    np.testing.assert_allclose(image_of(name, values), image_of("a.dcm", chest), atol=1e-6)


def test_stored_values_with_padding_are_not_taken_for_hounsfield_units(chest):
    stored = chest + 1024
    stored[:10] = -2000
    np.testing.assert_allclose(image_of("a.tif", stored), image_of("a.dcm", chest), atol=1e-6)


@pytest.mark.parametrize("name", ["a.nii", "a.tif"])
@pytest.mark.parametrize(
    ("low", "high", "offset"),
    [
        (-200, 300, 0),
        (-20, 400, 0),
        (0, 80, 0),
        (-1000, 150, 0),
        (-1000, 1000, 0),
        (-1000, 2000, 0),
        (-600, 3000, 0),
        (-200, 300, 32768),
        (-1024, 3071, 9000),
    ],
)
def test_windows_and_unknown_offsets_are_refused_until_told(chest, name, low, high, offset):
    windowed = chest.clip(low, high)
    values = (windowed.astype(int) + offset).astype("f4")
    with pytest.raises(InputError, match=rf"{name} holds .* data\.hounsfield_offset"):
        image_of(name, values)
    np.testing.assert_allclose(image_of(name, values, offset), image_of("a.dcm", windowed), atol=1e-6)


@pytest.mark.parametrize("limit", [1000, 1024])
def test_a_window_that_cuts_two_pixels_of_a_large_slice_is_refused(chest, limit):
    large = chest.repeat(4, 0).repeat(4, 1).clip(min=-limit)
    large[large >= limit] = 0
    assert image_of("a.tif", large).shape == (362, 362)
    large[256, 256:258] = limit
    with pytest.raises(InputError, match="bone cut off"):
        image_of("a.tif", large)


@pytest.mark.parametrize(("peak", "dtype"), [(1, "f4"), (255, "u1"), (65535, "u2")])
def test_plain_attenuation_stays_as_it_is(chest, peak, dtype):
    values = ((chest + 1024.0) / (chest.max() + 1024.0) * peak).astype(dtype)
    np.testing.assert_array_equal(image_of("a.png" if peak > 1 else "a.tif", values), values.T)


def test_enhanced_ct_has_a_rescale_for_each_frame(chest):
    frames = [
        dataset(PixelValueTransformationSequence=[dataset(RescaleSlope=1, RescaleIntercept=intercept)])
        for intercept in (-1024, -1124)
    ]
    tags = {"SOPClassUID": uid.EnhancedCTImageStorage, "without": ["RescaleSlope", "RescaleIntercept"]}
    own = dicom(np.stack([chest, chest + 100]), PerFrameFunctionalGroupsSequence=frames, **tags)
    common = dicom(np.stack([chest, chest]), SharedFunctionalGroupsSequence=frames[:1], **tags)
    for content in (own, common):
        np.testing.assert_array_equal(
            read_slices(PurePath("a"), content).images, [image_of("a.dcm", chest)] * 2
        )


ENCODERS = {
    uid.JPEGLosslessSV1: lambda stored, bits: imagecodecs.ljpeg_encode(stored, bitspersample=bits),
    uid.JPEGLSLossless: lambda stored, bits: imagecodecs.jpegls_encode(stored),
    uid.JPEG2000Lossless: lambda stored, bits: imagecodecs.jpeg2k_encode(stored, codecformat="j2k"),
}


@pytest.mark.parametrize(
    ("syntax", "bits"), [*((syntax, 16) for syntax in ENCODERS), (uid.JPEGLosslessSV1, 13)]
)
def test_compressed_dicom(chest, syntax, bits):
    scan = pydicom.dcmread(io.BytesIO(dicom(chest, RescaleIntercept=0, BitsStored=bits, HighBit=bits - 1)))
    # The values are signed, and JPEG keeps their bits alone.
    scan.PixelData = encaps.encapsulate([bytes(ENCODERS[syntax](chest.view("u2") & (2**bits - 1), bits))])
    scan.file_meta.TransferSyntaxUID = syntax
    scan.save_as(packed := io.BytesIO())
    (image,) = read_slices(PurePath("a"), packed.getvalue()).images
    np.testing.assert_array_equal(image, image_of("a.dcm", chest))
    with pytest.raises(InputError, match="truncated"), pytest.warns(UserWarning, match="End of file"):
        read_slices(PurePath("a"), packed.getvalue()[:-500])


def test_what_is_no_slice_is_skipped_and_counted(chest, tmp_path):
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
    organs = np.digitize(chest, [-500, 200]).astype("u1")
    for number in range(3):
        put(tmp_path, f"imagesTr/lung_{number}.nii", encoded("a.nii", chest + number))
    others = {
        "labelsTr/lung_0.nii": encoded("a.nii", organs),
        "lung_1_organs.nii": encoded("a.nii", organs),
        "lung_2_mask.png": encoded("a.png", np.random.default_rng(0).integers(0, 256, (32, 32), "u1")),
        "mip": dicom(chest, ImageType=["DERIVED", "SECONDARY", "MIP"]),
        "slab": dicom(chest, SeriesDescription="Lung MIP 10mm"),
        "screen": dicom(chest, ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"]),
        "viewer.png": encoded("a.png", np.random.default_rng(0).integers(0, 256, (32, 32, 3), "u1")),
        "coronal": dicom(chest, ImageOrientationPatient=CORONAL),
        "front.nii": nibabel.Nifti1Image(chest[:, None], np.eye(4)).to_bytes(),
        "dose": dicom(chest, without=["RescaleIntercept"], **capture),
        "capture": dicom(chest, **capture),
        "iodine": dicom(chest, RescaleType="MGML"),
    }
    for name, content in others.items():
        put(tmp_path, name, content)
    assert counts(tmp_path) == {"train": 1, "val": 1, "test": 1} | {
        "label maps": 3,
        "projections and screen saves": 4,
        "images that are not axial": 2,
        "reports and other captures": 2,
        "maps that are not in Hounsfield units": 1,
    }


def test_drawings_alone_are_the_data(tmp_path):
    for number in range(3):
        put(tmp_path, f"disc{number}.png", encoded("a.png", 255 * np.tri(16, k=number, dtype="u1")))
    assert counts(tmp_path) == {"train": 1, "val": 1, "test": 1}


@pytest.mark.parametrize("patient_id", ["", "ANONYMOUS", "No ID", "000000"])
@pytest.mark.parametrize(
    ("layout", "study"),
    [
        ("{name}/series{series}/1", ""),
        ("export/{name}/scan {series}/1", "1.{number}.{series}"),
        ("series{number}{series}/1", "1.{number}"),
        ("IM{series}{number}", "1.{number}"),
    ],
)
def test_dicom_without_an_id_is_split_by_top_folder_or_study(chest, tmp_path, patient_id, layout, study):
    for number, name in enumerate(["ann", "bob", "cy", "dee", "eve"]):
        for series in range(3):
            keys = {"name": name, "number": number + 1, "series": series}
            tags = {"PatientID": patient_id, "StudyInstanceUID": study.format(**keys)}
            put(tmp_path, layout.format(**keys), dicom(chest[::4, ::4] + 3 * number + series, **tags))
    # Were each series a patient, a share of 0.3 would be 4 slices.
    assert counts(tmp_path, test_share=0.3) == {"train": 6, "val": 3, "test": 6}


@pytest.mark.parametrize(
    ("layout", "tags"),
    [
        ("{}.dcm", {"PatientID": ""}),
        ("{}/1.dcm", {"PatientID": "", "StudyInstanceUID": "1.2"}),
        ("{}/1.dcm", {"PatientID": "TRIAL7"}),
    ],
)
def test_patients_that_cannot_be_told_apart_are_refused_until_told(chest, tmp_path, layout, tags):
    for number, name in enumerate(["ann", "bob", "cy"]):
        put(tmp_path, layout.format(name), dicom(chest + number, **tags))
    with pytest.raises(InputError, match=r"data\.patient_by="):
        counts(tmp_path)
    assert counts(tmp_path, patient_by="file") == {"train": 1, "val": 1, "test": 1}
    assert counts(tmp_path, n_train=0)["test"] == 3


def test_one_study_under_one_id_is_one_patient(chest, tmp_path):
    for number in range(3):
        put(tmp_path, f"kernel{number}/1", dicom(chest + number, StudyInstanceUID="1.2"))
    assert counts(tmp_path) == {"train": 0, "val": 0, "test": 3}


@pytest.mark.parametrize(
    "layout",
    [
        "{name}/phase{part}.nii",
        "{name}/series{part}/1.png",
        "imagesTr/lung_00{number}_000{part}.nii.gz",
        "train/patient{number}_slice{part}.png",
        "00000{number}_0{part}_01/109.png",
        "ses-{part}/sub-{name}_ct.nii",
        "{name}_series{part}.tif",
        "{name}_{part}.nii",
        "study1_P0{number}_{part}.nii",
        "S0{number}R{part}.nii",
        "timepoint{part}/{name}.nii",
        "{dose}_dose/L0{number}/1.png",
    ],
)
def test_names_tie_a_patients_files_together(layout):
    paths = [
        PurePath(layout.format(name=name, number=number, part=part, dose=dose))
        for number, name in enumerate(["ann", "bob", "cy"], 1)
        for part, dose in ((1, "full"), (2, "low"))
    ]
    patients = patients_of([Origin(p, "nifti" if ".nii" in p.name else "picture") for p in paths], None, True)
    assert patients[::2] == patients[1::2] and len(set(patients)) == 3


def test_numbered_scans_of_a_few_organs_are_each_a_patient():
    paths = [PurePath(f"{organ}_{number}.nii") for organ in ("lung", "liver", "colon") for number in range(9)]
    assert len(set(patients_of([Origin(path, "nifti") for path in paths], None, True))) == len(paths)


def test_a_converted_copy_is_its_patients_and_is_excluded_with_them(chest, tmp_path):
    for number in range(4):
        put(tmp_path, f"dicom/{number}", dicom(chest + number, PatientID=f"P{number}"))
        put(tmp_path, f"nifti/P{number}.nii", encoded("a.nii", chest + 9 + number))
    assert counts(tmp_path, exclude=["P0"]) == {
        "files of excluded patients": 2,
        "train": 2,
        "val": 2,
        "test": 2,
    }


@given(st.lists(st.sampled_from("abcde"), min_size=3, max_size=8), st.sampled_from([None, 2]))
def test_an_npz_never_has_a_patient_in_two_splits(tmp_path, patients, n_train):
    levels = np.array([ord(patient) / 200 for patient in patients], "f4")
    np.savez(tmp_path / "a.npz", image=levels[:, None, None] * np.ones((8, 8)), patient=patients)
    data = CTImages(path=tmp_path / "a.npz", n_train=n_train)
    try:
        _, val, test = data.splits
    except InputError as refusal:
        scattered = {p for p in patients if p * patients.count(p) not in "".join(patients)}
        assert "leaves no" in str(refusal) or str(refusal).split()[1] in scattered
    else:
        seen = [
            set(levels[data.training_rows.numpy()]),
            *(set(s.truth[:, 0, 0].numpy()) for s in (val, test)),
        ]
        assert sum(map(len, seen)) == len(set(patients))
