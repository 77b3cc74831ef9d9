import csv
import hashlib
import io
import json
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path, PurePath

import h5py
import nibabel
import numpy as np
import pydicom
import pytest
import torch
from PIL import Image

from proxlab.data.imaging.ct_files import files_under, read_slices
from proxlab.data.imaging.ct_images import CTImages
from proxlab.data.imaging.ellipses import Ellipses, _paint
from proxlab.data.imaging.lodopab import LoDoPaB
from proxlab.data.imaging.lodopab_download import download
from proxlab.errors import InputError
from proxlab.problems.imaging import psnr
from proxlab.solvers.ct.fbp import FBP


def first_batch(data, n=4):
    return next(data.batches(n, np.random.default_rng(0)))


def test_ellipses_are_seeded_and_their_splits_differ():
    a, b, other = (Ellipses(size=32, seed=seed) for seed in (1, 1, 2))
    assert a.fingerprint() == b.fingerprint() != other.fingerprint()
    assert not torch.equal(a.splits.val.truth, a.splits.test.truth)
    assert (a.splits.test.truth.amin((1, 2)) == 0).all() and (a.splits.test.truth.amax((1, 2)) == 1).all()


def test_views_and_noise_are_as_asked():
    test = Ellipses(size=32, views=45, noise=0.03).splits.test
    clean = test.problem.operator(test.truth)
    assert clean.shape[1] == 45
    assert (test.problem.x / clean)[clean > 0].std() == pytest.approx(0.03, rel=0.03)


@pytest.mark.parametrize("paint", [_paint, _paint.py_func])
def test_an_ellipse_covers_the_points_of_its_equation(paint):
    image = np.zeros((40, 40), np.float32)
    paint(image, np.array([2.0]), np.array([[1.3, 0.3]]), np.array([[0.2, -0.4]]), np.array([0.7]))
    x, y = np.meshgrid(np.linspace(-1, 1, 40) - 0.2, np.linspace(-1, 1, 40) + 0.4, indexing="ij")
    along, across = x * np.cos(0.7) + y * np.sin(0.7), y * np.cos(0.7) - x * np.sin(0.7)
    np.testing.assert_array_equal(image, 2 * ((along / 1.3) ** 2 + (across / 0.3) ** 2 <= 1))


@pytest.mark.parametrize("collection", ["tcga_lung", "lidc_idri", "lung_pet_ct_dx"])
def test_dicom_slope_intercept_and_padding(shared, collection):
    folder = shared / "data/ct" / collection
    index = {row["file"]: row for row in csv.DictReader((folder / "index.csv").read_text().splitlines())}
    for name, content in files_under(folder / "dicom.tar.bz2"):
        row, slices = index.pop(name.name), read_slices(name, content)
        stored = pydicom.dcmread(io.BytesIO(content)).pixel_array[75:-75, 75:-75].T
        hounsfield = np.maximum(stored * float(row["rescale_slope"]) + float(row["rescale_intercept"]), -1024)
        assert slices.origin.name == row["patient"]
        np.testing.assert_allclose(
            slices.images[0], np.clip((20 + 0.01998 * hounsfield) / 81.35858, 0, 1), atol=1e-5
        )
    assert not index


def dicom(patient, stored, **tags):
    scan = pydicom.Dataset()
    scan.set_pixel_data(stored.astype(np.int16), "MONOCHROME2", 16)
    scan.SOPClassUID = pydicom.uid.CTImageStorage
    scan.update({"PatientID": patient, "Modality": "CT", "RescaleSlope": 2, "RescaleIntercept": -1000} | tags)
    scan.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


@pytest.fixture
def clinic(tmp_path):
    """Six patients of three slices each. A patient's slices are alike, and unlike the others'."""
    for patient in range(6):
        stored = np.random.default_rng(patient).integers(0, 900, (23, 23))
        for number in range(3):
            (tmp_path / f"IM{number}{patient}").write_bytes(dicom(f"P{patient}", stored))
    return tmp_path


def test_padding_is_air():
    image = read_slices(PurePath("a"), dicom("P", np.repeat([[-2000, 500]] * 8, 4, 1))).images[0]
    assert image[0, 0] == 0 and image[-1, 0] == pytest.approx(20 / 81.35858)


def test_stray_files_are_skipped_and_counted(clinic, caplog):
    (clinic / "notes.txt").write_text("not an image")
    (clinic / "._scan.png").write_bytes(b"\0\5\26\7")
    (clinic / "scout.dcm").write_bytes(
        dicom("P0", np.eye(23), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    )
    (clinic / "mr.dcm").write_bytes(dicom("P0", np.eye(23), Modality="MR"))
    data = CTImages(path=clinic, size=16, exclude=["P5"])
    assert len(data.splits.test) == 3
    counts = dict(zip(*data.tables()["inputs"].values(), strict=True))
    assert counts == {"stray files": 4, "files of excluded patients": 3, "train": 9, "val": 3, "test": 3}
    assert "4 stray files" in caplog.text


@pytest.mark.parametrize("n_train", [None, 7, 15])
def test_no_patient_is_in_two_splits(clinic, n_train):
    data = CTImages(path=clinic, size=16, n_train=n_train, augment=False)
    parts = first_batch(data, 200), data.splits.val, data.splits.test
    seen = [{image.numpy().tobytes() for image in part.truth} for part in parts]
    assert sum(map(len, seen)) == len(set.union(*seen)) == 6


def test_augmented_images_vary_and_keep_a_peak_of_1(clinic):
    truth = first_batch(CTImages(path=clinic, size=16), 30).truth
    assert len(truth.unique(dim=0)) == 30 and (truth.amax((1, 2)) == 1).all() and truth.min() >= 0


def test_a_damaged_slice_is_named(clinic):
    (clinic / "IM00").write_bytes((clinic / "IM00").read_bytes()[:-100])
    with pytest.raises(InputError, match="IM00"):
        _ = CTImages(path=clinic).splits


def test_every_format_gives_the_same_slice(tmp_path):
    hounsfield = np.random.default_rng(0).integers(-500, 500, (23, 23)) * 2
    expected = read_slices(PurePath("a"), dicom("P", hounsfield / 2 + 500)).images[0]
    nibabel.Nifti1Image(hounsfield.T[..., None].astype(np.int16), np.diag([-1, -1, 1, 1])).to_filename(
        tmp_path / "a.nii.gz"
    )
    Image.fromarray(expected.T.copy()).save(tmp_path / "B.TIF")
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("scan/1", dicom("P", hounsfield / 2 + 500))
    images = [read_slices(*file).images[0] for file in files_under(tmp_path)]
    np.testing.assert_allclose(images, [expected] * 3, atol=1e-6)


@pytest.mark.parametrize("n_train", [0, 5])
def test_an_npz_is_split_by_rows_and_keeps_its_sinograms(shared, reference, n_train):
    problem, truth, _ = reference["chest"]
    train, val, test = CTImages(path=shared / "reference/chest.npz", n_train=n_train).splits
    assert len(train) + len(val) == n_train and test.problem.operator.equals(problem.operator)
    assert torch.equal(test.truth, truth[n_train:]) and torch.equal(test.problem.x, problem.x[n_train:])


@pytest.mark.parametrize("keys", [{"views": 45}, {"noise": 0.03}])
def test_other_views_or_noise_than_the_files_need_simulate(shared, keys):
    path = shared / "reference/chest.npz"
    with pytest.raises(InputError, match="simulate=true"):
        _ = CTImages(path=path, **keys).splits
    test = CTImages(path=path, simulate=True, **keys).splits.test
    clean = test.problem.operator(test.truth)
    assert clean.shape[1] == keys.get("views", 30)
    assert (test.problem.x - clean).norm() / clean.norm() == pytest.approx(keys.get("noise", 0.015), rel=0.05)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"picture": np.ones((4, 8, 8))}, "no array 'image'"),
        ({"image": np.ones((4, 8, 9))}, "size, size"),
        ({"image": np.full((4, 8, 8), np.nan)}, "NaN"),
        ({"image": np.full((4, 8, 8), 255)}, "scale it"),
        ({"image": np.ones((4, 8, 8)), "sinogram": np.ones((3, 5, 13))}, "3 entries for 4"),
        ({"image": np.ones((4, 8, 8)), "sinogram": np.ones((4, 5, 13))}, "does not match"),
        ({"image": np.ones((4, 8, 8)), "patient": np.array(list("abab"))}, "sort the rows"),
        ({"image": np.ones((2, 8, 8))}, "leaves no"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        _ = CTImages(path=tmp_path / "a.npz", n_train=2).splits


def write_part(folder, name, files, zipped):
    for number, rows in enumerate(files):
        with h5py.File(content := io.BytesIO(), "w") as file:
            file["data"] = np.asarray(rows, np.float32)
        if zipped:
            with zipfile.ZipFile(folder / f"{name}.zip", "a", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(f"{name}_{number:03d}.hdf5", content.getvalue())
        else:
            (folder / f"{name}_{number:03d}.hdf5").write_bytes(content.getvalue())


@pytest.mark.parametrize("zipped", [False, True])
def test_lodopabs_padding_adds_no_blank_images(tmp_path, zipped):
    full = np.random.default_rng(0).random((128, 8, 8))
    padded = full * (np.arange(128) < 5)[:, None, None]
    for part in "train", "validation", "test":
        write_part(tmp_path, f"ground_truth_{part}", [full, padded], zipped)
    data = LoDoPaB(path=tmp_path, size=8, n_test=None, n_val=4)
    assert (len(data.splits.val), len(data.splits.test)) == (4, 133)
    np.testing.assert_allclose(data.splits.test.truth[130], full[2] / full[2].max(), atol=1e-5)
    assert (first_batch(data, 500).truth.amax((1, 2)) == 1).all()


def test_lodopab_reads_only_the_files_it_needs(tmp_path):
    for part in "validation", "test":
        write_part(tmp_path, f"ground_truth_{part}", [np.ones((128, 8, 8))] * 3, zipped=False)
    (tmp_path / "ground_truth_test_001.hdf5").write_bytes(b"damaged")
    assert len(LoDoPaB(path=tmp_path, n_test=1).splits.test) == 1
    with pytest.raises(InputError, match=r"test_001\.hdf5 is truncated, damaged"):
        _ = LoDoPaB(path=tmp_path, n_test=3).splits


def test_lodopab_validates_without_its_test_part(tmp_path):
    write_part(tmp_path, "ground_truth_validation", [np.ones((128, 8, 8))], zipped=False)
    data = LoDoPaB(path=tmp_path, size=8, n_val=3)
    data.reads_test = False
    assert data.splits.test is data.splits.val and len(data.splits.val) == 3


def test_lodopabs_own_sinograms(shared, tmp_path):
    pair = np.load(shared / "data/ct/lodopab_pair/sample.npz")
    for part in "validation", "test":
        for kind in "ground_truth", "observation":
            write_part(tmp_path, f"{kind}_{part}", [pair[kind][None]], zipped=False)
    test = LoDoPaB(path=tmp_path, observed=True).splits.test
    assert psnr(FBP(cutoff=0.5)(test.problem), test.truth) > 29


CONTENT = bytes(range(256)) * 50


@pytest.fixture
def zenodo():
    """A record with one file, on loopback. Its attributes make it misbehave."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/record":
                file = {
                    "key": "ground_truth_test.zip",
                    "size": len(CONTENT),
                    "links": {"self": f"{server.url}/content"},
                }
                file["checksum"] = f"md5:{hashlib.md5(CONTENT).hexdigest()}"
                status, body = (
                    200,
                    json.dumps({"files": [file, file | {"key": "observation_test.zip"}]}).encode(),
                )
            else:
                start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) * server.ranges
                server.starts.append(start)
                status, body = 206 if server.ranges else 200, server.content[start:]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.content, server.ranges, server.starts = (
            f"http://127.0.0.1:{server.server_port}",
            CONTENT,
            True,
            [],
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(zenodo, tmp_path, ranges):
    zenodo.content, zenodo.ranges = CONTENT[:1000], ranges
    with pytest.raises(InputError, match="resume"):
        download(tmp_path, record=f"{zenodo.url}/record")
    zenodo.content = CONTENT
    for _ in range(2):
        download(tmp_path, record=f"{zenodo.url}/record")
    assert zenodo.starts == [0, 1000 * ranges]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"ground_truth_test.zip": CONTENT}


def test_the_make_target_downloads(zenodo, tmp_path):
    settings = [
        f"LODOPAB={tmp_path}",
        f"LODOPAB_RECORD={zenodo.url}/record",
        f"BIN={Path(sys.executable).parent}",
    ]
    subprocess.run(
        ["make", "-f", "make/ct.mk", "lodopab", *settings], cwd=Path(__file__).parents[2], check=True
    )
    assert (tmp_path / "ground_truth_test.zip").read_bytes() == CONTENT


def test_a_wrong_checksum_leaves_no_file_and_replaces_none(zenodo, tmp_path):
    zenodo.content = CONTENT[::-1]
    with pytest.raises(InputError, match="damaged"):
        download(tmp_path, record=f"{zenodo.url}/record")
    assert not list(tmp_path.iterdir())
    (tmp_path / "ground_truth_test.zip").write_bytes(b"mine")
    with pytest.raises(InputError, match="checksum"):
        download(tmp_path, record=f"{zenodo.url}/record")
    assert (tmp_path / "ground_truth_test.zip").read_bytes() == b"mine"
