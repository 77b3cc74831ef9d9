"""Significant events: few in noise, one frame each, and at the true edges."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation, gaussian_filter

from proxlab import deconvolve
from proxlab.apps.deconvolve.estimate.steps import best_steps
from proxlab.problems.deconvolution import Design

A_FRAME = np.ones((1, 3), bool)


def blocks(response, onsets, n_frames):
    """20 s blocks at a TR of 2 s, and their edges. `onsets` are frames."""
    edges = np.zeros(n_frames)
    edges[onsets], edges[np.add(onsets, 10)] = 1, -1
    return response([(2 * onset - 1, 20) for onset in onsets], n_frames, 2), edges


def found_and_astray(detections, edges):
    edges = np.broadcast_to(edges, detections.shape)
    found = binary_dilation(detections > 0, A_FRAME)[edges > 0].mean()
    return found, 1 - binary_dilation(edges != 0, A_FRAME)[detections != 0].mean()


@pytest.mark.parametrize(
    ("rho", "n_frames", "tr", "lam"),
    [
        (0, 120, 2, None),
        (0.5, 200, 2, 0.03),
        (0.9, 150, 3, None),
        (0.8, 300, 0.8, None),
        (0.7, 1100, 2, None),
    ],
)
def test_under_5_percent_of_noise_has_a_detection(noise, rho, n_frames, tr, lam):
    detections = deconvolve(noise(400, n_frames, rho), tr=tr, lam=lam).detections
    assert detections.any(1).mean() <= 0.05


@pytest.mark.parametrize("smoothing", [0, 1])
def test_also_with_spatial(noise, smoothing):
    x = gaussian_filter(noise(600, 120, 0.5).reshape(10, 10, 6, -1), (smoothing,) * 3 + (0,))
    assert deconvolve(x, tr=2, spatial="auto").detections.any(-1).mean() <= 0.05


def test_also_when_frames_are_missing(noise):
    x = noise(300, 200, 0.9)
    x[:, np.arange(200) % 10 < 2] = np.nan
    result = deconvolve(x, tr=2)
    assert result.detections.any(1).mean() <= 0.05
    assert result.activity.std(1).mean() < 0.25


def test_also_when_a_series_lacks_most_of_a_piece(noise):
    x = 100 + noise(60, 1000)
    x[:40, 60:400] = np.nan
    result = deconvolve(x, tr=2)
    assert result.detections.any(1).mean() <= 0.05
    assert result.activity.std(1).mean() < 0.1


@pytest.mark.parametrize("rho", [0, 0.5])
def test_shared_blocks_are_found_and_silent_series_stay_silent(response, noise, rho):
    bold, edges = blocks(response, [12, 37, 70, 92, 125], 150)
    x = noise(300, 150, rho)
    x[:50] += 3 * bold
    result = deconvolve(x, tr=2)
    found, astray = found_and_astray(result.detections[:50], edges)
    assert found >= 0.95
    assert astray <= 0.05
    assert result.detections[50:].any(1).mean() <= 0.05
    assert result.summary["detections"]["rises"] == (result.detections == 1).sum()


@pytest.mark.parametrize("lam", [None, 0.03])
def test_blocks_at_each_series_own_times_are_found(response, noise, lam):
    """They keep one pace, so they share waves, whose edges are nobody's."""
    cases = [blocks(response, np.arange(8 + row % 20, 185, 20), 200) for row in range(100)]
    bold, edges = map(np.array, zip(*cases, strict=True))
    found, astray = found_and_astray(deconvolve(3 * bold + noise(100, 200), tr=2, lam=lam).detections, edges)
    assert found >= 0.9
    assert astray <= 0.1


def test_each_condition_shows_only_where_it_is(response, noise):
    (first, edges), (second, others) = (
        blocks(response, [10, 60, 110], 170),
        blocks(response, [35, 85, 140], 170),
    )
    x = noise(120, 170, 0.3) + 3 * np.repeat([first, -second, first + second], 40, axis=0)
    truth = np.repeat([edges, -others, edges + others], 40, axis=0)
    found, astray = found_and_astray(deconvolve(x, tr=2).detections, truth)
    assert found >= 0.95
    assert astray <= 0.05


@pytest.mark.parametrize("tr", [0.7, 2, 3])
def test_a_strong_block_between_frames_is_one_rise_and_one_fall(response, noise, tr):
    n = int(240 / tr)
    detections = deconvolve(50 * response([(100.4, 31)], n, tr) + noise(1, n)[0], tr=tr).detections
    assert detections[detections != 0].tolist() == [1, -1]
    assert np.flatnonzero(detections) * tr == pytest.approx([100.4, 131.4], abs=tr)


def test_with_lam_a_series_has_the_same_detections_alone(response, noise):
    x = noise(30, 120, 0.3) + np.linspace(0, 5, 30)[:, None] * blocks(response, [20, 60, 90], 120)[0]
    together = deconvolve(x, tr=2, lam=0.03, find_outliers=False).detections
    assert 0 < together.any(1).sum() < 30
    for row in (5, 15, 25):
        np.testing.assert_array_equal(deconvolve(x[row], tr=2, lam=0.03).detections, together[row])


@settings(max_examples=25, derandomize=True)
@given(onsets=st.sets(st.integers(1, 9), min_size=1, max_size=4), seed=st.integers(0, 100))
def test_the_search_finds_steps_and_gives_their_least_squares_heights(onsets, seed):
    random, design = np.random.default_rng(seed), Design.of_scan(2, 100)
    steps, truth = design.clean(design.steps), np.zeros(100)
    truth[9 * np.array(list(onsets))] = random.choice([-1, 1], len(onsets)) * random.uniform(
        1, 2, len(onsets)
    )
    x = truth @ steps + 0.02 * random.normal(size=100)
    [heights] = best_steps(steps @ steps.T, (steps @ x)[None], np.array([x @ x]), np.full(20, 0.25), 2)
    np.testing.assert_allclose(heights, truth, atol=0.1)
    np.testing.assert_allclose(heights[heights != 0], np.linalg.lstsq(steps[heights != 0].T, x)[0], atol=1e-7)
