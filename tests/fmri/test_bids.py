"""The files that go with a scan."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from proxlab.io import bids

FUNC = "sub-01/ses-a/func/sub-01_ses-a_task-x"
SCAN = f"{FUNC}_run-1_space-T1w_desc-preproc_bold.nii.gz"


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    ("scan", "right", "wrong"),
    [
        (SCAN, f"{FUNC}_run-01_events.tsv", f"{FUNC}_events.tsv"),
        (SCAN, "task-x_events.tsv", f"{FUNC}_run-2_events.tsv"),
        (SCAN, "sub-01/sub-01_task-x_events.tsv", "task-x_events.tsv"),
        (SCAN, f"sourcedata/raw/{FUNC}_run-1_events.tsv", "task-y_events.tsv"),
        (f"derivatives/fmriprep/{SCAN}", f"{FUNC}_run-01_events.tsv", "task-x_events.tsv"),
        (f"derivatives/fmriprep/{SCAN}", "rawdata/task-x_events.tsv", "other/task-x_events.tsv"),
        (f"derivatives/{SCAN}", f"sourcedata/{FUNC}_events.tsv", f"{FUNC}_run-10_events.tsv"),
        (f"{FUNC}_hemi-L_bold.func.gii", f"{FUNC}_events.tsv", f"{FUNC}_old_events.tsv"),
        ("ann.nii", "ann_events.tsv", "bob_events.tsv"),
        ("rat_1_run_2_bold.nii", "rat_1_run_2_events.tsv", "rat_2_run_1_events.tsv"),
        ("run-01_bold.nii", None, "run-02_events.tsv"),
        (f"fmriprep/{SCAN}", None, "task-x_events.tsv"),
    ],
)
def test_events_are_found_beside_above_or_in_the_raw_tree(tmp_path, scan, right, wrong):
    touch(tmp_path, scan, wrong, *filter(None, [right]))
    assert bids.events_of(tmp_path / scan) == (right and tmp_path / right)


@pytest.mark.parametrize(
    "ending", ["desc-confounds_timeseries", "desc-confounds_regressors", "bold_confounds"]
)
def test_confounds_are_those_of_the_same_recording(tmp_path, ending):
    touch(tmp_path, *(f"{FUNC}{run}_{ending}.tsv" for run in ("", "_run-2", "_run-1_acq-b")))
    assert bids.confounds_of(tmp_path / SCAN) is None
    touch(tmp_path, right := f"{FUNC}_run-01_{ending}.tsv")
    assert bids.confounds_of(tmp_path / SCAN) == tmp_path / right


def test_a_table_of_confounds_must_name_its_scan(tmp_path):
    touch(tmp_path, "desc-confounds_timeseries.tsv")
    assert bids.confounds_of(tmp_path / "bob_bold.nii") is None


@pytest.mark.parametrize("name", ["Yeo.dlabel", "atlas-Y_dseg.dlabel", "Yeo_7"])
def test_an_atlas_finds_its_namesake(tmp_path, name):
    touch(tmp_path, f"{name}.tsv", "other.tsv")
    assert bids.region_names_of(tmp_path / f"{name}.nii") == tmp_path / f"{name}.tsv"


@settings(max_examples=20, deadline=None, derandomize=True)
@example({"ann", "ann_2"})
@given(
    st.sets(
        st.lists(st.sampled_from(["ann", "bob", "2"]), min_size=1, max_size=3).map("_".join),
        min_size=2,
        max_size=4,
    )
)
def test_outside_bids_no_scan_takes_the_files_of_another(tmp_path_factory, names):
    folder, (*others, bare) = tmp_path_factory.mktemp("scans"), sorted(names)
    for find, ending in [
        (bids.confounds_of, "desc-confounds_timeseries.tsv"),
        (bids.events_of, "events.tsv"),
        (bids.mask_of, "desc-brain_mask.nii.gz"),
        (bids.region_names_of, "dseg.tsv"),
    ]:
        touch(folder, *(f"{name}_{ending}" for name in others))
        assert find(folder / f"{bare}_bold.nii") is None
        for name in others:
            assert find(folder / f"{name}_bold.nii") == folder / f"{name}_{ending}"
