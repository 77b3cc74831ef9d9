"""One row for each solver, setting and depth, and the runs that did not finish."""

from collections.abc import Iterator

import pandas as pd

from proxlab.report.grouping import by, curves, panels, seed_count
from proxlab.report.items import Item, Table
from proxlab.report.runs import Run


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    rows = [
        {"setting": panel, "solver": label, "depth": depth, "seeds": seed_count(same), **_means(same)}
        for panel, shown in panels(runs).items()
        for label, curve in curves(shown).items()
        for depth, same in sorted(by(curve, lambda run: run.depth).items())
    ]
    caption = "The last step on the test split, as the mean over the seeds that finished."
    yield Table(f"{study} summary", caption, pd.DataFrame(rows))

    unfinished = [
        {
            "setting": run.panel,
            "solver": run.label,
            "depth": run.depth,
            "seed": run.config.get("seed"),
            "status": run.result["status"],
            "cause": run.result.get("error"),
        }
        for run in runs
        if not run.done
    ]
    if unfinished:
        yield Table(f"{study} unfinished", "These runs are in no curve or mean.", pd.DataFrame(unfinished))


def _means(runs: list[Run]) -> dict[str, object]:
    done = list({run.seed: run for run in runs if run.done}.values())
    figures = [
        {
            **run.metrics,
            "parameters": run.result["parameters"],
            "train s": run.result["seconds"]["train"],
            "solve s": run.result["seconds"]["solve"],
            "peak MB": run.result["peak_memory"] / 1e6,
        }
        for run in done
    ]
    means = pd.DataFrame(figures, dtype=float).mean().to_dict()
    notes = []
    if any(run.result.get("certified") is False for run in done):
        notes.append("optimum not certified")
    if untrained := sum((run.result.get("training") or {}).get("kept_epoch") == 0 for run in done):
        notes.append(f"initial weights kept in {untrained} of {len(done)} seeds")
    return means | ({"note": "; ".join(notes)} if notes else {})
