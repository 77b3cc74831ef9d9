import json
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_runs import CURVE, curve, result, runs_of, save

from proxlab.report import style
from proxlab.report.colours import distance
from proxlab.report.figures import convergence, probed, summary, sweep, training
from proxlab.report.grouping import curves, name_runs, rungs, studies
from proxlab.report.items import Look
from proxlab.report.layout import Key, arrange
from proxlab.report.runs import find_runs
from proxlab.report.spread import paired
from proxlab.report.swept import best_trials


def scored(solver="admm", *, split="test", lam=0.1, seed=0, scores, **options):
    outcome = result(solver, lam=lam, seed=seed, data=f"{lam} {seed}", **options)
    outcome["config"]["data"]["seed"] = seed
    outcome["config"]["split"] = outcome["split"] = split
    return outcome | {"metrics": scores if split == "test" else {}, "validation": scores}, CURVE


def drawn_ticks(low, high, width, **options):
    with style.theme():
        figure, ((axes, _),) = style.grid(1, 2)
        style.label_axes(axes, "x", "y", **options)
        axes.plot([low, high], [1, 2])
        arrange(figure, Key(), (width,))
        figure.draw_without_rendering()
        labels = axes.get_xticklabels()
        return [label.get_text() for label in labels], [label.get_window_extent() for label in labels]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(-9, 5), st.floats(-1.5, 1), st.floats(3.3, 8), st.sampled_from(["x", ""]))
def test_tick_labels_are_distinct_and_never_touch(start, span, width, log):
    texts, boxes = drawn_ticks(10**start, 10 ** (start + 10**span), width, log=log)
    assert len(set(texts)) == len(texts) >= 1 + (width > 5)
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


@pytest.mark.parametrize(("depth", "labels"), [(4, "1 2 3 4"), (40, "1 2 5 10 20 40")])
def test_a_depth_axis_is_labelled_to_its_end(depth, labels):
    assert drawn_ticks(1, depth, 7, counts=True)[0] == labels.split()


def test_time_never_runs_backwards():
    noisy = CURVE.assign(seconds=[3.0, 2.0, 4.0])
    picture, _ = convergence.draw("s", runs_of((result(learned=True), noisy)))
    assert picture.figure.axes[1].lines[0].get_xdata().tolist() == [3, 3, 4]


def seeds_of(gaps):
    return pd.DataFrame({"depth": 1, "gap": gaps, "draw": list(map(str, range(len(gaps))))})


def test_a_band_shows_the_paired_difference_and_not_the_draw():
    lines = paired({"a": seeds_of([1.0, 100.0]), "b": seeds_of([2.0, 200.0])}, "depth", "gap", geometric=True)
    assert lines["a"].iloc[0].tolist() == pytest.approx([10, 10, 10])
    [alone] = paired({"a": seeds_of([1.0, 100.0])}, "depth", "gap", geometric=True).values()
    assert alone.iloc[0].tolist() == pytest.approx([10, 1, 100])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_two_bands_are_apart_exactly_when_every_seed_agrees(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 3))
    lines = paired({"a": seeds_of(a), "b": seeds_of(b)}, "depth", "gap", geometric=False)
    assert (lines["a"].high.item() < lines["b"].low.item()) == (a < b).all()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.sets(st.text("abcxyz", min_size=1, max_size=4), min_size=2, max_size=5))
def test_users_solvers_get_colours_far_from_every_other(own):
    runs = runs_of(*((result(name), CURVE) for name in [*own, "apgd", "lpgd_taut"]))
    assert min(distance(a.colour, b.colour) for a, b in combinations(runs, 2)) > 0.6


def test_tables_have_the_mean_its_spread_and_the_best_in_bold(tmp_path):
    gaps = {"pgd": [0.1, 0.3], "ista": [3e-7, 1e-7]}
    runs = runs_of(*(scored(name, seed=n, scores={"gap": gaps[name][n]}) for name in gaps for n in (0, 1)))
    next(summary.draw("s", runs)).save(tmp_path / "t", Look({"pgd": "P&D"}))
    tex = (tmp_path / "t.tex").read_text()
    assert r"& P\&D & 3 & 2/2 & 0.20 $\pm$ 0.14 &" in tex and r"\textbf{(2.0 $\pm$ 1.4)e-07}" in tex
    numbers = pd.read_csv(tmp_path / "t.csv").set_index("solver")
    assert numbers.loc["pgd", ["gap", "gap std"]].tolist() == pytest.approx([0.2, 0.02**0.5])


def test_a_lam_sweep_is_judged_by_its_error():
    errors = {0.1: 0.5, 0.4: 0.2, 0.8: 0.3}
    runs = runs_of(*(scored(lam=lam, scores={"gap": lam, "error": error}) for lam, error in errors.items()))
    picture, table = sweep.draw("s", runs)
    assert picture.figure.axes[0].lines[0].get_xydata().tolist() == [list(pair) for pair in errors.items()]
    assert table.best.to_dict("list") == {"error": [False, True, False]}


def test_a_solver_without_a_number_for_the_key_is_a_level_line():
    tried = [scored(penalty=penalty, scores={"gap": penalty or 0.5}) for penalty in (1, 2, 10, None)]
    picture, _ = sweep.draw("s", runs_of(*tried, scored("pgd", scores={"gap": 7.0})))
    heights = [height for line in picture.figure.axes[0].lines for height in line.get_ydata()]
    assert heights == pytest.approx([0.5, 0.5, 7, 7, 1, 2, 10])
    assert [line.get_label() for line in picture.key.lines] == ["admm", "admm, penalty=null", "pgd"]


def test_validation_runs_are_labelled_and_share_nothing_with_test_runs():
    runs = runs_of(scored(scores={"gap": 1.0}), scored(split="val", scores={"gap": 2.0}))
    rows = [next(summary.draw(study, same)).frame for study, same in studies(runs).items()]
    assert [frame[["setting", "gap"]].to_numpy().tolist() for frame in rows] == [
        [["arrays, lam=0.1", 1]],
        [["arrays, lam=0.1, validation", 2]],
    ]


@pytest.mark.parametrize("keys", [["penalty"], ["penalty", "rate"]])
def test_a_search_is_points_against_each_key_and_one_curve_of_its_best(keys):
    trials = pd.DataFrame(np.random.default_rng(0).uniform(size=(6, len(keys))), columns=keys)
    options = trials.to_dict("records")
    runs = runs_of(*(scored(split="val", scores={"gap": trial["penalty"]}, **trial) for trial in options))
    pictures = [item for item in sweep.draw("s", runs) if "against" in item.name]
    for key, picture in zip(keys, pictures, strict=True):
        [line] = picture.figure.axes[0].lines
        np.testing.assert_allclose(line.get_xydata(), trials.sort_values(key)[[key, "penalty"]])
    assert best_trials(runs) == [runs[trials.penalty.idxmin()]]


@pytest.mark.parametrize(("searched", "kept"), [(True, [0.4753]), (False, [0.25, 0.4753, 0.5939])])
def test_lams_are_trials_only_if_a_search_drew_them(tmp_path, searched, kept):
    for lam, error in {0.25: 3.0, 0.4753: 1.0, 0.5939: 2.0}.items():
        save(tmp_path / str(lam), *scored(split="val", lam=lam, scores={"gap": lam, "error": error}))
    if searched:
        (tmp_path / "study.json").write_text("{}")
    assert [run.config["lam"] for run in best_trials(find_runs(tmp_path)[0])] == kept


def test_a_value_that_diverged_on_one_seed_is_not_the_best():
    gaps = {(1, 0): 2.0, (1, 1): 20.0, (2, 0): 3.0, (2, 1): 30.0, (3, 0): 4.0}
    tried = [
        scored(split="val", penalty=p, seed=seed, scores={"gap": gap}) for (p, seed), gap in gaps.items()
    ]
    lost = scored(split="val", penalty=3, seed=1, status="diverged", scores={})
    assert list(curves(best_trials(runs_of(*tried, lost)))) == ["admm, penalty=1"]


def test_a_solver_that_tunes_itself_is_shown_at_each_depth_as_it_was_tuned_for_it():
    tuned = {"tuned": {"penalty": 1.0}}
    runs = runs_of((result(depth=2) | tuned, curve([2.0, 1.0])), (result() | tuned, curve([4.0, 3.0, 0.5])))
    assert rungs(runs).gap.tolist() == [2, 1, 0.5]


def test_test_runs_are_never_picked_by_their_score():
    runs = runs_of(*(scored(penalty=penalty, scores={"gap": penalty}) for penalty in (10, 2, 1)))
    assert list(curves(best_trials(runs))) == ["admm, penalty=1", "admm, penalty=2", "admm, penalty=10"]


def test_training_and_scan_figures_draw_what_the_run_logged(tmp_path):
    save(folder := tmp_path / "a", result("unet", learned=True), CURVE)
    logged = [(60, 20), (180, 21), (120, 22), (240, 23)]  # resumed from a checkpoint before 120 s
    rows = [json.dumps({"step": seconds, "seconds": seconds, "val/psnr": psnr}) for seconds, psnr in logged]
    (folder / "training.jsonl").write_text("\n".join([*rows, "[]", '{"step": 9, "sec']))
    (folder / "tables").mkdir()
    (folder / "tables/shift_scans.csv").write_text(
        "key,value,psnr\nviews,30,9\nviews,15,8\nviews,5,-90\nnoise,0.1,7\n"
    )
    runs, _ = find_runs(tmp_path)
    name_runs(runs)
    [picture] = training.draw("s", runs)
    [axes] = picture.figure.axes
    assert axes.lines[0].get_xydata().tolist() == [[1, 20], [2, 22], [4, 23]]
    assert axes.get_xlabel() == "training time, minutes"
    [picture] = probed.draw("s", runs)
    drawn = {axes.get_xlabel(): axes.lines[0].get_xydata().tolist() for axes in picture.figure.axes}
    assert drawn == {"views": [[5, -90], [15, 8], [30, 9]], "noise": [[0.1, 7]]}
    assert picture.figure.axes[0].get_ylim() == (7, 10)


def test_a_long_legend_stays_inside_a_narrow_figure():
    runs = runs_of(*((result(rate=n / 7), curve([2.0, 1.0])) for n in range(9)))
    with style.theme():
        picture, _ = convergence.draw("s", runs)
        arrange(picture.figure, picture.key, (4.0,))
        box = picture.figure.legends[0].get_window_extent()
    assert 0 < box.x0 < box.x1 < picture.figure.bbox.width
