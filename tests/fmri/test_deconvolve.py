"""What the activity is: onsets, amplitudes, invariances and the default weight."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab import InputError, deconvolve, lam_max
from proxlab.apps.deconvolve.estimate.weight import LAMS
from proxlab.problems.hrf import double_gamma


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


@pytest.mark.parametrize("tr", [0.735, 2, 3])
@pytest.mark.parametrize("duration", [12, 30, 60])
@pytest.mark.parametrize("spread", [0, 0.1])
def test_a_block_comes_back_at_its_onset_and_height(response, tr, duration, spread):
    n, onset = int(300 / tr), 100
    u = deconvolve(50 + 3 * response([(onset, duration)], n, tr) + spread * noise(n), tr=tr).activity
    t = np.arange(n) * tr
    rest = np.median(u[(t > onset - 30) & (t < onset - 5)])
    on = t[u > rest + 1.5]
    assert abs(on[0] - onset) <= tr
    assert abs(on[-1] - (onset + duration)) <= 1.5 * tr
    assert np.median(u[(t > onset) & (t < onset + duration)]) - rest == pytest.approx(3, rel=0.15)


@settings(max_examples=10)
@given(st.sampled_from([1e-6, 1, 37.5, 1e6]), st.sampled_from([0, 10_000, -300]), st.integers(0, 100))
def test_offset_and_scale_change_nothing_else(scale, offset, seed):
    x = np.random.default_rng(seed).normal(size=(5, 60)).cumsum(1)
    plain, moved = deconvolve(x, tr=2), deconvolve(scale * (x + offset), tr=2)
    np.testing.assert_allclose(moved.activity / scale - offset, plain.activity, atol=1e-7)
    np.testing.assert_allclose(moved.fitted / scale - offset, plain.fitted, atol=1e-7)
    np.testing.assert_allclose(moved.innovation / scale, plain.innovation, atol=1e-7)
    np.testing.assert_array_equal(moved.lam, plain.lam)


def test_slow_drift_changes_nothing(scan):
    drift = 50 * np.cos(np.pi * (np.arange(80) + 0.5) / 80)
    np.testing.assert_allclose(
        deconvolve(scan + drift, tr=2).activity, deconvolve(scan, tr=2).activity, atol=1e-2
    )
    assert np.ptp(deconvolve(scan + drift, tr=2, drift=None).activity) > 80


def test_every_series_meets_the_optimality_conditions(scan):
    x = scan.reshape(-1, 80).astype(float)
    result = deconvolve(x, tr=2, lam=0.05)
    mean = x.mean(1, keepdims=True)
    a, cleaned, u = result.design.operator(0.05), result.design.clean(x - mean), result.activity - mean
    mu = 0.05 * lam_max(a, cleaned)[:, None]
    pull = -((cleaned - u[:, :-1] @ a.T) @ a).cumsum(1)[:, :-1] / mu
    jumps = result.innovation[:, 1:-1]
    assert np.abs(pull).max() < 1 + 1e-6
    np.testing.assert_allclose(pull[jumps != 0], np.sign(jumps[jumps != 0]), atol=1e-6)
    assert result.gap.max() == result.summary["largest_relative_gap"] < 1e-9
    assert not result.innovation[:, [0, -1]].any()


def test_lam_1_is_flat_and_just_under_is_not(scan):
    assert np.ptp(deconvolve(scan, tr=2, lam=1.001).activity, axis=-1).max() == 0
    assert np.ptp(deconvolve(scan, tr=2, lam=0.99).activity, axis=-1).min() > 0


def test_fitted_and_innovation_follow_from_the_activity_in_any_block_size(scan, monkeypatch):
    monkeypatch.setattr("proxlab.apps.deconvolve.layouts.BLOCK", 24 * 7)
    result, kernel = deconvolve(scan.astype(float), tr=2), double_gamma(2)
    u = result.activity[1, 2, 0]
    held = np.pad(u, (len(kernel) - 1, 0), mode="edge")
    np.testing.assert_allclose(result.fitted[1, 2, 0], np.convolve(held, kernel, "valid"))
    np.testing.assert_allclose(u[0] + result.innovation[1, 2, 0].cumsum(), u)


def test_a_series_does_not_depend_on_its_chunk(monkeypatch):
    x = noise(70, 30).cumsum(1)
    whole = deconvolve(x, tr=2, lam=0.03).activity
    monkeypatch.setattr("proxlab.apps.deconvolve.estimate.estimator.CHUNK", 1)
    np.testing.assert_allclose(deconvolve(x, tr=2, lam=0.03).activity, whole, atol=1e-9)
    np.testing.assert_allclose(deconvolve(x[41], tr=2, lam=0.03).activity, whole[41], atol=1e-9)


def test_unusable_voxels_are_zero_counted_and_harmless(scan):
    spoiled = scan.copy()
    spoiled[0, 0, 0], spoiled[1, 0, 0], spoiled[2, 0, 0], spoiled[3, 0, 0, 9:] = 5, 0, np.nan, np.inf
    before = spoiled.copy()
    result, clean = deconvolve(spoiled, tr=2), deconvolve(scan, tr=2)
    for output in (result.activity, result.innovation, result.fitted, result.lam):
        assert not output[:, 0, 0].any()
    np.testing.assert_allclose(result.activity[:, 1:], clean.activity[:, 1:], atol=1e-4)
    counts = {"total": 24, "solved": 20, "skipped": 4, "not_finite": 2, "zero": 1, "constant": 1}
    assert result.summary["voxels"] == counts
    np.testing.assert_array_equal(spoiled, before)


def test_percent_signal_change(scan):
    x = scan.astype(float)
    mean = x.mean(-1, keepdims=True)
    percent = deconvolve(x, tr=2, units="percent")
    np.testing.assert_allclose(percent.activity, 100 * (deconvolve(x, tr=2).activity / mean - 1), atol=1e-8)
    assert percent.summary["units"] == "percent signal change"
    with pytest.raises(InputError, match="needs raw intensities"):
        deconvolve(x - mean, tr=2, units="percent")
    x[0, 0, 0] -= mean[0, 0, 0]
    assert deconvolve(x, tr=2, units="percent").summary["voxels"]["no_baseline"] == 1


def test_an_own_hrf_is_read_in_seconds_and_given_unit_gain(response, tmp_path):
    t = np.arange(0, 36, 0.1)
    late = np.interp(t - 4, np.arange(0, 32, 0.1), double_gamma(0.1), left=0)
    pd.DataFrame({"seconds": t, "response": 40 * late}).to_csv(tmp_path / "hrf.csv", index=False)
    x = response([(105, 30)], 150, 2)
    canonical, own = deconvolve(x, tr=2).innovation, deconvolve(x, tr=2, hrf=tmp_path / "hrf.csv").innovation
    assert (canonical.argmax(), own.argmax()) == (53, 51)
    assert own.max() == pytest.approx(canonical.max(), rel=0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tr": None}, "give tr="),
        ({"tr": 2000}, "must be in seconds"),
        ({"lam": 0}, "lam=0 must be"),
        ({"lam": "auto"}, "lam=auto must be"),
        ({"spatial": -1}, "spatial=-1 must be"),
        ({"spatial": "on"}, "spatial=on must be"),
        ({"drift": 0.01}, "drift=0.01"),
        ({"find_outliers": "no"}, "true or false"),
        ({"header": True}, "file of a table"),
        ({"units": "psc"}, "units=psc"),
        ({"hrf": np.ones(10)}, "two columns"),
        ({"hrf": [[0, 0], [4, -1], [9, 0]]}, "positive area"),
        ({"hrf": [[0, 0], [4000, 1], [9000, 0]]}, "seconds"),
        ({"mask": np.ones((4, 4, 2))}, "another grid"),
        ({"mask": np.zeros((4, 3, 2))}, "is empty"),
        ({"confound_columns": "csf"}, "needs confounds="),
        ({"bold": np.ones((3, 8))}, "too few"),
        ({"bold": np.ones(6001)}, "up to 6000"),
        ({"bold": noise(20), "tr": 0.05}, "before the HRF rises"),
    ],
)
def test_bad_options_are_named(scan, options, cause):
    with pytest.raises(InputError, match=cause):
        deconvolve(**{"bold": scan, "tr": 2} | options)


def test_the_weight_falls_for_clean_events_but_not_for_noise(response):
    events = response([(onset, 2) for onset in 2 * np.flatnonzero(noise(140) > 0.7) + 1], 150, 2)
    assert deconvolve(events + 0.005 * noise(20, 150), tr=2).summary["lam"] <= LAMS[2]
    assert deconvolve(noise(20, 150), tr=2).summary["lam"] == LAMS[0]


def test_rapid_events_survive_among_silent_voxels(response):
    on = noise(128) > 0.6
    x = noise(200, 128)
    x[:30] += 4 * response([(2.4 * frame - 0.5, 1) for frame in np.flatnonzero(on)], 128, 2.4) * 2.4
    u = deconvolve(x, tr=2.4).activity[:30]
    assert correlation(u.mean(0), on) > 0.6
    assert np.mean([correlation(voxel, on) for voxel in u]) > 0.3


def test_haxby_activity_follows_the_blocks(real):
    folder = real / "haxby2001"
    image, mask = nibabel.load(folder / "run-01_bold.nii.gz"), nibabel.load(folder / "mask.nii.gz")
    u = deconvolve(image, mask=mask).activity.get_fdata()[mask.get_fdata() > 0]
    since = (
        np.arange(121)[:, None] * 2.5 + 5 - pd.read_csv(folder / "run-01_events.tsv", sep="\t").onset.values
    )
    assert correlation(u.mean(0), ((since >= 0) & (since < 22.5)).any(1)) > 0.75
    assert np.ptp(u, axis=1).min() > 0


def test_nitime_activity_follows_the_events_better_than_bold(real):
    table = pd.read_csv(real / "nitime" / "event_related_fmri.csv")[:1120]
    u = deconvolve(table.bold, tr=2).activity.bold
    assert correlation(u, table.events > 0) > 0.12 > 2 * correlation(table.bold, table.events > 0)
