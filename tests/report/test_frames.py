import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from proxlab import InputError, load_runs

STORED = Path(__file__).parents[1] / "fixtures" / "format1"


def test_a_row_holds_what_the_first_release_stored_under_todays_names():
    runs = load_runs(str(STORED)).set_index("folder")
    assert len(runs) == len(list(STORED.glob("*/result.json")))
    stored, row = json.loads((STORED / "lista" / "result.json").read_text()), runs.loc[str(STORED / "lista")]
    assert row[["solver", "data", "status", "lam", "data.k"]].tolist() == [
        "lista",
        "simulated",
        "done",
        0.1,
        4,
    ]
    assert row["metrics.gap"] == stored["metrics"]["gap"]
    assert row["seconds.train"] == stored["seconds"]["train"]
    assert row["solver._target_"] == "proxlab.solvers.tv.ista.LISTA"
    assert runs.loc[str(STORED / "tvs"), "data.arc"] == 180
    assert runs.status[str(STORED / "interrupted")] == "interrupted"


def test_each_curve_ends_at_the_metrics_of_the_run_that_it_joins():
    runs, curves = load_runs(STORED), load_runs(STORED, curves=True)
    last = curves.groupby("folder").tail(1).merge(runs, on="folder", suffixes=("", "_run"))
    assert len(last) == (runs.status == "done").sum()
    for score in ("gap", "psnr"):
        pd.testing.assert_series_equal(last[score], last[f"metrics.{score}"], check_names=False)
    assert load_runs(STORED / "interrupted", curves=True).merge(runs, on="folder").empty


def test_a_damaged_run_is_named_and_a_missing_folder_refused(tmp_path, caplog):
    for name in ("sound", "damaged"):
        shutil.copytree(STORED / "pgd", tmp_path / name)
    (tmp_path / "damaged" / "curve.csv").write_text("")
    assert load_runs(tmp_path).folder.tolist() == [str(tmp_path / "sound")]
    assert "damaged is left out" in caplog.text
    with pytest.raises(InputError, match="missing is not a folder"):
        load_runs(tmp_path / "missing")


def test_it_imports_neither_torch_nor_matplotlib():
    script = "from proxlab import load_runs; import sys; print({'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
