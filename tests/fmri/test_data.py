"""data=bold, ukbb and bold_simulated."""

import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import gamma

from proxlab import InputError, deconvolve, solve_tv
from proxlab.cli import report, run
from proxlab.data.fmri.bold import Bold
from proxlab.data.fmri.bold_series import band_passed
from proxlab.data.fmri.bold_simulated import BoldSimulated
from proxlab.data.fmri.ukbb import UKBiobank
from proxlab.problems.deconvolution import Design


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
    operator, t = Design.of_paper(0.735, 250).linear_operator(0.1), np.arange(30) * 0.735
    h = gamma.pdf(t, 6) - 0.167 * gamma.pdf(t, 16)
    assert operator.matrix.shape == (250, 221)
    np.testing.assert_allclose(operator.kernel, h / h.sum(), atol=1e-14)


def test_the_filter_keeps_its_band_only():
    t = np.arange(1000) * 0.735
    slow, kept, fast = (np.sin(2 * np.pi * hertz * t) for hertz in (0.002, 0.04, 0.3))
    assert np.abs(band_passed((100 + t + slow + kept + fast)[None], 0.735)[0] - kept)[200:-200].max() < 0.03


def test_a_test_subjects_series_are_not_drawn_for_validation(scan, write, tmp_path):
    write("sub-1_bold.nii", scan)
    write("sub-2_bold.nii", scan[::-1])
    expected = Bold(path=tmp_path, lam=0.1).splits.val.problem.x
    write("sub-2_bold.nii", np.zeros_like(scan))
    with pytest.raises(InputError, match="sub-2"):
        _ = Bold(path=tmp_path, lam=0.1).splits
    data = Bold(path=tmp_path, lam=0.1)
    data.reads_test = False
    np.testing.assert_allclose(data.splits.test.problem.x, expected, atol=1e-10)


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


@pytest.fixture
def folder_of(write, tmp_path):
    """Writes a small scan of its own under each name."""

    def folder_of(names):
        for seed, name in enumerate(names):
            write(name, np.random.default_rng(seed).normal(100, 1, (2, 2, 1, 40)).astype("f4"))
        return tmp_path

    return folder_of


@pytest.mark.parametrize(
    "layout",
    [
        "{eid}/20227_{visit}_0/fMRI",
        "sub-{eid}/ses-{visit}/non-bids/fMRI",
        "application_12345/{eid}/visit{visit}",
        "p{eid}x/20227_{visit}_0/fMRI",
        "ses-{visit}/{eid}/fMRI",
    ],
)
@pytest.mark.parametrize("first", [1000001, 11])
def test_uk_biobank_is_split_by_participant(folder_of, layout, first):
    folders = [layout.format(eid=first + person, visit=visit) for person in range(3) for visit in (2, 3)]
    root = folder_of(f"{folder}/rfMRI.ica/filtered_func_data_clean.nii.gz" for folder in folders)
    scans = listed(UKBiobank(path=root, lam=0.1)).loc[lambda table: table.reason == ""]
    assert scans.groupby("subject").split.agg(list).tolist() == [["train"] * 2] * 2 + [["test"] * 2]
    assert scans.groupby("subject").session.agg(set).tolist() == [{"2", "3"}] * 3


BIDS, HCP = "sub-{0}/func/sub-{0}_task-x", "10030{0}/MNINonLinear/Results/rfMRI_REST1_LR/rfMRI_REST1_LR"


@pytest.mark.parametrize(
    ("used", "others"),
    [
        (f"derivatives/{BIDS}_run-1_space-MNI_desc-preproc_bold", [f"{BIDS}_run-01_bold", f"{BIDS}_sbref"]),
        (f"{BIDS}_space-T1w_desc-preproc_bold", [f"{BIDS}_echo-1_desc-preproc_bold"]),
        (f"{BIDS}_desc-preproc_bold", [f"{BIDS}_echo-1_desc-preproc_bold", f"{BIDS}_echo-2_bold"]),
        (f"{BIDS}_bold_space-MNI_preproc", [f"{BIDS}_bold"]),
        (
            "s{0}/run1.feat/filtered_func_data",
            ["s{0}/run1", "s{0}/run1.feat/stats/res4d", "s{0}/run1.feat/filtered_func_data.ica/melodic_IC"],
        ),
        ("s{0}/a.ica/filtered_func_data_clean", ["s{0}/a.ica/filtered_func_data", "s{0}/a.ica/melodic_IC"]),
        ("s{0}/rest", ["s{0}/all.gfeat/cope1.feat/filtered_func_data", "s{0}/dwi", "s{0}/melodic_IC"]),
        (
            f"{HCP}_hp2000_clean",
            [HCP, f"{HCP}_hp2000", "10030{0}/unprocessed/10030{0}_3T_rfMRI_REST1_LR", "10030{0}/T1w/data"],
        ),
        ("s{0}/filtered_func_data", ["s{0}/prefiltered_func_data", "s{0}/stats/threshac1"]),
        (f"{BIDS}_desc-optcom_bold", [f"{BIDS}_desc-optcomRejected_bold", f"{BIDS}_echo-1_bold"]),
        ("s{0}/swrarun1", ["s{0}/run1", "s{0}/arun1"]),
        ("preprocessed/s{0}/run1_mcf", ["raw/s{0}/run01"]),
    ],
)
def test_each_acquisition_counts_once_and_only_bold(folder_of, used, others):
    root = folder_of(f"{name.format(person)}.nii.gz" for name in [used, *others] for person in (1, 2))
    scans = listed(Bold(path=root, lam=0.1))
    assert scans.split[scans.reason == ""].to_dict() == {
        f"{used.format(1)}.nii.gz": "train",
        f"{used.format(2)}.nii.gz": "test",
    }


def test_feats_design_names_the_scan_that_it_began_with(folder_of):
    root = folder_of(["s1/epi.nii", "s1/model.feat/filtered_func_data.nii", "s2/epi.nii"])
    (root / "s1/model.feat/design.fsf").write_text('set feat_files(1) "/elsewhere/s1/epi"\n')
    assert listed(Bold(path=root, lam=0.1)).reason["s1/epi.nii"].startswith("another version")


@pytest.mark.parametrize(
    "layout",
    [
        "{name}/run{run}",
        "cohort/{name}/run{run}",
        "ses-{run}/{name}/bold",
        "{name}_visit{run}/bold",
        "{name}_run{run}",
        "run{run}_{name}",
        "P0{number}_movie{run}",
        "patient{number}/case{run}",
    ],
)
def test_no_person_is_in_two_splits(folder_of, write, layout):
    people = {
        f"{layout.format(name=name, number=number, run=run)}.nii": name
        for number, (name, runs) in enumerate({"ann": 1, "bob": 4, "cy": 2}.items())
        for run in range(runs)
    }
    write("template.nii", np.ones((2, 2, 2), "f4"))
    data = Bold(path=folder_of(people), lam=0.1)
    scans = listed(data).drop("template.nii")
    roles = {(people[file], scan.split, scan.validates) for file, scan in scans.iterrows()}
    assert roles == {("ann", "train", False), ("bob", "train", True), ("cy", "test", False)}
    assert list(map(len, data.splits)) == [4, 16, 8]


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


def test_design_scan_poses_the_problem_that_deconvolve_solves():
    data = BoldSimulated(lam=0.05, n_series=10, n_frames=90, tr=2, design="scan")
    problem = data.load().test.problem
    result = deconvolve(problem.x.numpy(), tr=2, lam=0.05, find_outliers=False)
    a = result.design.operator(0.05)
    np.testing.assert_array_equal(problem.operator.matrix, a)
    np.testing.assert_allclose(result.activity[:, :-1], solve_tv(a, problem.x, problem.mu).u, atol=1e-6)
