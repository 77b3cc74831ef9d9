"""proxlab-deconvolve: its files, and what it leaves when it cannot finish."""

import errno
import json
import subprocess
import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import BrainModelAxis, SeriesAxis

from proxlab import deconvolve
from proxlab.cli.deconvolve import main

SERIES = ("activity", "innovation", "fitted")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_real_scan_gives_every_file(real, tmp_path):
    out = tmp_path / "été, run [1]"
    main(
        [
            f"bold={real}/haxby2001/run-01_bold.nii.gz",
            f"confounds={real}/haxby2001/run-01_motion.txt",
            f"out={out}",
        ]
    )
    assert set(contents(out)) == {
        "result.json",
        "report.html",
        *(f"{name}.nii.gz" for name in (*SERIES, "detections", "lam")),
    }
    summary = json.loads((out / "result.json").read_text())
    assert (summary["status"], summary["tr"], summary["voxels"]["solved"]) == ("done", 2.5, 530)
    assert len(summary["confounds"]) == 6 and summary["frame_times"][-1] == 300
    page = (out / "report.html").read_text()
    assert page.count('src="data:image/png') == 3 and "://" not in page


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_outputs_keep_tr_affine_and_space_as_float32(scan, tmp_path, kind, monkeypatch):
    monkeypatch.setattr("proxlab.apps.deconvolve.layouts.BLOCK", 24 * 7)
    header = kind.header_class(endianness=">")
    header.set_data_dtype(">i2")
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"about the raw values"))
    image = kind(scan, np.diag([2, -2, 3, 1]), header)
    image.set_sform(image.affine, "mni")
    image.set_qform(np.diag([2, 2, 3, 1]), "scanner")
    image.header["pixdim"][4] = 2000
    image.header.set_xyzt_units("mm", "msec")
    image.to_filename(tmp_path / "scan.nii")
    main([f"bold={tmp_path}/scan.nii", f"out={tmp_path}/out"])
    expected = deconvolve(scan, tr=2, spatial="auto")
    for name in (*SERIES, "lam"):
        saved = nibabel.load(tmp_path / "out" / f"{name}.nii.gz")
        assert type(saved) is kind and saved.get_data_dtype() == np.float32
        assert (saved.header["sform_code"], saved.header["qform_code"]) == (4, 1)
        assert saved.header.get_xyzt_units() == ("mm", "sec")
        assert saved.header.get_zooms() == (2, 2, 3, 2)[: saved.ndim]
        np.testing.assert_array_equal(saved.affine, image.affine)
        np.testing.assert_allclose(saved.get_fdata(), getattr(expected, name), atol=0.1)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    ("keys", "weight"),
    [
        ([], 1.5),
        (["spatial=0"], 0),
        (["lam=0.1"], 0),
        (["lam=0.1", "spatial=auto"], 1.5),
        (["spatial=0.7"], 0.7),
    ],
)
def test_spatial_reaches_a_scan_and_a_study(scan, write, tmp_path, keys, weight):
    file, lam = write("in/a.nii", scan), 0.1 if "lam=0.1" in keys else None
    expected, other = (
        deconvolve(scan, tr=2, lam=lam, spatial=s).activity for s in (weight, 0 if weight else 1)
    )
    assert np.abs(expected - other).max() > 0.1
    for bold, name in (file, "activity"), (file.parent, "a_desc-activity_bold"):
        main([f"bold={bold}", f"out={tmp_path / name}", *keys])
        np.testing.assert_array_equal(nibabel.load(tmp_path / name / f"{name}.nii.gz").dataobj, expected)
    assert json.loads((tmp_path / "activity" / "result.json").read_text())["spatial"] == weight
    assert pd.read_csv(tmp_path / name / "scans.tsv", sep="\t").spatial.tolist() == [weight]


def test_cifti_in_and_out(scan, tmp_path):
    brain = BrainModelAxis.from_surface(np.arange(24) * 2, 50, "CortexLeft")
    series = scan.reshape(24, 80)
    nibabel.Cifti2Image(series.T, (SeriesAxis(1, 2, 80), brain)).to_filename(tmp_path / "a.dtseries.nii")
    main([f"bold={tmp_path}/a.dtseries.nii", f"out={tmp_path}/out"])
    saved = nibabel.load(tmp_path / "out" / "activity.dtseries.nii")
    assert saved.header.get_axis(0) == SeriesAxis(1, 2, 80) and saved.header.get_axis(1) == brain
    np.testing.assert_array_equal(saved.get_fdata().T, deconvolve(series, tr=2).activity)
    assert nibabel.load(tmp_path / "out" / "lam.dscalar.nii").shape == (1, 24)


def test_a_table_keeps_its_columns_and_its_text_stays_text(scan, tmp_path):
    names = ["$\\oops$", "left MT"]
    pd.DataFrame(scan[0, 0].T, columns=names).to_csv(tmp_path / "<b>.CSV", index=False)
    main([f"bold={tmp_path}/<b>.CSV", "tr=2", f"out={tmp_path}/out"])
    saved = pd.read_csv(tmp_path / "out" / "activity.tsv", sep="\t")
    assert list(saved) == names == list(pd.read_csv(tmp_path / "out" / "lam.tsv", sep="\t"))
    np.testing.assert_allclose(saved.T, deconvolve(scan[0, 0], tr=2).activity, atol=1e-2)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.usefixtures("no_pictures")
def test_formulas_stay_text_and_table_keys_reach_the_reader(scan, tmp_path):
    table = pd.DataFrame({"=1+1": scan[0, 0, 0], "note": ["@SUM(A1)"] * 80})
    deconvolve(table, tr=2).save(tmp_path / "out")
    saved = pd.read_csv(tmp_path / "out" / "activity.tsv", sep="\t")
    assert list(saved) == ["'=1+1", "note"] and saved.note[0] == "'@SUM(A1)"
    assert (tmp_path / "out" / "lam.tsv").read_text().startswith("'=1+1")

    table.iloc[:, 0].to_csv(tmp_path / "a.csv", index=False, header=False, sep=";", decimal=",")
    main([f"bold={tmp_path}/a.csv", "tr=2", "header=false", "decimal=comma", f"out={tmp_path}/comma"])
    read = np.loadtxt(tmp_path / "comma" / "activity.tsv", skiprows=1)
    np.testing.assert_allclose(read, saved.iloc[:, 0], atol=1e-2)


def test_the_terminal_and_the_page_count_frames_and_voxels(scan, write, tmp_path, capsys):
    scan[..., 0], scan[..., 30], scan[..., 60], scan[1, 1, 1, 9], scan[0, 0, 0] = 1300, np.nan, 900, np.nan, 0
    mask = write("mask.nii", (np.arange(24) < 20).reshape(4, 3, 2).astype(np.uint8))
    main([f"bold={write('scan.nii', scan)}", f"mask={mask}", f"out={tmp_path}/out"])
    signs = nibabel.load(tmp_path / "out" / "detections.nii.gz").get_fdata()
    for text in (capsys.readouterr().out, (tmp_path / "out" / "report.html").read_text()):
        assert "Solved 19 of 24 series" in text and "1 skipped (1 zero); 4 masked out" in text
        assert "3 of 80 frames out of the fit (1 non-steady, 1 missing, 1 with a spike)" in text
        assert "1 missing value in 1 series" in text
        assert f"Detected {(signs > 0).sum()} rises and {(signs < 0).sum()} falls, in 19 series" in text


def test_an_unwritable_folder_is_found_before_the_scan_is_read(tmp_path, monkeypatch, capsys):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("tempfile.TemporaryFile", read_only)
    with pytest.raises(SystemExit, match="2"):
        main([f"bold={tmp_path}/absent.nii", f"out={tmp_path}/out"])
    assert "cannot write in" in capsys.readouterr().err


def test_a_scan_with_nothing_to_solve_says_so(write, tmp_path):
    main([f"bold={write('flat.nii', np.ones((2, 2, 2, 40), np.float32))}", f"out={tmp_path}/out"])
    assert not nibabel.load(tmp_path / "out" / "activity.nii.gz").get_fdata().any()
    assert "No series could be deconvolved" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.usefixtures("no_pictures")
def test_results_and_inputs_are_not_replaced_unasked(scan, write, tmp_path, capsys):
    out, second = tmp_path / "out", write("second.nii", 2 * scan)
    main([f"bold={write('first.nii', scan)}", f"out={out}"])
    first = contents(out)
    for arguments, cause in [
        ([f"bold={second}"], "overwrite=true"),
        ([f"bold={out}/fitted.nii.gz", "overwrite=true"], "is an input"),
    ]:
        capsys.readouterr()
        with pytest.raises(SystemExit, match="2"):
            main([*arguments, f"out={out}"])
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line and contents(out) == first
    main([f"bold={second}", f"out={out}", "overwrite=true"])
    assert nibabel.load(out / "activity.nii.gz").get_fdata().min() > 1900


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    ("series", "lam"),
    [(".nii.gz", ".nii.gz"), (".dtseries.nii", ".dscalar.nii"), (".tsv", ".tsv"), (".npy", ".npy")],
)
def test_a_folder_of_release_0_1_is_guarded_and_replaced_whole(scan, write, tmp_path, capsys, series, lam):
    (out := tmp_path / "out").mkdir()
    for name in (*(name + series for name in SERIES), f"lam{lam}", "result.json", "report.html", "notes.txt"):
        (out / name).write_text("old")
    before, keys = contents(out), [f"bold={write('scan.nii', scan)}", f"out={out}", "lam=0.1"]
    with pytest.raises(SystemExit, match="2"):
        main(keys)
    assert "overwrite=true" in capsys.readouterr().err and contents(out) == before
    main([*keys, "overwrite=true"])
    after, images = contents(out), {f"{name}.nii.gz" for name in (*SERIES, "detections", "lam")}
    assert after.pop("notes.txt") == b"old" and b"old" not in after.values()
    assert set(after) == images | {"result.json", "report.html"}


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_a_stop_while_writing_leaves_things_as_they_were(scan, write, tmp_path, monkeypatch, fault):
    def stop(*_):
        raise fault

    bold = f"bold={write('scan.nii', scan)}"
    main([bold, f"out={tmp_path}/old"])
    before = contents(tmp_path / "old")
    monkeypatch.setattr("proxlab.apps.deconvolve.result.Deconvolution.fitted_at", stop)
    for out in ("old", "new"):
        with pytest.raises(SystemExit):
            main([bold, f"out={tmp_path / out}", "lam=0.5", "overwrite=true"])
    assert contents(tmp_path / "old") == before and not contents(tmp_path / "new")


def test_the_function_imports_no_framework():
    code = "import sys; from proxlab import deconvolve; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"hydra", "pytorch_lightning", "wandb", "matplotlib"} & set(modules.split())
