"""Which frames stay out of the fit, and which must not."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab import InputError, deconvolve

BLOCKS = [(31, 20), (95, 20), (170, 20)]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def excluded(x, tr, **options):
    causes = deconvolve(x, tr=tr, lam=0.5, **options).summary["excluded_by_cause"]
    return {cause: frames for cause, frames in causes.items() if frames}


@pytest.mark.parametrize(
    ("tr", "brighter"),
    [(2, [0.3, 0.1, 0.04]), (0.8, [0.4, 0.25, 0.15, 0.09, 0.05]), (3, [0.1]), (2, [0.2] * 5)],
)
@pytest.mark.parametrize("n_series", [1, 50])
def test_dummy_volumes_are_found(response, tr, brighter, n_series):
    n = int(240 / tr)
    x = 1000 + 15 * response(BLOCKS, n, tr) + 4 * noise(n_series, n)
    x[:, : len(brighter)] *= 1 + np.array(brighter)
    assert excluded(x, tr) == {"non_steady": list(range(len(brighter)))}
    assert excluded(x, tr, find_outliers=False) == {}


@pytest.mark.parametrize("spike", [[12], [-12], [15, 15], [15, -15]])
@pytest.mark.parametrize(("tr", "n_series", "first"), [(2, 1, 35), (0.8, 40, 50), (2.5, 40, 94)])
def test_spikes_are_found(response, spike, tr, n_series, first):
    n = int(240 / tr)
    x = 4 * response(BLOCKS, n, tr) + noise(n_series, n)
    x[:, first : first + len(spike)] += spike
    assert excluded(x, tr) == {"spike": list(range(first, first + len(spike)))}


def test_a_spike_of_four_frames_is_found_whole():
    x = noise(30, 150)
    x[:, 60:64] += 10
    assert excluded(x, 2) == {"spike": [60, 61, 62, 63]}


def test_a_spike_needs_many_series_but_not_one_sign():
    x = noise(200, 100)
    x[0, 20] += 1000
    x[:80, 70] += 15 * np.sign(noise(80))
    assert excluded(x, 2) == {"spike": [70]}


@settings(max_examples=40, derandomize=True)
@given(
    tr=st.sampled_from([0.7, 1.5, 2, 2.5]),
    n_series=st.sampled_from([1, 3, 40]),
    height=st.sampled_from([10, 50, 1e4]),
    duration=st.sampled_from([1, 4, 20]),
    onset=st.floats(0, 60),
)
def test_a_strong_response_in_every_series_is_no_outlier(response, tr, n_series, height, duration, onset):
    n = int(200 / tr)
    bold = response([(onset, duration), (onset + 90, duration)], n, tr)
    assert excluded(height * bold / bold.max() + noise(n_series, n), tr) == {}


def test_spoilt_frames_of_a_real_scan_leave_the_rest_as_it_was(real):
    folder = real / "haxby2001"
    inside = nibabel.load(folder / "mask.nii.gz").get_fdata() > 0
    clean = nibabel.load(folder / "run-04_bold.nii.gz").get_fdata()[inside]
    spoilt = clean * np.r_[1.25, 1.08, np.ones(119)]
    spoilt[:, 40], spoilt[:, 77] = np.nan, 0
    before, after = deconvolve(clean, tr=2.5), deconvolve(spoilt, tr=2.5)
    assert before.summary["excluded_frames"] == [] and after.summary["excluded_frames"] == [0, 1, 40, 77]
    pairs = zip(before.activity[:, 10:], after.activity[:, 10:], strict=True)
    assert np.median([np.corrcoef(*pair)[0, 1] for pair in pairs]) > 0.97


@pytest.mark.parametrize("name", ["motion_outlier00", "spike"])
def test_a_flagged_frame_is_left_out_whatever_it_holds(scan, name):
    table = pd.DataFrame({"trans_x": noise(80), name: np.arange(80) == 40}).astype(float)
    table.loc[40, "trans_x"] = np.nan
    moved = scan.copy()
    moved[..., 40] += 2
    result = deconvolve(moved, tr=2, confounds=table)
    assert result.summary["excluded_by_cause"]["flagged"] == [40]
    assert result.summary["confounds"] == ["trans_x"]
    np.testing.assert_array_equal(result.activity, deconvolve(scan, tr=2, confounds=table).activity)


@settings(max_examples=10, derandomize=True)
@given(st.sets(st.integers(0, 79), min_size=1, max_size=20), st.sampled_from([np.nan, np.inf]))
def test_a_gap_in_one_series_is_a_missing_frame_for_it_alone(response, gaps, value):
    whole = 100 + 10 * response(BLOCKS, 80, 2) + noise(4, 80)
    x, options = whole.copy(), {"tr": 2, "lam": 0.05, "units": "percent", "find_outliers": False}
    x[1, list(gaps)] = value
    result, alone = deconvolve(x, **options), deconvolve(x[1], **options)
    assert result.summary["gaps"] == {"series": 1, "values": len(gaps)}
    assert (result.summary["excluded_frames"], alone.summary["excluded_frames"]) == ([], sorted(gaps))
    np.testing.assert_allclose(result.activity[1], alone.activity, atol=1e-6)
    np.testing.assert_allclose(result.activity[2], deconvolve(whole[2], **options).activity, atol=1e-6)


def test_missing_frames_in_tables_masked_arrays_and_brains_on_zeros(scan):
    table = pd.DataFrame(scan[0, 0].T)
    table.loc[12] = np.nan
    assert excluded(table, 2) == {"missing": [12]}
    assert excluded(np.ma.masked_array(scan[0, 0, 0], np.arange(80) == 12), 2) == {"missing": [12]}
    scan[0, ..., 12], scan[1:] = np.nan, 0
    assert excluded(scan, 2) == {"missing": [12]}
    scan[..., 5:] = np.nan
    with pytest.raises(InputError, match=r"5 usable frames are too few \(75 more are missing"):
        deconvolve(scan, tr=2)
