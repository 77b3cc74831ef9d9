import pandas as pd
import pytest
from made_runs import CURVE, result, save
from matplotlib.image import imread

from proxlab.cli.report import main
from proxlab.report.style import DPI


@pytest.fixture
def runs(tmp_path):
    for lam in (0.1, 0.8):
        save(tmp_path / f"pgd{lam}", result("pgd", lam=lam), CURVE)
        save(tmp_path / f"taut{lam}", result("lpgd_taut", lam=lam), CURVE)
        for penalty in (1.0, 2.0):
            save(tmp_path / f"admm{lam}{penalty}", result("admm", lam=lam, penalty=penalty), CURVE)
    return tmp_path


def test_the_options_shape_the_report(runs):
    name = r"<i>[a, b]: ${x} $\bad$"
    subset = ["solver=admm,lpgd_taut", "lam=0.8", "solver.penalty=2"]
    main([f"runs={runs}", *subset, f"names.admm={name}", "size=[5,3]", "style=dark_background", "x=solver"])
    table = pd.read_csv(runs / "report/arrays_summary.csv")
    assert table.solver.tolist() == ["admm", "lpgd_taut"] and set(table.setting) == {"arrays, lam=0.8"}
    page = (runs / "report/index.html").read_text()
    assert "<td>LPGD-Taut</td>" in page and f"<td>&lt;i&gt;{name[3:]}</td>" in page
    picture = imread(runs / "report/arrays_against_solver.png")
    assert picture.shape[:2] == (3 * DPI, 5 * DPI) and picture[0, 0, :3].max() == 0


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("solver=fista", "they have admm, lpgd_taut, pgd"),
        ("solver.penality=1", "did you mean solver.penalty?"),
        ("lam=interval(0,1)", "must list its values"),
        ("x=seed", "swept keys: data.lam, solver, solver.penalty"),
        ("x=[lam]", "one key"),
        ("names.pdg=Mine", "not one of admm"),
        ("names.pgd=ADMM", "two solvers would be called ADMM"),
        ("names=Mine", "a name for each solver"),
        ("size=[7,0]", "from 2 to 40 inches"),
        ("size=wide", "from 2 to 40 inches"),
        ("style=gplot", "ggplot"),
        ("stile=ggplot", "did you mean style?"),
    ],
)
def test_a_bad_option_gets_one_line_and_writes_nothing(runs, capsys, option, cause):
    with pytest.raises(SystemExit):
        main([f"runs={runs}", option])
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and not (runs / "report").exists()
