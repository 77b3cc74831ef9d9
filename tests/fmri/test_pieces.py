"""A long scan is solved in pieces, and shows no sign of it."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab import deconvolve
from proxlab.apps.deconvolve.estimate.pieces import cores_of, overlap_of, pieces_of
from proxlab.problems.deconvolution import Design


@settings(max_examples=30, derandomize=True, deadline=None)
@given(n=st.integers(200, 6000), tr=st.sampled_from([0.1, 0.4, 0.72, 2]), gap=st.integers(0, 100))
def test_pieces_cover_the_scan_and_overlap_only_their_neighbours(n, tr, gap):
    design = Design.of_scan(tr, n).without(np.abs(np.arange(n) - n / 2) < gap / 2)
    pieces = pieces_of(design)
    assert [core.start for core in cores_of(design)][1:] == [core.stop for core in cores_of(design)][:-1]
    covered = sum(np.isin(np.arange(n), np.arange(n)[piece]).astype(int) for piece in pieces)
    assert set(covered) <= {1, 2}
    assert (covered == 2).sum() == (len(pieces) - 1) * overlap_of(design)
    assert max(piece.stop - piece.start for piece in pieces) <= 2600


@pytest.mark.parametrize("lam", [None, 0.03])
@pytest.mark.parametrize("seconds", [20, 200])
def test_blocks_keep_their_level_and_their_edges_across_seams(response, noise, lam, seconds):
    n, onsets = 1400, np.arange(41, 2790 - seconds, 2 * seconds)
    on = (np.abs(2 * np.arange(n)[:, None] - onsets - seconds / 2) < seconds / 2).any(1)
    x = 100 + 10 * response([(onset, seconds) for onset in onsets], n, 2) + noise(6, n, 0.2)
    result = deconvolve(x, tr=2, lam=lam)
    assert len(result.summary["pieces"]) == 3
    assert min(np.corrcoef(row, on)[0, 1] for row in result.activity) > 0.93
    for third in np.array_split(np.flatnonzero(~on), 3):
        np.testing.assert_allclose(np.median(result.activity[:, third], axis=1), 100, atol=1.5)
    if seconds == 20:
        assert (result.detections == 1).sum(1).tolist() == [len(onsets)] * 6


def test_without_drift_a_slow_ramp_is_kept_across_pieces(noise):
    ramp = np.linspace(0, 4, 1500)
    fitted = deconvolve(100 + ramp + noise(4, 1500), tr=2, drift=None).fitted.mean(0)
    np.testing.assert_allclose(fitted.reshape(3, -1).mean(1), 100 + ramp.reshape(3, -1).mean(1), atol=0.2)


@pytest.mark.parametrize("drift", [128, None])
def test_lam_1_is_flat_across_pieces(noise, drift):
    assert (
        np.ptp(deconvolve(noise(3, 1200, 0.9), tr=2, lam=1.001, drift=drift).activity, axis=1).max() < 1e-12
    )


def test_memory_does_not_grow_with_the_square_of_the_frames(noise):
    x = noise(4, 6000)
    deconvolve(x[:, :100], tr=2)
    tracemalloc.start()
    deconvolve(x, tr=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 2  # half of one matrix of frames × frames
