import numpy as np
import pandas as pd
import pytest

from proxlab import InputError, deconvolve
from proxlab.apps.deconvolve.confounds import FMRIPREP_DEFAULT, choose_confounds


@pytest.fixture
def fmriprep(real):
    return real / "header_quirks" / "test-v21_desc-confounds_timeseries.tsv"


def test_a_confound_is_removed_and_the_signal_kept(scan):
    motion = np.random.default_rng(1).normal(size=(80, 2))
    moved = deconvolve(scan + 30 * (motion - motion.mean(0)).sum(1), tr=2, confounds=motion + 7)
    np.testing.assert_allclose(moved.activity, deconvolve(scan, tr=2, confounds=motion).activity, atol=1e-2)
    assert np.abs(moved.activity - deconvolve(scan, tr=2).activity).mean() < 0.5


def test_a_whole_fmriprep_table_gives_its_documented_subset(fmriprep):
    confounds = choose_confounds(fmriprep, None, 30)
    assert set(confounds.names) == set(FMRIPREP_DEFAULT)
    assert np.flatnonzero(confounds.unsteady).tolist() == [0, 1, 2]


def test_early_fmriprep_names_are_known():
    names = ["WhiteMatter", "GlobalSignal", "X", "RotX", "aCompCor00", "NonSteadyStateOutlier00"]
    confounds = choose_confounds(pd.DataFrame(np.eye(20)[:, 5::-1], columns=names), None, 20)
    assert confounds.names == ["WhiteMatter", "X", "RotX"]
    assert confounds.unsteady.sum() == 1


@pytest.mark.parametrize(
    ("names", "unused"),
    [
        (["CSF", "White Matter", "Trans X", "Rot X", "Global Signal"], ["Global Signal"]),
        (["csf", "wm", "mc1", "mc2", "global_signal"], []),
        (["x", "y", "pitch", "roll", "framewise_displacement"], []),
    ],
)
def test_retitled_columns_are_known_and_a_users_own_are_all_used(names, unused):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 5)), columns=names)
    assert choose_confounds(table, None, 20).names + unused == names


def test_missing_values_in_the_first_row_drop_no_frame(scan, tmp_path):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(80, 3)), columns=["fd", "trans_x", "trans_y"])
    table.loc[0, "fd"] = np.nan
    table.to_csv(tmp_path / "c.tsv", sep="\t", na_rep="n/a")
    result = deconvolve(scan, tr=2, confounds=tmp_path / "c.tsv")
    assert result.summary["confounds"] == ["fd", "trans_x", "trans_y"]
    assert result.summary["excluded_frames"] == []
    assert result.activity.shape == scan.shape and np.isfinite(result.activity).all()
    assert choose_confounds(table, ["TRANS_*"], 80).names == ["trans_x", "trans_y"]


def test_non_steady_frames_do_not_touch_the_fit(scan):
    table = pd.DataFrame({f"non_steady_state_outlier0{i}": np.arange(80) == i for i in range(2)}).astype(int)
    bright = scan.copy()
    bright[..., 0], bright[..., 1] = np.nan, 5000
    result = deconvolve(bright, tr=2, confounds=table)
    np.testing.assert_array_equal(result.activity, deconvolve(scan, tr=2, confounds=table).activity)
    assert result.summary["excluded_frames"] == [0, 1]
    assert np.abs(result.activity[..., :10] - 1000).max() < 10


def test_motion_files_without_a_header(real):
    confounds = choose_confounds(real / "haxby2001" / "run-01_motion.txt", None, 121)
    np.testing.assert_array_equal(confounds.values, np.loadtxt(real / "haxby2001" / "run-01_motion.txt"))


def test_auto_and_none_serve_in_python_too(scan, write, tmp_path):
    file = write("sub-1_task-x_bold.nii", scan)
    for bold in (file, scan):
        with pytest.raises(InputError, match="confounds=auto finds no table"):
            deconvolve(bold, tr=2, confounds="auto")
    table = tmp_path / "sub-1_task-x_desc-confounds_timeseries.tsv"
    pd.DataFrame({"csf": np.cos(np.arange(80))}).to_csv(table, index=False)
    auto, none = (deconvolve(file, lam=0.1, confounds=word).summary for word in ("auto", "none"))
    assert (auto["confounds"], auto["confounds_file"]) == (["csf"], str(table))
    assert (none["confounds"], none["confounds_file"]) == ([], None)


def test_refusals(scan, fmriprep):
    with pytest.raises(InputError, match="30 rows but the scan has 80 frames"):
        deconvolve(scan, tr=2, confounds=fmriprep)
    with pytest.raises(InputError, match="leave 0 degrees of freedom"):
        deconvolve(scan[..., :30], tr=2, confounds=fmriprep, confound_columns="*")
    with pytest.raises(InputError, match="no column pulse"):
        deconvolve(scan[..., :30], tr=2, confounds=fmriprep, confound_columns=["csf", "pulse"])
    with pytest.raises(InputError, match="no number in row 6"):
        deconvolve(scan, tr=2, confounds=np.where(np.arange(80) == 5, np.nan, 1))
