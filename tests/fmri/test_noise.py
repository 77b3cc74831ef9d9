"""Noise and drift give almost no activity, while responses keep their height."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from proxlab import deconvolve
from proxlab.apps.deconvolve.estimate.autoregression import MEMORIES, Autoregression
from proxlab.problems.deconvolution import Design


def blocks(response, seconds, n_frames, tr):
    """The BOLD of blocks and rests of equal length, and which frames are in a block."""
    onsets = np.arange(seconds, n_frames * tr, 2 * seconds)
    on = np.arange(n_frames) * tr // seconds % 2 == 1
    return response([(onset - tr / 2, seconds) for onset in onsets], n_frames, tr), on


def height(u, on):
    return u[..., on].mean() - u[..., ~on].mean()


def share_kept(fitted, bold):
    """The least-squares height of the true responses in the fit, less what counts as drift at a TR of 2 s."""
    design = Design.of_scan(2, fitted.shape[1])
    bold = design.clean(design.centred(np.broadcast_to(bold, fitted.shape)))
    return np.vdot(fitted, bold) / np.vdot(bold, bold)


@settings(max_examples=25, derandomize=True)
@given(
    n_series=st.sampled_from([10, 60]),
    n_frames=st.integers(80, 400),
    tr=st.sampled_from([0.5, 1, 2, 3]),
    rho=st.sampled_from([0, 0.3, 0.6, 0.9]),
    seed=st.integers(0, 100),
)
def test_noise_alone_gives_almost_no_activity(noise, n_series, n_frames, tr, rho, seed):
    result = deconvolve(noise(n_series, n_frames, rho, seed), tr=tr)
    assert result.activity.std(1).mean() < 0.25
    assert result.summary["like_noise"] >= 0.8 * n_series


def test_nor_does_noise_that_is_shared_censored_or_heavy_tailed(noise):
    shared = gaussian_filter1d(noise(100, 200, 0.4), 2, axis=0)
    censored = np.where(noise(1, 300, seed=1) > 0.8, np.nan, noise(40, 300, 0.9))
    heavy = np.random.default_rng(0).standard_t(3, (100, 200))
    for x, tr in ((shared, 2), (censored, 0.8), (heavy, 2)):
        assert deconvolve(x, tr=tr).activity.std(1).mean() < 0.18 * np.nanstd(x)


def test_nor_does_very_smooth_noise_in_a_lone_series(noise):
    assert np.mean([deconvolve(x, tr=2).activity.std() for x in noise(20, 300, 0.9)]) < 0.25


def test_brief_events_keep_their_height_when_each_series_has_its_own(noise, response):
    onsets = np.random.default_rng(0).uniform(0, 580, (30, 40))
    bold = np.array([response([(onset, 2) for onset in row], 300, 2) for row in onsets])
    x = 1.4 * bold / bold.std() + noise(30, 300, 0.2)
    result = deconvolve(x, tr=2)
    unshrunk = deconvolve(x, tr=2, lam=result.summary["lam"])
    assert result.activity.std(1).mean() > 0.85 * unshrunk.activity.std(1).mean()
    assert 0.85 < share_kept(result.fitted, 1.4 * bold / bold.std()) < 1.1


def test_weak_responses_keep_their_height_among_silent_series_that_stay_silent(noise, response):
    bold, on = blocks(response, 20, 150, 2)
    x = noise(100, 150, 0.3)
    x[:25] += bold
    result = deconvolve(x, tr=2)
    assert height(result.activity[:25], on) > 0.7
    assert 0.85 < share_kept(result.fitted[:25], bold) < 1.1
    assert result.activity[25:].std(1).mean() < 0.25


@pytest.mark.parametrize("size", [5, 10])
def test_blocks_at_each_series_own_times_keep_their_height(noise, response, size):
    onsets = np.random.default_rng(0).uniform(36, 64, (20, 6)).cumsum(1) - 25
    bold = size * np.array([response([(onset, 20) for onset in row], 150, 2) for row in onsets])
    x = noise(80, 150, 0.3)
    x[:20] += bold
    assert 0.85 < share_kept(deconvolve(x, tr=2).fitted[:20], bold) < 1.1


@pytest.mark.parametrize("size", [1, 2, 6])
def test_a_small_region_keeps_its_height_with_spatial(noise, response, size):
    bold, x = size * blocks(response, 20, 150, 2)[0], noise(384, 150, 0.3).reshape(8, 8, 6, -1)
    x[2:5, 2:5, 2:5] += bold
    fitted = deconvolve(x, tr=2, spatial="auto").fitted[2:5, 2:5, 2:5].reshape(27, -1)
    assert 0.9 < share_kept(fitted, bold) < 1.1


def test_spatial_keeps_each_height_when_most_of_the_mask_is_active(noise, response):
    bold, x = 20 * blocks(response, 20, 150, 2)[0], noise(384, 150, 0.3).reshape(8, 8, 6, -1)
    x[:6] += bold
    fitted = deconvolve(x, tr=2, spatial="auto").fitted[:6].reshape(-1, 1, 150)
    np.testing.assert_allclose([share_kept(row, bold) for row in fitted], 1, atol=0.05)


@pytest.mark.parametrize("period", [8, 9, 12])
@pytest.mark.parametrize("n_active", [10, 60])
def test_events_at_a_quick_steady_pace_keep_their_height(noise, response, period, n_active):
    bold = response([(onset, 1) for onset in range(10, 600, period)], 300, 2)
    bold, x = bold / bold[30:].std(), noise(60, 300, 0.3)
    x[:n_active] += bold
    assert 0.8 < share_kept(deconvolve(x, tr=2).fitted[:n_active], bold) < 1.1


@pytest.mark.parametrize("boxes", [[(101, 2)], [(41, 30), (133, 12), (250, 45), (371, 20)]])
def test_a_clear_response_in_a_single_series_is_not_shrunk(noise, response, boxes):
    bold = response(boxes, 240, 2)
    x = 6 * bold / bold.max() + noise(1, 240, 0.2)
    result = deconvolve(x, tr=2)
    unshrunk = deconvolve(x, tr=2, lam=result.summary["lam"])
    assert np.corrcoef(result.activity, unshrunk.activity)[0, 1] > 0.999
    assert share_kept(result.fitted, bold) > share_kept(unshrunk.fitted, bold)
    assert share_kept(result.fitted, bold) == pytest.approx(share_kept(x, bold), rel=0.1)


def test_variance_explained_is_that_of_held_out_frames(noise, response):
    bold, _ = blocks(response, 20, 200, 2)
    x = noise(60, 200)
    x[:20] += 2 * bold / bold.std()
    explained = deconvolve(x, tr=2, lam=0.03).voxels.explained
    assert 0.6 < explained[:20].mean() < 0.8  # the response holds 80% of the variance
    assert explained[20:].max() < 0  # what is fitted to noise predicts worse than nothing
    assert abs(deconvolve(x, tr=2).voxels.explained[20:].mean()) < 0.05


@pytest.mark.parametrize(("seconds", "tr"), [(70, 1), (100, 3), (150, 2), (400, 2)])
@pytest.mark.parametrize(("drift", "lam"), [(0, None), (3, None), (1, 0.03)])
def test_long_blocks_keep_their_height_and_drift_stays_out(noise, response, seconds, tr, drift, lam):
    n = 400
    (bold, on), t = blocks(response, seconds, n, tr), np.linspace(-1, 1, n)
    x = 100 + bold + drift * (t + np.exp(-2 * t) / 7) + 0.1 * noise(5, n, 0.2)
    u = deconvolve(x, tr=tr, lam=lam).activity
    assert height(u, on) == pytest.approx(1, abs=0.15)
    assert min(np.corrcoef(row, on)[0, 1] for row in u) > 0.9


def test_long_blocks_too_weak_for_one_series_are_found_in_many(noise, response):
    bold, on = blocks(response, 120, 400, 2)
    assert height(deconvolve(bold + 0.5 * noise(30, 400), tr=2).activity, on) > 0.8


@pytest.mark.parametrize(
    "drift",
    [lambda t: 30 * t, lambda t: 4 * t**3, lambda t: np.sin(9 * t + 1), lambda t: 2 * np.tanh(8 * t)],
    ids=["steep", "cubic", "wave", "smooth step"],
)
def test_drift_alone_gives_almost_no_activity(noise, drift):
    x = 100 + drift(np.linspace(-1, 1, 500)) + 0.1 * noise(10, 500)
    assert deconvolve(x, tr=2).activity.std(1).mean() < 0.05


def test_the_edges_of_short_blocks_do_not_let_drift_in(noise, response):
    bold, on = blocks(response, 20, 150, 2)
    x = bold + 2 * np.cos(np.linspace(0, np.pi, 150)) + 0.05 * noise(30, 150)
    assert min(np.corrcoef(row, on)[0, 1] for row in deconvolve(x, tr=2).activity) > 0.95


@settings(max_examples=10, derandomize=True)
@given(omitted=st.sets(st.integers(0, 39), max_size=8), rho=st.sampled_from([0, 0.5, 0.9]))
def test_the_odds_of_autoregressive_noise_are_those_of_its_covariance(noise, omitted, rho):
    design = Design.of_scan(3, 40).without(np.isin(np.arange(40), list(omitted)))
    times, regressors = 3 * np.flatnonzero(design.fit), np.c_[design.basis, np.ones(design.fit.sum())]

    def log_likelihood(x, memory):
        inverse = np.linalg.inv(np.exp(-np.abs(times[:, None] - times) / memory))
        normal = regressors.T @ inverse @ regressors
        left = x - regressors @ np.linalg.solve(normal, regressors.T @ inverse @ x)
        volume = np.linalg.slogdet(normal)[1] - np.linalg.slogdet(inverse)[1]
        return -(design.degrees_of_freedom * np.log(left @ inverse @ left) + volume) / 2

    x, rest = design.counted(noise(2, 40, rho))
    before, after = (max(log_likelihood(row, memory) for memory in MEMORIES) for row in (x, rest))
    assert Autoregression(design).log_odds(x[None], rest[None]) == pytest.approx(after - before)
