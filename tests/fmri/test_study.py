"""Many scans in one command."""

import json
import os
import shutil
import weakref
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import BrainModelAxis, SeriesAxis
from nibabel.gifti import GiftiDataArray

from proxlab import InputError, deconvolve, deconvolve_study
from proxlab.apps.deconvolve.sources import read_source
from proxlab.apps.deconvolve.study import provenance
from proxlab.cli.deconvolve import main

NAMES = (
    "sub-01/ses-a/func/sub-01_ses-a_task-x_run-1",
    "sub-01/ses-a/func/sub-01_ses-a_task-x_run-2",
    "sub-02/ses-a/func/sub-02_ses-a_task-rest",
)
PREP, BOLD = "derivatives/fmriprep", "space-MNI152_desc-preproc_bold"

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture
def raw(scan, write, tmp_path):
    """A BIDS data set with fMRIPrep's derivatives in it, in two spaces."""
    root, random = tmp_path / "ds", np.random.default_rng(1)
    for place, name in enumerate(NAMES):
        write(f"ds/{name}_bold.nii.gz", scan)
        for shift, space in enumerate(("MNI152", "T1w")):
            start = f"ds/{PREP}/{name}_space-{space}"
            write(f"{start}_desc-preproc_bold.nii.gz", scan + 100 * place + shift)
            write(
                f"{start}_desc-brain_mask.nii.gz", (np.arange(24) < 10 + place).reshape(4, 3, 2) * np.uint8(1)
            )
            write(f"{start}_boldref.nii.gz", scan[..., 0])
        (root / PREP / f"{name}_{BOLD}.json").write_text('{"RepetitionTime": 2, "StartTime": 0.5}')
        confounds = pd.DataFrame(random.normal(size=(80, 3)), columns=["trans_x", "rot_x", "global_signal"])
        ending = "regressors" if place else "timeseries"
        confounds.to_csv(root / PREP / f"{name}_desc-confounds_{ending}.tsv", sep="\t", index=False)
    (root / "task-x_events.tsv").write_text("onset\tduration\n31\t20\n95\t20\n")
    (root / "task-rest_events.tsv").write_text("onset\tduration\n")
    (root / "dataset_description.json").write_text('{"Name": "raw"}')
    return root


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


def used(table):
    return table[table.status != "skipped"]


def test_a_study_becomes_a_bids_derivative(raw, tmp_path, capsys):
    out = tmp_path / "out"
    main([f"bold={raw / PREP}", f"out={out}", "events=auto", "lam=0.1"])
    assert "3 scans done" in capsys.readouterr().out
    description = json.loads((out / "dataset_description.json").read_text())
    assert description["DatasetType"] == "derivative"
    for name, confounds in zip(NAMES, ("timeseries", "regressors", "regressors"), strict=True):
        start, source = f"{name}_space-MNI152", raw / PREP / name
        inputs = [Path(f"{source}_{end}") for end in (f"{BOLD}.nii.gz", f"desc-confounds_{confounds}.tsv")]
        expected = deconvolve(inputs[0], confounds=inputs[1], lam=0.1)
        for result in ("activity", "detections"):
            saved = nibabel.load(out / f"{start}_desc-{result}_bold.nii.gz")
            np.testing.assert_array_equal(saved.dataobj, getattr(expected, result).dataobj)
        assert (out / f"{start}_desc-detections_bold.json").exists()
        sidecar = json.loads((out / f"{start}_desc-fitted_bold.json").read_text())
        assert (sidecar["RepetitionTime"], sidecar["StartTime"]) == (2, 0.5)
        uris = (uri.split(":") for uri in sidecar["Sources"])
        sources = {f"{description['DatasetLinks'][dataset]}/{path}" for _, dataset, path in uris}
        inputs.append(Path(f"{source}_space-MNI152_desc-brain_mask.nii.gz"))
        inputs += [raw / "task-x_events.tsv"] * ("task-x" in name)
        assert sources == {file.as_uri() for file in inputs}
        assert f'href="./{start}_report.html"' in (out / "report.html").read_text()
        assert (out / f"{start}_report.html").exists()
    table = used(pd.read_csv(out / "scans.tsv", sep="\t"))
    assert table.solved.tolist() == [10, 11, 12] and table.events.notna().tolist() == [True, True, False]
    assert table.with_detections.tolist() == [10, 11, 12]


def test_a_study_may_be_run_in_parts_and_never_reads_its_results(raw):
    out = raw / "derivatives" / "activity"
    first = used(deconvolve_study(raw, out, subject=1, run="02", space="T1w", confounds="none", lam=0.1))
    assert first.file.tolist() == [f"{PREP}/{NAMES[1]}_space-T1w_desc-preproc_bold.nii.gz"]
    assert first.confounds.tolist() == [""]
    both = deconvolve_study(raw, out, task="rest", lam=0.1)
    assert used(both).space.tolist() == ["T1w", "MNI152"] and both.file.is_unique
    assert not deconvolve_study(raw, raw / "more", task="rest", lam=0.1).file.str.contains("activity").any()
    with pytest.raises(InputError, match=r"^task=y matches no scan; found: rest, x"):
        deconvolve_study(raw, out, task="y")


def test_what_is_done_is_skipped_and_what_has_changed_is_kept(raw, scan, write, tmp_path, capsys):
    out, folder = tmp_path / "out", raw / PREP
    deconvolve_study(folder, out, lam=0.1)
    before = stamps(out)
    os.utime(folder / f"{NAMES[0]}_{BOLD}.nii.gz", (0, 0))
    main([f"bold={folder}", f"out={out}", "lam=0.1"])
    assert capsys.readouterr().out.count("done before") == 3 and stamps(out) == before

    assert set(used(deconvolve_study(folder, out, lam=0.2)).status) == {"changed"}
    write(f"ds/{PREP}/{NAMES[0]}_{BOLD}.nii.gz", 2 * scan)
    (folder / f"{NAMES[1]}_{BOLD}.json").write_text('{"RepetitionTime": 2}')
    table = used(deconvolve_study(folder, out, lam=0.1))
    assert table.status.tolist() == ["changed", "changed", "done"]
    assert "(bold)" in table.reason[0] and "(StartTime)" in table.reason[1]

    def rewritten():
        return {file.parent.name for file, _ in stamps(out).items() - before.items()} - {"out"}

    assert not rewritten()
    assert set(used(deconvolve_study(folder, out, lam=0.1, overwrite="changed")).status) == {"done"}
    assert stamps(out / "sub-02").items() <= before.items()
    assert nibabel.load(out / f"{NAMES[0]}_space-MNI152_desc-fitted_bold.nii.gz").get_fdata().max() > 2000
    deconvolve_study(folder, out, lam=0.1, subject=2, overwrite=True)
    assert not stamps(out / "sub-02").items() & before.items()


@pytest.mark.parametrize("renamed", [0, 1, 6])
def test_a_stop_between_two_files_is_resumed(raw, tmp_path, monkeypatch, renamed):
    out, replace, calls = tmp_path / "out", Path.replace, []

    def stopping(draft, target):
        if "sub-02" in target.name:
            calls.append(target)
            if len(calls) > renamed:
                raise KeyboardInterrupt
        return replace(draft, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stopping)
        deconvolve_study(raw, out, lam=0.1)
    assert len(stamps(out / "sub-02")) == renamed and "2 scans done" in (out / "report.html").read_text()
    before = stamps(out / "sub-01")
    assert used(deconvolve_study(raw, out, lam=0.1)).status.tolist() == ["done"] * 3
    assert stamps(out / "sub-01") == before and len(stamps(out / "sub-02")) == len(before) / 2


@pytest.mark.parametrize(
    ("ending", "content", "cause"),
    [
        (f"{BOLD}.nii.gz", "", "truncated"),
        (f"{BOLD}.json", "{", "cannot be read as JSON"),
        ("desc-confounds_timeseries.tsv", "csf\n1.5\n2.5\n", "2 rows"),
    ],
)
def test_a_bad_scan_gets_one_line_and_stops_no_other(raw, tmp_path, capsys, ending, content, cause):
    (raw / PREP / f"{NAMES[0]}_{ending}").write_text(content)
    with pytest.raises(SystemExit, match="2"):
        main([f"bold={raw}", f"out={tmp_path}/out", "lam=0.1"])
    line, last = capsys.readouterr().err.splitlines()
    assert "run-1" in line and cause in line and "2 scans done, 1 failed" in last
    assert cause in (tmp_path / "out" / "report.html").read_text()


def test_what_would_fail_for_every_scan_is_refused_before_anything_is_written(raw, tmp_path):
    before = stamps(tmp_path)
    for out, options, cause in [
        ("out", {"lam": -1}, "lam=-1"),
        ("out", {"hrf": "fit"}, "needs task timings"),
        ("out", {"atlas": "absent.nii"}, "absent.nii does not exist"),
        ("out", {"confounds": raw / "task-x_events.tsv"}, "belongs to one scan"),
        ("out", {"atlas": "any.nii", "spatial": 1}, "atlas= gives regions"),
        ("out", {"confounds": "none", "confound_columns": ["csf"]}, "contradicts confounds=none"),
        ("ds", {"overwrite": True}, "holds another data set"),
        (f"ds/{PREP}", {"overwrite": True}, "holds the input files"),
    ]:
        with pytest.raises(InputError, match=cause):
            deconvolve_study(raw / PREP, tmp_path / out, **options)
    with pytest.raises(InputError, match="no file matches"):
        deconvolve_study(raw / "*.gii", tmp_path / "out")
    assert stamps(tmp_path) == before


def test_results_of_another_version_count_as_changed(raw, tmp_path, monkeypatch):
    deconvolve_study(raw, tmp_path / "out", task="rest", lam=0.1)
    monkeypatch.setattr(provenance, "version", lambda package: "99.0")
    (scan,) = used(deconvolve_study(raw, tmp_path / "out", task="rest", lam=0.1)).itertuples()
    assert scan.status == "changed" and "(version)" in scan.reason


def test_a_file_of_the_users_own_is_not_replaced(raw, tmp_path):
    (own := tmp_path / f"out/{NAMES[2]}_space-MNI152_desc-activity_bold.json").parent.mkdir(parents=True)
    own.write_text("mine")
    for overwrite in (False, False, "changed"):
        assert "exists" in deconvolve_study(raw, tmp_path / "out", task="rest", overwrite=overwrite).reason[0]
    (page := tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html exists"):
        deconvolve_study(raw, tmp_path, task="rest", overwrite="changed")
    assert own.read_text() == page.read_text() == "mine"


def test_only_one_scan_is_held_at_a_time(raw, tmp_path, monkeypatch):
    held = []

    def reading(*arguments):
        assert not any(series() is not None for series in held)
        source = read_source(*arguments)
        held.append(weakref.ref(source.series))
        return source

    monkeypatch.setattr("proxlab.apps.deconvolve.deconvolve.read_source", reading)
    assert used(deconvolve_study(raw, tmp_path / "out", lam=0.1)).status.tolist() == ["done"] * 3


def test_a_pattern_outside_bids_keeps_its_names_and_finds_its_mask(real, tmp_path):
    main([f"bold={real}/haxby2001/run-0[12]_*", f"out={tmp_path}", "events=auto", "lam=0.3"])
    table = used(pd.read_csv(tmp_path / "scans.tsv", sep="\t"))
    assert table.file.tolist() == ["run-01_bold.nii.gz", "run-02_bold.nii.gz"]
    assert table["mask"].str.endswith("mask.nii.gz").all() and table.events[1].endswith("run-02_events.tsv")
    assert nibabel.load(tmp_path / "run-02_desc-activity_bold.nii.gz").shape == (40, 20, 1, 121)


def test_a_pattern_finds_tables_and_their_names_stay_text(scan, tmp_path):
    (folder := tmp_path / "in").mkdir()
    pd.DataFrame(scan[0, 0].T, columns=["a", "b"]).to_csv(folder / "=<b>.csv", index=False)
    shutil.copy(folder / "=<b>.csv", folder / "=<b>_bold.csv")
    table = deconvolve_study(folder / "*.csv", tmp_path / "out", tr=2, lam=0.1)
    assert table.status.tolist() == ["failed", "done"] and "the names of those of" in table.reason[0]
    assert list(pd.read_csv(tmp_path / "out/=<b>_desc-activity_timeseries.tsv", sep="\t")) == ["a", "b"]
    assert "<b>" not in (tmp_path / "out/report.html").read_text()
    assert pd.read_csv(tmp_path / "out/scans.tsv", sep="\t").file.str.startswith("'=").all()


def test_surfaces_are_versions_too_and_an_atlas_chooses_its_own(raw, scan, write, tmp_path):
    start, series = raw / PREP / NAMES[2], scan.reshape(24, 80).T
    axes = SeriesAxis(0, 2, 80), BrainModelAxis.from_surface(np.arange(24), 24, "CortexLeft")
    nibabel.Cifti2Image(series, axes).to_filename(f"{start}_space-fsLR_den-91k_bold.dtseries.nii")
    mesh = nibabel.GiftiImage(darrays=[GiftiDataArray(frame, meta={"TimeStep": "2000"}) for frame in series])
    for side in "LR":
        mesh.to_filename(f"{start}_hemi-{side}_space-fsaverage5_bold.func.gii")
    labels = nibabel.GiftiImage(darrays=[GiftiDataArray(np.arange(24, dtype=np.int32) % 3, "label")])
    labels.to_filename(atlas := tmp_path / "hemi-R_atlas-thirds_dseg.label.gii")
    for number, (options, expected) in enumerate(
        [
            ({}, ["space-MNI152_desc-activity_bold.nii.gz"]),
            ({"space": "fsLR"}, ["space-fsLR_den-91k_desc-activity_bold.dtseries.nii"]),
            (
                {"space": "fsaverage5"},
                [f"hemi-{s}_space-fsaverage5_desc-activity_bold.func.gii" for s in "LR"],
            ),
            ({"atlas": atlas}, ["hemi-R_space-fsaverage5_atlas-thirds_desc-activity_timeseries.tsv"]),
        ]
    ):
        out = tmp_path / str(number)
        table = deconvolve_study(raw, out, task="rest", lam=0.1, **options)
        made = sorted(file for file in out.rglob("*desc-activity*") if file.suffix != ".json")
        assert made == [out / f"{NAMES[2]}_{name}" for name in expected] and used(table).confounds.all()


@pytest.mark.parametrize(("named", "taken"), [("space-T1w", "T1w"), ("tpl-MNI152NLin6Asym", "MNI152")])
def test_an_atlas_takes_the_version_in_its_space(raw, write, tmp_path, named, taken):
    atlas = write(f"{named}_dseg.nii", np.ones((4, 3, 2), np.int16))
    table = used(deconvolve_study(raw, tmp_path / "out", task="rest", atlas=atlas, lam=0.1))
    assert table[["status", "space"]].values.tolist() == [["done", taken]]


def test_words_are_not_paths_and_events_are_never_replaced(raw, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    bold = f"bold={raw / PREP / NAMES[0]}_{BOLD}.nii.gz"
    Path("fit").mkdir()
    main([bold, "out=fit", "events=auto", "hrf=fit", "confounds=auto", "lam=0.1"])
    summary = json.loads(Path("fit/result.json").read_text())
    assert summary["events_file"].endswith("task-x_events.tsv") and summary["confounds"] == [
        "trans_x",
        "rot_x",
    ]
    shutil.copy(raw / "task-x_events.tsv", "fit/lam.tsv")
    for argument, cause in [("events=fit/lam.tsv", "is an input"), ("task=x", "applies only")]:
        with pytest.raises(SystemExit, match="2"):
            main([bold, "out=fit", "overwrite=true", argument])
        assert cause in capsys.readouterr().err
