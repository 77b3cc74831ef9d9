"""One row for each solver, setting and depth, and the runs that did not finish."""

from collections.abc import Iterator

import pandas as pd

from proxlab.report.grouping import by, curves, panels, seed_count
from proxlab.report.items import Item, Table
from proxlab.report.runs import Run
from proxlab.report.scores import SCORES, floor_of, is_best, over_seeds


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    groups = [
        same
        for shown in panels(runs).values()
        for curve in curves(shown).values()
        for _, same in sorted(by(curve, lambda run: run.depth).items())
    ]
    labels = pd.DataFrame(
        {"setting": same[0].panel, "solver": same[0].label, "depth": same[0].depth, "seeds": seed_count(same)}
        for same in groups
    )
    means, spreads = over_seeds(groups)
    floors = pd.Series(map(floor_of, groups))
    best = {score: is_best(means[score], score, labels.setting, floors) for score in SCORES if score in means}
    caption = (
        f"The last step on the {runs[0].split} split: its mean ± standard deviation over the seeds that "
        "finished, with each setting's best in bold."
    )
    frame = pd.concat([labels, means, pd.DataFrame(map(_costs, groups))], axis=1)
    frame = frame.loc[:, ~frame.columns.duplicated()]  # a user's metric may have the name of another column
    yield Table(f"{study} summary", caption, frame, spreads, pd.DataFrame(best))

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


def _costs(runs: list[Run]) -> dict[str, object]:
    done = list({run.seed: run for run in runs if run.done}.values())
    figures = [
        {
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
