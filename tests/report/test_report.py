import json

import matplotlib
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxlab.cli.report import main
from proxlab.report import style
from proxlab.report.figures import convergence, payoff, summary
from proxlab.report.grouping import curves, legend, name_runs, panels, rungs
from proxlab.report.runs import Run, find_runs


def result(solver="pgd", *, seed=0, depth=3, lam=0.1, status="done", data="abc", learned=False, **options):
    return {
        "format": 1,
        "status": status,
        "error": None if status == "done" else "the objective is not finite",
        "names": {"data": "arrays", "solver": solver, "experiment": None},
        "config": {
            "seed": seed,
            "lam": lam,
            "depth": depth,
            "out": f"{solver}/{seed}",
            "model": options.pop("model", None),
            "data": {"lam": lam, "path": "a.npz"},
            "solver": {"depth": depth, "start": "pinv", **options},
        },
        "data": {"fingerprint": data, "n_test": 100},
        "metrics": {"gap": 0.5} if status == "done" else {},
        "seconds": {"train": 10.0 * learned, "solve": 0.1},
        "learned": learned,
        "parameters": 0,
        "peak_memory": 10**8,
        "gap_floor": 1e-13,
        "certified": True,
    }


def curve(gaps, pace=1.0):
    steps = pd.Series(range(1, len(gaps) + 1), dtype=float)
    rows = {"depth": steps, "step": steps, "seconds": pace * steps, "gap": gaps}
    return pd.DataFrame(rows).assign(objective=lambda rows: 1 + rows.gap)


def runs_of(*pairs):
    runs = [Run(None, outcome, rows) for outcome, rows in pairs]
    name_runs(runs)
    return runs


def save(folder, outcome, rows):
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(outcome))
    rows.to_csv(folder / "curve.csv", index=False)


CURVE = curve([3.0, 2.0, 1.0])
settings = st.fixed_dictionaries(
    {
        "solver": st.sampled_from(["pgd", "ista"]),
        "lam": st.sampled_from([0.1, 0.8]),
        "start": st.sampled_from(["pinv", "zero"]),
        "model": st.sampled_from([None, "a.ckpt"]),
        "data": st.sampled_from(["abc", "xyz"]),
    }
)


@given(settings, settings, st.integers(0, 1), st.integers(3, 4))
def test_runs_pool_exactly_when_only_seed_and_depth_differ(first, second, seed, depth):
    a, b = runs_of((result(**first), CURVE), (result(**second, seed=seed, depth=depth), CURVE))
    assert ((a.panel, a.label) == (b.panel, b.label)) == (first == second)
    assert (a.panel == b.panel) == all(first[key] == second[key] for key in ("lam", "data"))


def test_seeded_data_pool_although_their_content_differs():
    outcomes = [result(seed=seed, data=str(seed)) for seed in (0, 1)]
    for seed, outcome in enumerate(outcomes):
        outcome["config"]["data"]["seed"] = seed
    assert len(panels(runs_of(*((outcome, CURVE) for outcome in outcomes)))) == 1


def test_a_repeated_rung_counts_once_and_seeds_are_counted():
    runs = runs_of(
        (result(depth=2), curve([3.0, 2.0])),
        (result(depth=3), CURVE),
        (result(seed=1), curve([5.0, 4.0, 3.0])),
        (result(seed=2, status="diverged"), pd.DataFrame()),
    )
    assert rungs(runs).groupby("depth").gap.mean().tolist() == [4, 3, 2]
    assert legend(curves(runs)["pgd"]) == "pgd (2/3 seeds, diverged)"
    assert list(summary.draw("s", runs))[1].frame.status.tolist() == ["diverged"]


def test_only_the_last_step_of_each_rung_is_drawn():
    rows = pd.DataFrame({"depth": [1, 2, 2], "step": [1, 1, 2], "seconds": 1.0, "gap": [5.0, 9.0, 1.0]})
    assert rungs(runs_of((result(learned=True), rows))).gap.tolist() == [5, 1]


def test_gaps_under_the_floor_are_drawn_on_it():
    with matplotlib.rc_context(style.THEME):
        picture, _ = convergence.draw("s", runs_of((result(), curve([1.0, 0.0, -1e-16]))))
    by_depth, by_seconds = picture.figure.axes
    assert by_depth.lines[0].get_ydata() == pytest.approx([1, 1e-13, 1e-13], rel=1e-9, abs=0)
    assert by_seconds.lines[0].get_color() == style.colour("pgd")
    assert "floor 1e-13" in by_depth.texts[0].get_text()


def test_training_pays_only_against_a_slower_rival():
    times, pays = payoff.draw(
        "s",
        runs_of(
            (result("net", learned=True), curve([5e-3, 5e-3], pace=1.0)),
            (result("pgd"), curve([1.0, 1.0, 5e-3], pace=1.0)),
            (result("exact"), curve([0.0], pace=0.5)),
        ),
    )
    assert times.frame.set_index("solver").loc["pgd"].tolist()[1:3] == [3e4, "not reached"]
    assert pays.frame.iloc[0, -2:].tolist() == ["never (exact)", "500 (pgd)"]


def test_the_program_writes_every_format_and_keeps_text_as_text(tmp_path):
    name = "=<b>a|b</b> $\\frac$ 5%"
    save(tmp_path / "é, [1]" / "a", result(name), CURVE)
    save(tmp_path / "é, [1]" / "b", result("ista", status="diverged"), CURVE)
    save(damaged := tmp_path / "é, [1]" / "c", result("fista"), CURVE)
    (damaged / "result.json").write_text('{"format": 1, "sta')
    main([f"runs={tmp_path / 'é, [1]'}", f"out={tmp_path / 'out'}"])
    read = {path.name: path.read_bytes().decode(errors="replace") for path in (tmp_path / "out").iterdir()}
    assert read["arrays_convergence.pdf"].startswith("%PDF") and "PNG" in read["arrays_convergence.png"][:4]
    page = read["index.html"]
    assert "<b>" not in page and "&lt;b&gt;" in page
    assert "1 of 3 runs finished" in page and "diverged" in page and "c: JSONDecodeError" in page
    assert ",'=<b>" in read["arrays_summary.csv"]
    assert r"a\|b" in read["arrays_summary.md"] and r"5\%" in read["arrays_summary.tex"]


def test_nothing_is_replaced_unasked(tmp_path, capsys):
    save(tmp_path / "a", result(depth=1), curve([1.0]))
    (tmp_path / "report").mkdir()
    (mine := tmp_path / "report" / "arrays_summary.md").write_text("mine")
    with pytest.raises(SystemExit):
        main([f"runs={tmp_path}"])
    assert "overwrite=true" in capsys.readouterr().err and list(mine.parent.iterdir()) == [mine]
    main([f"runs={tmp_path}", "overwrite=true"])
    assert "pgd" in mine.read_text()


@pytest.mark.parametrize(("folder", "cause"), [("missing", "not a folder"), (".", "no run")])
def test_no_runs_is_one_line(tmp_path, capsys, folder, cause):
    with pytest.raises(SystemExit):
        main([f"runs={tmp_path / folder}"])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not list(tmp_path.iterdir())


def test_other_programs_and_newer_formats_are_not_read_as_runs(tmp_path):
    save(tmp_path / "a", result(), CURVE)
    save(tmp_path / "b", {"program": "proxlab-deconvolve"}, CURVE)
    save(tmp_path / "c", result() | {"format": 2}, CURVE)
    runs, unreadable = find_runs(tmp_path)
    assert len(runs) == 1 and "newer proxlab" in unreadable.pop(tmp_path / "c") and not unreadable
