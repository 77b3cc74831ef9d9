"""Scans that were low- or band-passed beforehand, whose noise is as smooth as activity."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import irfft, rfft, rfftfreq
from scipy.ndimage import gaussian_filter1d
from scipy.signal import butter, sosfiltfilt, sosfreqz

from proxlab import InputError, deconvolve
from proxlab.apps.deconvolve.estimate.filtering import passband_of
from proxlab.apps.deconvolve.tally import in_words
from proxlab.problems.deconvolution import Design
from proxlab.problems.passband import UNFILTERED, Passband

BOXES = [(21, 24), (75, 12), (121, 30), (191, 16), (235, 26), (301, 14), (341, 22)]


def sections(tr, order, lowest, highest):
    band = ((lowest, highest), "bandpass") if lowest else (highest, "lowpass")
    return butter(order, *band, fs=1 / tr, output="sos")


def band_passed(x, tr, order=5, lowest=0.01, highest=0.1):
    return sosfiltfilt(sections(tr, order, lowest, highest), x)


def ideally(x, tr):
    hertz = rfftfreq(x.shape[1], tr)
    return irfft(rfft(x) * ((hertz > 0.01) & (hertz < 0.1)), x.shape[1])


FILTERS = {
    "steep": band_passed,
    "gentle": lambda x, tr: band_passed(x, tr, 2, 0.008, 0.08),
    "low-pass": lambda x, tr: band_passed(x, tr, 4, 0, 0.15),
    "ideal": ideally,
    "gaussian": lambda x, tr: gaussian_filter1d(x, 2.5 / tr),
}


@given(
    tr=st.sampled_from([0.4, 1, 3]),
    order=st.integers(2, 8),
    lowest=st.sampled_from([0, 0.008, 0.02]),
    highest=st.floats(0.05, 0.15),
)
def test_a_passband_has_the_power_of_a_butterworth_filter_run_both_ways(tr, order, lowest, highest):
    hertz, once = sosfreqz(sections(tr, order, lowest, highest), 64, fs=1 / tr)
    np.testing.assert_allclose(Passband(lowest, highest, order).power(hertz, tr), abs(once) ** 4, atol=1e-6)


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.parametrize(("tr", "n_frames"), [(0.8, 400), (2, 200)])
def test_filtered_noise_gives_almost_no_activity_and_few_detections(noise, kind, tr, n_frames):
    x = FILTERS[kind](noise(200, n_frames, 0.3), tr)
    result = deconvolve(x, tr=tr)
    assert result.activity.std(1).mean() < 0.25 * x.std()
    assert result.detections.any(1).mean() <= 0.05


@pytest.mark.parametrize("options", [{"lam": 0.03}, {"spatial": "auto"}, {"drift": None}])
def test_nor_has_it_more_detections_with_other_settings(noise, options):
    x = band_passed(noise(216, 400, 0.3), 0.735, 5, 0.009, 0.08).reshape(6, 6, 6, -1)
    assert deconvolve(x, tr=0.735, **options).detections.any(-1).mean() <= 0.05


def test_nor_with_censored_frames_and_confounds_or_in_pieces(noise):
    censored = np.where(noise(1, 300, seed=1) > 1.5, np.nan, band_passed(noise(100, 300), 2))
    for x, confounds in (censored, noise(6, 300, 0.8, seed=2).T), (band_passed(noise(100, 900), 2), None):
        result = deconvolve(x, tr=2, confounds=confounds)
        assert result.activity.std(1).mean() < 0.25 * np.nanstd(x)
        assert result.detections.any(1).mean() <= 0.05


@pytest.mark.parametrize("kind", ["blocks", "events"])
def test_a_shared_response_keeps_the_height_that_the_filter_left(noise, response, kind):
    onsets = 2 * np.flatnonzero(noise(1, 200, seed=1)[0] > 0.7)
    bold = response(BOXES if kind == "blocks" else [(onset, 2) for onset in onsets], 200, 2)
    x = noise(120, 200, 0.3)
    x[:30] += bold / bold.std()
    result = deconvolve(band_passed(x, 2, 5, 0.01, 0.08), tr=2)
    [left] = result.design.clean(band_passed(bold[None] / bold.std(), 2, 5, 0.01, 0.08))
    assert 0.8 < result.fitted[:30].mean(0) @ left / (left @ left) < 1.15
    assert result.activity[30:].std(1).mean() < 0.15


@pytest.mark.parametrize("kind", ["gentle", "gaussian"])
def test_clear_blocks_at_each_series_own_times_are_detected_and_keep_their_height(noise, response, kind):
    onsets = np.random.default_rng(0).uniform(40, 70, (20, 6)).cumsum(1) - 20
    bold = 8 * np.array([response([(onset, 20) for onset in row], 400, 1) for row in onsets])
    result = deconvolve(FILTERS[kind](np.r_[bold, np.zeros((130, 400))] + noise(150, 400, 0.3), 1), tr=1)
    assert result.summary["passband"]
    near = np.abs(np.arange(400)[:, None] - onsets[:, None]) <= 2
    assert (near & (result.detections[:20, :, None] > 0)).any(1).mean() > 0.9
    left = result.design.clean(result.design.centred(FILTERS[kind](bold, 1)))
    assert np.vdot(result.fitted[:20], left) / np.vdot(left, left) == pytest.approx(1, abs=0.025)


def test_the_fitted_hrf_does_not_take_on_the_filter(noise, response):
    events = pd.DataFrame({"onset": np.random.default_rng(0).uniform(30, 50, 14).cumsum(), "duration": 15})
    x = noise(100, 300, 0.3)
    x[:30] += 3 * response(events.to_numpy(), 300, 2)
    fit = deconvolve(band_passed(x, 2, 5, 0.01, 0.08), tr=2, events=events, hrf="fit").summary["hrf_fit"]
    assert fit["width"] == pytest.approx(1, abs=0.15) and fit["delay"] == pytest.approx(0, abs=0.4)


@pytest.mark.parametrize("n_confounds", [0, 12, 20, 22, 24, 26, 28, 36])
@pytest.mark.parametrize("drift", [128, 10])
def test_a_nuisance_that_fills_the_band_is_refused_and_any_other_is_solved(noise, n_confounds, drift):
    x, confounds = np.split(band_passed(noise(40 + n_confounds, 120), 2, 5, 0.01, 0.08), [40])
    x[0, 30:60] = np.nan
    try:
        result = deconvolve(x, tr=2, drift=drift, confounds=confounds.T if n_confounds else None)
    except InputError as error:
        assert "choose fewer" in str(error) and (drift == 10 or n_confounds > 20)
    else:
        assert np.isfinite(result.voxels.explained).all() and n_confounds < 36 and drift == 128


@pytest.mark.parametrize("lam", [None, 0.03])
def test_noise_whose_gaps_leave_nothing_in_the_band_is_not_taken_for_activity(noise, lam):
    x, confounds = np.split(band_passed(noise(138, 120), 2, 5, 0.01, 0.08), [120])
    x[:40, 30:85] = np.nan
    result = deconvolve(x, tr=2, confounds=confounds.T, lam=lam)
    assert result.summary["passband"] and not result.detections[:40].any()
    assert ("set lam=" in in_words(result.summary)["filter"]) == (lam is None)
    if lam is None:
        assert result.activity[:40].std(1).mean() < 0.2 * np.nanstd(x)


@pytest.mark.parametrize("piece", [slice(0, 500), slice(500, 1000)])
def test_confounds_that_fill_the_band_of_one_piece_do_not_stop_the_other(noise, piece):
    x, confounds = band_passed(noise(20, 1000), 1, 5, 0.01, 0.08), np.zeros((1000, 75))
    confounds[piece] = band_passed(noise(75, 500, seed=1), 1, 5, 0.01, 0.08).T
    result = deconvolve(x, tr=1, confounds=confounds)
    assert result.summary["passband"] and not result.detections[:, piece][:, 50:-50].any()


def test_the_band_is_reported(noise):
    summary = deconvolve(band_passed(noise(50, 200), 2), tr=2).summary
    assert summary["passband"] == pytest.approx([0.01, 0.1], rel=0.1)
    assert summary["lam"] == 0.03  # held-out frames would lower it to follow the noise
    assert "0.01 to 0.1 Hz" in in_words(summary)["filter"]
    assert deconvolve(noise(50, 200), tr=2).summary["passband"] is None


@settings(max_examples=25)
@given(
    tr=st.sampled_from([0.5, 1, 2, 3]),
    seconds=st.integers(100, 600),
    n_series=st.sampled_from([1, 4, 30]),
    lasting=st.sampled_from([1, 20]),
    noise_sd=st.sampled_from([0, 0.01, 0.3]),
    rho=st.sampled_from([0, 0.9]),
)
def test_clean_activity_is_not_taken_for_a_filter(
    noise, response, tr, seconds, n_series, lasting, noise_sd, rho
):
    n = int(seconds / tr)
    onsets = np.random.default_rng(0).uniform(0, seconds, (n_series, seconds // (lasting + 10)))
    bold = np.array([response([(onset, lasting) for onset in row], n, tr) for row in onsets])
    x = bold / bold.std() + noise_sd * noise(n_series, n, rho)
    assert passband_of(Design.of_scan(tr, n), x.T, np.arange(n_series)) == UNFILTERED


@given(
    lasting=st.sampled_from([8, 12, 20, 30]),
    longest_rest=st.sampled_from([25, 44, 70]),
    height=st.sampled_from([2, 3, 6, 20]),
    n_courses=st.sampled_from([1, 50]),
    rho=st.sampled_from([0, 0.4]),
)
def test_nor_is_the_hump_of_a_block_design(noise, response, lasting, longest_rest, height, n_courses, rho):
    onsets = (lasting + np.random.default_rng(0).uniform(20, longest_rest, (n_courses, 20))).cumsum(1) - 30
    bold = np.array([response([(onset, lasting) for onset in row], 300, 2) for row in onsets])
    x = height * bold + noise(50, 300, rho)
    assert passband_of(Design.of_scan(2, 300), x.T, np.arange(50)) == UNFILTERED


def test_a_real_scan_gives_much_the_same_activity_once_band_passed(real):
    mask = nibabel.load(real / "haxby2001" / "mask.nii.gz").get_fdata() > 0
    x = nibabel.load(real / "haxby2001" / "run-02_bold.nii.gz").get_fdata()[mask]
    raw, filtered = deconvolve(x, tr=2.5), deconvolve(band_passed(x, 2.5), tr=2.5)
    assert raw.summary["passband"] is None
    regions = np.array([voxels.mean(0) for voxels in np.array_split(band_passed(x, 2.5), 20)])
    assert deconvolve(regions, tr=2.5).summary["passband"]
    with_blocks = (raw.detections > 0).sum(1) >= 6  # of eight
    assert with_blocks.sum() > 20
    pairs = zip(raw.activity[with_blocks], filtered.activity[with_blocks], strict=True)
    assert np.mean([np.corrcoef(pair)[0, 1] for pair in pairs]) > 0.85


def test_variance_explained_is_no_more_than_the_fit_shows(real):
    """Frames that are held out of a filtered scan follow from their neighbours, with or without activity."""
    x = nibabel.load(real / "haxby2001" / "run-03_bold.nii.gz").get_fdata().reshape(800, -1)
    x = band_passed(x[x.std(1) > 0], 2.5)
    result = deconvolve(x, tr=2.5)
    in_fit = 1 - (x - result.fitted).var(1) / x.var(1)
    best = np.argsort(result.voxels.explained)[-10:]
    assert result.voxels.explained[best].min() > 0.4
    assert (result.voxels.explained[best] - in_fit[best]).max() < 0.25  # drifts are not in `fitted`
