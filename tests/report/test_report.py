import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import CURVE, curve, result, runs_of, save

from proxlab.cli.report import main
from proxlab.report import latex, style
from proxlab.report.colours import COLOURS
from proxlab.report.figures import convergence, payoff, summary
from proxlab.report.grouping import curves, legend, name_runs, panels, rungs, studies
from proxlab.report.items import Look, Table
from proxlab.report.runs import find_runs
from proxlab.settings import ADDED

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


def test_seeds_that_ran_on_another_device_are_another_curve():
    places = [{"environment": {"gpu": gpu}} for gpu in (None, None, "H100")]
    runs = runs_of(*((result(seed=seed) | place, CURVE) for seed, place in enumerate(places)))
    assert [run.label for run in runs] == ["pgd, on CPU", "pgd, on CPU", "pgd, on H100"]


def test_the_summary_says_when_training_kept_the_initial_weights():
    runs = runs_of(*((result(seed=n) | {"training": {"kept_epoch": n}}, CURVE) for n in range(3)))
    assert next(summary.draw("s", runs)).frame.note.tolist() == ["initial weights kept in 1 of 3 seeds"]


def test_only_the_last_step_of_each_rung_is_drawn():
    rows = pd.DataFrame({"depth": [1, 2, 2], "step": [1, 1, 2], "seconds": 1.0, "gap": [5.0, 9.0, 1.0]})
    assert rungs(runs_of((result(learned=True), rows))).gap.tolist() == [5, 1]


def test_gaps_under_the_floor_are_drawn_on_it():
    with style.theme():
        picture, _ = convergence.draw("s", runs_of((result(), curve([1.0, 0.0, -1e-16]))))
    by_depth, by_seconds = picture.figure.axes
    assert by_depth.lines[0].get_ydata() == pytest.approx([1, 1e-13, 1e-13], rel=1e-9, abs=0)
    assert by_seconds.lines[0].get_color() == COLOURS["pgd"]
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
    assert pays.frame.iloc[0, -3:].tolist() == [0.5, "never (exact)", "500 (pgd)"]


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
    assert "1 of 3 runs finished" in page and "diverged" in page and "c: result.json is not JSON" in page
    assert ",'=<b>" in read["arrays_summary.csv"]
    assert r"a\|b" in read["arrays_summary.md"] and r"5\%" in read["arrays_summary.tex"]


def test_every_special_character_stays_text_in_cells_and_headers(tmp_path):
    cells = {"=a<b": ["[1] <x> a|b", "*_x_ ~y lpgd_taut", " @SUM(A1)", r"\input{f} 5% ^#&$"], "n": -1.5}
    Table("", "", pd.DataFrame(cells)).save(tmp_path / "t", Look())
    assert (tmp_path / "t.tex").read_text().splitlines()[2:8] == [
        r"=a\textless{}b & n \\",
        r"\midrule",
        r"{[}1] \textless{}x\textgreater{} a\textbar{}b & -1.5 \\",
        r"{*}\_x\_ \textasciitilde{}y lpgd\_taut & -1.5 \\",
        r"@SUM(A1) & -1.5 \\",
        r"\textbackslash{}input\{f\} 5\% \textasciicircum{}\#\&\$ & -1.5 \\",
    ]
    assert r"| \*\_x\_ \~y lpgd_taut | -1.5 |" in (tmp_path / "t.md").read_text()
    table = pd.read_csv(tmp_path / "t.csv")
    assert table["'=a<b"][2] == "' @SUM(A1)" and table.n.tolist() == [-1.5] * 4


@pytest.mark.parametrize(
    ("text", "spelt"),
    [
        ("λ≤Ω Α", r"$\lambda$$\leq$$\Omega$ A"),
        ("2³−u₁", r"2\textsuperscript{3}$-$u\textsubscript{1}"),
        ("é e\N{COMBINING ACUTE ACCENT} ß", r"\'{e} \'{e} ß"),
        ("中\0", "{[}U+4E2D]{[}U+0000]"),
    ],
)
def test_latex_gets_only_characters_that_pdflatex_knows(text, spelt):
    assert latex.escape(text) == spelt


def places(tree, above=()):
    for key, value in tree.items():
        yield (*above, key)
        yield from places(value, (*above, key)) if isinstance(value, dict) else ()


def test_no_value_anywhere_in_a_result_breaks_the_tables(tmp_path):
    save(tmp_path / "sound", result(), CURVE)
    save(tmp_path / "odd", result(), CURVE)
    for *parents, key in places(result("net", learned=True)):
        for value in (None, {}, [[]], "text", -1, float("nan")):
            node = odd = result("net", learned=True)
            for parent in parents:
                node = node[parent]
            node[key] = value
            (tmp_path / "odd" / "result.json").write_text(json.dumps(odd))
            runs, unreadable = find_runs(tmp_path)
            assert len(runs) + len(unreadable) == 2
            assert all(key in cause for cause in unreadable.values())
            if not unreadable:
                name_runs(runs)
                for study, same in studies(runs).items():
                    assert [*summary.draw(study, same), *payoff.draw(study, same)]


@pytest.mark.parametrize("name", ["samples.npz", "tables/images.csv", "curve.csv"])
def test_a_run_with_a_damaged_file_is_left_out_by_name(tmp_path, name):
    save(tmp_path / "sound", result(), CURVE)
    save(tmp_path / "odd", result() | {"files": {name: "0" * 24}}, CURVE)
    (tmp_path / "odd" / "tables").mkdir()
    (tmp_path / "odd" / name).write_bytes(b"")
    [cause] = find_runs(tmp_path)[1].values()
    assert f"{name.removeprefix('tables/')} is damaged" in cause


def test_runs_from_before_a_new_key_share_the_curve_of_those_at_its_old_value(monkeypatch):
    monkeypatch.setitem(ADDED, "a.Solver", {"rate": 1})
    variants = [{}, {"rate": 1, "seed": 1}, {"rate": 2}]
    runs = runs_of(*((result(_target_="a.Solver", **options), CURVE) for options in variants))
    assert [run.label for run in runs] == ["pgd, rate=1", "pgd, rate=1", "pgd, rate=2"]


def test_an_unwritable_place_is_refused_before_the_runs_are_read(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([f"runs={tmp_path}", "out=/proc/report"])
    assert "cannot write in /proc" in capsys.readouterr().err


def test_nothing_is_replaced_unasked(tmp_path, capsys):
    save(tmp_path / "a", result(depth=1), curve([1.0]))
    (tmp_path / "report").mkdir()
    (mine := tmp_path / "report" / "arrays_summary.md").write_text("mine")
    with pytest.raises(SystemExit):
        main([f"runs={tmp_path}"])
    assert "overwrite=true" in capsys.readouterr().err and list(mine.parent.iterdir()) == [mine]
    main([f"runs={tmp_path}", "overwrite=true"])
    assert "PGD" in mine.read_text()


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
