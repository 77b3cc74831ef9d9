"""Run folders as DataFrames."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from proxlab.report.runs import Run, find_runs
from proxlab.settings import flatten

RESULTS = ("metrics", "validation", "tuned", "seconds", "parameters", "peak_memory", "learned", "certified")


def load_runs(path: str | PathLike[str] = "outputs", curves: bool = False) -> pd.DataFrame:
    """The runs under `path`, at any depth. A damaged folder is left out, with a warning.

    One row a run: its `folder`, `status` and the `cause` of a failure; the names of its `experiment`, `data`
    and `solver`; its config, with dotted keys; and `metrics.*`, `validation.*`, `tuned.*` and `seconds.*`.

    With `curves=True`, one row a step of each run that is done: its `folder`, and the columns of curve.csv.
    """
    runs, _ = find_runs(Path(path).expanduser())
    if not curves:
        return pd.DataFrame(map(_row, runs))
    steps = {str(run.folder): run.curve for run in runs if run.done}
    if not steps:
        return pd.DataFrame(columns=["folder", "depth", "step", "seconds"])
    rows = pd.concat(steps, names=["folder", None]).reset_index("folder").reset_index(drop=True)
    return rows.astype({"depth": int, "step": int})


def _row(run: Run) -> dict[str, Any]:
    outcome = {"folder": str(run.folder), "status": run.result["status"], "cause": run.result.get("error")}
    results = {key: run.result[key] for key in RESULTS if run.result.get(key) is not None}
    return outcome | run.settings | flatten(results)
