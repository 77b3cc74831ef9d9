import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.stats import gamma

from proxlab import deconvolve
from proxlab.apps.deconvolve.tally import in_words
from proxlab.apps.deconvolve.task.events import Events, read_timings
from proxlab.apps.deconvolve.task.response import TaskResponse
from proxlab.apps.deconvolve.task.stimulus import Stimulus
from proxlab.data.fmri.bold_series import band_passed
from proxlab.errors import InputError
from proxlab.problems.deconvolution import Design
from proxlab.problems.hrf import Shape

BLOCKS = pd.DataFrame({"onset": np.arange(15.3, 280, 44), "duration": 20.0})
RAPID = pd.DataFrame(
    {
        "onset": np.random.default_rng(0).uniform(2, 10, 48).cumsum(),
        "duration": 1.0,
        "trial_type": ["a", "b"] * 24,
    }
)
TIMES = np.arange(100) * 2.0


@pytest.fixture(scope="module")
def simulated(response, noise):
    """Five minutes of series whose response comes `late`, with an SD of two noise SDs."""

    def simulated(events, tr=2.0, late=0.0, n_series=12):
        n = int(300 / tr)
        clean = response(zip(events.onset + late, events.duration, strict=True), n, tr)
        return 2 * clean / clean.std() + noise(n_series, n, 0.3)

    return simulated


@pytest.mark.parametrize(
    "text",
    [
        "onset\tduration\ttrial_type\n-4\t6\t2back\n30.5\t0\tface\n61\tn/a\t1\n",
        "trial_type,duration,onset\r\n1,,61\r\n2back,6,-4\r\n,,\r\nface,0,30.5\r\nface,1,n/a\r\n",
        "\ufeffRun 1;;\nOnset;Duration;Trial Type\n-4;6;2back\n30,5;0;face\n61;n/a;1\n",
        "onset\tduration\ttrial_type\tstim_file\n-4\t6\t2back\t01.png\n30.5\t0\tface\tn/a\n61\t0\t1\t7\n",
    ],
)
def test_tables_are_read_as_users_save_them(tmp_path, text):
    (tmp_path / "events.tsv").write_text(text, encoding="utf-8", newline="")
    assert read_timings(tmp_path / "events.tsv", None, TIMES).summary()["events"] == {
        "onset": [-4, 30.5, 61],
        "duration": [6, 0, 0],
        "trial_type": ["2back", "face", "1"],
    }


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"onset": [0, 50e3, 150e3], "duration": 20e3}, "if they are milliseconds"),
        ({"onset": [10, 50, 90], "duration": 500}, "if those are milliseconds"),
        ({"onset": [300, 340], "duration": 20}, "no event during the scan"),
        ({"onset": [10, 50], "duration": [2, -2]}, "negative duration in row 2"),
        ({"onset": ["10", "0:50"], "duration": 2}, "onset in row 2 is '0:50'"),
        ({"onset": [10, np.inf], "duration": 2}, "onset in row 2 is 'inf'"),
        ({"onset": [np.nan], "duration": 2}, "no event with an onset"),
        ({"start": [10], "duration": 2}, "no column named onset"),
    ],
)
def test_bad_timings_are_refused_with_their_cause(columns, cause):
    with pytest.raises(InputError, match=cause):
        read_timings(pd.DataFrame(columns), None, TIMES)


def test_rare_trial_types_are_taken_as_one():
    types = [f"common {i}" for i in range(3)] * 2 + [f"rare {i}" for i in range(20)]
    table = pd.DataFrame({"onset": np.arange(26) * 9, "duration": 1, "trial_type": types})
    timings = read_timings(table, None, TIMES)
    assert [len(some.onset) for some in timings.events.by_type().values()] == [20, 2, 2, 2]
    assert timings.note == "26 events, 3 outside the scan"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.1, 4), st.floats(-150, 40), st.floats(0.01, 200), st.floats(-2, 2))
def test_the_predicted_bold_is_that_of_a_continuous_box(response, tr, onset, duration, start):
    events, n = Events(np.array([onset]), np.array([duration]), np.array(["a"])), int(80 / tr)
    (predicted,) = Stimulus(events, start + tr * np.arange(n), tr).through(Shape().at)
    assert predicted / 0.833 == pytest.approx(response([(onset - start, duration)], n, tr), abs=1e-3)


@pytest.mark.parametrize("lam", [None, 0.05])
def test_timings_never_steer_the_estimate(simulated, lam):
    bold = simulated(BLOCKS)
    bold[0, 40], bold[:, 70] = np.nan, np.nan
    plain, timed = (deconvolve(bold, tr=2, lam=lam, events=events) for events in (None, BLOCKS))
    assert np.array_equal(plain.activity, timed.activity)
    assert plain.summary["lag"] is None and abs(timed.summary["lag"]) < 0.4


@pytest.mark.parametrize(
    ("events", "tr", "late"),
    [(BLOCKS, 0.8, 0), (BLOCKS, 3, 0), (BLOCKS, 2, -6.6), (BLOCKS, 2, 8.7), (RAPID, 2, 0), (RAPID, 2, 2.7)],
)
def test_the_lag_is_found_to_a_part_of_a_frame(simulated, noise, events, tr, late):
    bold = simulated(events, tr, late)
    summary = deconvolve(np.r_[bold, noise(30, bold.shape[1], 0.3, seed=1)], tr=tr, events=events).summary
    assert summary["lag"] == pytest.approx(late, abs=0.4) and summary["responsive_series"] == 12
    assert f"The lag is {summary['lag']:+.1f} s" in in_words(summary)["timings"]


def test_events_with_no_duration_are_instants(simulated):
    instants = RAPID.assign(onset=RAPID.onset + 0.5, duration=0)
    assert abs(deconvolve(simulated(RAPID), tr=2, events=instants).summary["lag"]) < 0.3


def test_a_fall_is_not_taken_for_a_rise_half_a_period_later(simulated):
    events = pd.DataFrame({"onset": np.arange(10, 290, 20), "duration": 10})
    assert abs(deconvolve(-simulated(events), tr=2, events=events).summary["lag"]) < 0.4


@pytest.mark.parametrize("carried", [0, 0.9])
@pytest.mark.parametrize("events", [BLOCKS, RAPID])
def test_noise_gives_no_lag_no_response_and_no_hrf(noise, events, carried):
    bold = noise(300, 150, carried)
    result = deconvolve(bold, tr=2, lam=0.05, events=events, hrf="fit")
    summary = result.summary
    assert summary["lag"] is None and summary["lag_note"] == "no series responds clearly to the timings"
    assert max(np.abs(mean["activity"]).max() for mean in summary["event_locked"].values()) < 0.1
    assert "Kept the canonical HRF" in in_words(summary)["hrf"]
    assert np.array_equal(result.activity, deconvolve(bold, tr=2, lam=0.05).activity)


def test_noise_that_was_band_passed_does_not_seem_to_respond(noise):
    bold, design = band_passed(noise(100, 250, 0.3), 2)[:, 50:200].T, Design.of_scan(2, 150)
    times, columns = 2.0 * np.arange(150), np.arange(100)
    for period in range(16, 60, 4):
        table = pd.DataFrame({"onset": np.arange(5, 290, period), "duration": period / 2})
        events = read_timings(table, None, times).events
        assert TaskResponse(events, times, design, bold, columns).found.delay is None


@pytest.mark.parametrize(("events", "n_series"), [(BLOCKS, 12), (RAPID, 12), (RAPID, 1)])
def test_the_fit_finds_a_response_of_another_family(noise, events, n_series):
    def step(t):
        return gamma.cdf(t, 7, scale=1.2) - 0.3 * gamma.cdf(t, 14, scale=1.4)

    since = np.arange(300)[:, None] - events.onset.to_numpy()
    heights = np.resize([1, -0.6], len(events)) if "trial_type" in events else np.ones(len(events))
    clean = (step(since) - step(since - events.duration.to_numpy())) @ heights
    confound = noise(1, 300, 0.8, seed=2)
    bold = 3 * clean / clean.std() + noise(n_series, 300, 0.3) + 5 * confound + np.linspace(0, 20, 300)
    summary = deconvolve(bold, tr=1, confounds=confound.T, events=events, hrf="fit").summary
    seconds = np.arange(len(summary["hrf_kernel"]))
    assert np.corrcoef(summary["hrf_kernel"], step(seconds + 0.5) - step(seconds - 0.5))[0, 1] > 0.98
    assert abs(summary["lag"]) < 0.4 and summary["hrf"] == "fitted to the timings"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("n_frames", "onsets", "duration"),
    [(12, np.arange(12.0), 1), (100, [-150], 390), (100, [198], 0), (100, [0, 20, 40, 60], 20)],
)
def test_timings_that_can_show_nothing_give_no_lag(noise, n_frames, onsets, duration):
    events = pd.DataFrame({"onset": onsets, "duration": duration, "trial_type": np.arange(len(onsets))})
    assert deconvolve(noise(3, n_frames), tr=2, events=events, hrf="fit").summary["lag"] is None


def test_auto_finds_the_table_and_start_time_moves_the_frames(simulated, write, tmp_path):
    scan = write("sub-01_task-x_bold.nii", 100 + simulated(BLOCKS, late=-1).reshape(3, 2, 2, -1))
    without = deconvolve(scan, events="auto").summary
    assert in_words(without)["timings"].startswith("Went on without timings: no events file")
    with pytest.raises(InputError, match="hrf=fit needs task timings: no events file"):
        deconvolve(scan, events="auto", hrf="fit")
    table = tmp_path / "sub-01_task-x_events.tsv"
    table.write_text("onset\tduration\n")
    assert "no rows" in deconvolve(scan, events="auto").summary["events_note"]
    BLOCKS.to_csv(table, sep="\t", index=False)
    (tmp_path / "sub-01_task-x_bold.json").write_text('{"StartTime": 1}')
    summary = deconvolve(scan, events="auto").summary
    assert summary["events_file"] == str(table) and abs(summary["lag"]) < 0.4


def test_the_report_shows_the_task(simulated, tmp_path):
    events = BLOCKS.assign(trial_type=["<b>$x^$", "_b"] * 3 + ["_b"])
    deconvolve(simulated(BLOCKS, late=2), tr=2, events=events, hrf="fit").save(tmp_path)
    page, summary = (tmp_path / "report.html").read_text(), json.loads((tmp_path / "result.json").read_text())
    assert page.count('src="data:image/png') == 5 and "<b>" not in page and "The lag is" in page
    assert summary["hrf_fit"]["delay"] == pytest.approx(2, abs=0.4)
    mean = summary["event_locked"]["_b"]
    active = np.array(mean["seconds"])[
        np.array(mean["activity"]) > np.ptp(mean["activity"]) / 2 + min(mean["activity"])
    ]
    assert mean["events"] == 4 and active[[0, -1]] == pytest.approx([0, 20], abs=1)


def test_the_late_onsets_of_haxby_are_reported_and_not_fitted(real):
    run = real / "haxby2001" / "run-07"
    summary = deconvolve(f"{run}_bold.nii.gz", events=f"{run}_events.tsv", hrf="fit").summary
    assert -7.5 < summary["lag"] < -5 and summary["hrf"] == "canonical double gamma"
    assert "comes before its event" in summary["hrf_fit"]["not_used"]


def test_the_fit_removes_the_lag_of_v1_attention(real):
    bold = loadmat(real / "v1_attention" / "lv1_tseries.mat")["lv1"]
    kind, frame = loadmat(real / "v1_attention" / "design.mat")["design"].T
    # MATLAB counts frames from 1, and the stimulus starts 2 s into a trial.
    events = pd.DataFrame({"onset": (frame - 1.0) / 2 + 2, "duration": 4, "trial_type": kind})
    lags, shifts = {}, np.arange(-3, 6.5, 0.5)
    since = np.arange(bold.shape[1])[:, None, None] / 2 - shifts[:, None] - events.onset.to_numpy()
    boxes = (2 - np.abs(since - 2)).max(2).clip(-0.25, 0.25)
    for hrf in (None, "fit"):
        result = deconvolve(bold, tr=0.5, lam=0.03, events=events, hrf=hrf)
        mean = result.activity.mean(0)
        lags[hrf] = result.summary["lag"], shifts[np.argmax((mean - mean.mean()) @ boxes)]
    assert lags[None] == pytest.approx((3, 3), abs=0.8)
    assert lags["fit"] == pytest.approx((0, 0), abs=0.5)
