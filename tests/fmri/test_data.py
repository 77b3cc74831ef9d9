"""data=bold, ukbb and bold_simulated."""

import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import gamma

from proxlab import InputError
from proxlab.cli import report, run
from proxlab.data.bold import Bold
from proxlab.data.bold_series import band_passed, hrf_operator
from proxlab.data.bold_simulated import BoldSimulated
from proxlab.data.ukbb import UKBiobank


@pytest.fixture
def frames(real):
    """A patch of real voxels from each run."""
    return lambda run: np.asarray(
        nibabel.load(real / f"haxby2001/run-{run:02}_bold.nii.gz").dataobj[16:22, 10:15]
    )


def listed(data):
    assert len(data.splits.test)
    return pd.DataFrame(data.tables()["scans"]).set_index("file")


def test_the_operator_is_the_papers():
    operator, t = hrf_operator(0.735, 250), np.arange(30) * 0.735
    h = gamma.pdf(t, 6) - 0.167 * gamma.pdf(t, 16)
    assert operator.matrix.shape == (250, 221)
    np.testing.assert_allclose(operator.kernel, h / h.sum(), atol=1e-14)


def test_the_filter_keeps_its_band_only():
    t = np.arange(1000) * 0.735
    slow, kept, fast = (np.sin(2 * np.pi * hertz * t) for hertz in (0.002, 0.04, 0.3))
    assert np.abs(band_passed((100 + t + slow + kept + fast)[None], 0.735)[0] - kept)[200:-200].max() < 0.03


def test_haxby_needs_only_its_path(real):
    data = Bold(path=real / "haxby2001", lam=0.1, lam_scale="dataset")
    assert listed(data).split.tolist() == ["train"] * 6 + ["test"] * 6
    train, val, test = (split.problem for split in data.splits)
    assert len(train) + len(val) == 6 * 530 and test.x.shape == (6 * 530, 121)
    np.testing.assert_allclose(test.x.std(1, correction=0), 1)
    np.testing.assert_allclose(test.mu, 0.1 * max(train.lam_max().max(), val.lam_max().max()))


@pytest.fixture
def tree(frames, write, tmp_path):
    """Raw BIDS with fMRIPrep's derivatives inside, for three subjects and two tasks."""
    for place, subject in enumerate(("1", "2", "10")):
        for task, run_number in (("rest", 1), ("faces", 2)):
            name, values = f"sub-{subject}/func/sub-{subject}_task-{task}", frames(2 * place + run_number)
            write(f"{name}_bold.nii.gz", values, 2.5)
            for shift, space in enumerate(("MNI152", "T1w"), 1):
                stem = f"derivatives/fmriprep/{name}_space-{space}"
                write(f"{stem}_desc-preproc_bold.nii.gz", values + shift, 2.5)
                write(f"{stem}_desc-brain_mask.nii.gz", np.tri(6, 5, shift, np.uint8)[..., None])
        write(f"sub-{subject}/dwi/sub-{subject}_dwi.nii.gz", frames(12 - place), 8)
    write("derivatives/deconvolved/activity.nii.gz", frames(8), 2.5)
    return tmp_path


def test_a_tree_gives_each_acquisition_once_and_splits_by_subject(tree):
    scans = listed(Bold(path=tree, lam=0.1))
    used = scans[scans.split != "skipped"]
    assert len(scans) == 19 and len(used) == 6 and set(used.space) == {"MNI152"}
    assert set(zip(used.subject, used.split, strict=True)) == {("1", "train"), ("2", "train"), ("10", "test")}
    assert set(used.series) == {np.tri(6, 5, 1).sum()}
    assert scans[scans.split == "skipped"].reason.str.startswith("another version").sum() == 12


def test_filters(tree):
    scans = listed(Bold(path=tree, lam=0.1, subject=[1, "sub-10"], task="rest", space="T1w"))
    assert scans[scans.split != "skipped"][["subject", "task", "space", "split"]].values.tolist() == [
        ["1", "rest", "T1w", "train"],
        ["10", "rest", "T1w", "test"],
    ]
    with pytest.raises(InputError, match=r"data\.task=motor matches no scan; found: faces, rest"):
        Bold(path=tree, lam=0.1, task="motor").load()


def test_copies_and_short_scans_are_skipped(frames, write, tmp_path):
    for name, values in {"a": frames(1), "b": frames(2), "c": frames(1), "d": frames(3)[..., :40]}.items():
        write(f"{name}.nii", values, 2.5)
    data = Bold(path=tmp_path, lam=0.1, n_series=10)
    assert listed(data).reason.tolist() == ["", "", "a copy is used: a.nii", "fewer than 121 frames"]
    assert data.splits.test.problem.x.shape == (10, 121)


def test_mixed_trs_and_a_lone_scan_are_refused(frames, write, tmp_path):
    write("a.nii", frames(1), 2.5)
    with pytest.raises(InputError, match="1 usable scans"):
        Bold(path=tmp_path, lam=0.1).load()
    write("b.nii", frames(2), 2)
    for tr in (None, 2):
        with pytest.raises(InputError, match=r"mixed TRs: 2 s in b\.nii and 2\.5 s in a\.nii"):
            Bold(path=tmp_path, lam=0.1, tr=tr).load()
    write("b.nii", frames(2), 0)
    with pytest.raises(InputError, match=r"give data\.tr="):
        Bold(path=tmp_path, lam=0.1).load()
    assert set(listed(Bold(path=tmp_path, lam=0.1, tr=2.5)).tr) == {2.5}


def test_uk_biobank_layouts(frames, write, tmp_path):
    rest, task = "rfMRI.ica/filtered_func_data_clean.nii", "tfMRI.feat/filtered_func_data.nii"
    layout = {
        "1000001_20227_2_0": f"fMRI/{rest}.gz",
        "1000001_20249_2_0": f"fMRI/{task}.gz",
        "1000002_20227_2_0": rest,
        "1000003": f"fMRI/{rest}.gz",
        "1000004_20227_3_0": f"fMRI/{rest}.gz",
        "1000005_20227_2_0": f"fMRI/unusable/{rest}.gz",
    }
    for number, (folder, file) in enumerate(layout.items(), 1):
        path = write(f"ukb/{folder}/{file}", frames(number), 0.735)
        write(path.with_name("mask.nii.gz"), np.tri(6, 5, dtype=np.uint8)[..., None])
        write(path.with_name("example_func.nii.gz"), frames(number)[..., 0])
    root = tmp_path / "ukb"
    loose = UKBiobank(path=root, lam=0.1).splits.test.problem.x
    for folder in ("1000001_20227_2_0", "1000004_20227_3_0"):
        shutil.make_archive(root / folder, "zip", root / folder)
    shutil.rmtree(root / "1000004_20227_3_0")

    data = UKBiobank(path=root, lam=0.1)
    scans = listed(data)
    assert torch.equal(data.splits.test.problem.x, loose)
    used = scans[scans.split != "skipped"]
    assert used.groupby("split").subject.agg(set).to_dict() == {
        "train": {"1000001", "1000002"},
        "test": {"1000003", "1000004"},
    }
    assert len(used) == 5 and set(used.series) == {np.tri(6, 5).sum()}
    assert sorted(reason[:15] for reason in scans.reason if reason) == ["another version", "marked unusable"]
    assert (listed(UKBiobank(path=root, lam=0.1, task="rest")).reason == "another task").sum() == 1

    (root / "1000004_20227_3_0.zip").write_bytes(b"PK half a download")
    with pytest.raises(InputError, match=r"1000004_20227_3_0\.zip is truncated"):
        UKBiobank(path=root, lam=0.1).load()


def test_simulated_series_follow_their_truth_and_seed():
    first, again, other = (BoldSimulated(lam=0.1, n_series=50, snr=10, seed=seed) for seed in (0, 0, 1))
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()
    test = first.splits.test
    assert test.problem.x.shape == (50, 250)
    assert torch.cosine_similarity(test.problem.operator(test.truth), test.problem.x).median() > 0.75


def test_the_experiment_runs_on_real_scans_and_is_drawn(real, tmp_path):
    overrides = [f"data.path={real}/haxby2001", "data.n_series=60", "solver=pgd,apgd", "solver.start=zero"]
    run.main(["-m", "experiment=fmri", "data=bold", *overrides, "logger=none", f"out={tmp_path}/runs"])
    results = [json.loads(file.read_text()) for file in tmp_path.glob("runs/*/result.json")]
    gaps = {result["names"]["solver"]: result["metrics"]["gap"] for result in results}
    assert 0 < gaps["apgd"] < gaps["pgd"]
    assert len(pd.read_csv(next(tmp_path.glob("runs/*/tables/scans.csv")))) == 12
    report.main([f"runs={tmp_path}/runs", f"out={tmp_path}/report"])
    assert "fmri_activity.png" in (tmp_path / "report" / "index.html").read_text()
