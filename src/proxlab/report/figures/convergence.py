"""Gap against depth and against seconds."""

from collections.abc import Iterator

import pandas as pd

from proxlab.report import style
from proxlab.report.grouping import curves, panels, rungs, seed_count
from proxlab.report.items import Item, Picture, Table
from proxlab.report.runs import Run

COLUMNS = 3
MAX_PANELS = 18
TABLE_DEPTHS = (1, 2, 3, 5, 7, 11, 17, 26, 40, 100, 1000, 10_000, 100_000)


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    scored = [same for same in panels(runs).values() if any("gap" in run.curve for run in same)]
    if not any(len(run.curve) > 1 or run.result.get("learned") for same in scored for run in same):
        return
    pen_of = style.pens(runs)
    for first in range(0, min(len(scored), MAX_PANELS), COLUMNS):
        picture = _picture(scored[first : first + COLUMNS], pen_of)
        picture.name = f"{study} convergence" + (f" {first // COLUMNS + 1}" if first else "")
        if len(scored) > MAX_PANELS:
            picture.caption += f" Only {MAX_PANELS} of {len(scored)} settings are drawn; the tables hold all."
        yield picture
    yield Table(f"{study} gaps", "Mean test gap at each depth, over the seeds that finished.", _gaps(scored))


def floor_of(runs: list[Run]) -> float:
    return max(1e-30, *(run.result.get("gap_floor") or 0 for run in runs))


def _picture(shown: list[list[Run]], pen_of: dict) -> Picture:
    figure, axes = style.grid(len(shown), 2, sharey="row")
    for (by_depth, by_seconds), runs in zip(axes, shown, strict=True):
        floor, touched = floor_of(runs), False
        for label, same in curves(runs).items():
            rows = rungs(same)
            if len(rows) and rows.depth.max() == 1 and (rows.gap <= floor).all():
                by_seconds.axvline(rows.seconds.mean(), **pen_of[label])  # a point would squash the curves
            elif len(rows):
                touched |= bool((rows.gap <= floor).any())
                rows = rows.assign(gap=rows.gap.clip(lower=floor))
                style.band(by_depth, rows, "depth", "depth", "gap", pen_of[label])
                style.band(by_seconds, rows, "depth", "seconds", "gap", pen_of[label])
        uncertified = any(run.done and run.result.get("certified") is False for run in runs)
        title = runs[0].panel + (" (optimum not certified)" if uncertified else "")
        style.finish(by_depth, "layers or iterations", r"$P(u) - P^*$", title)
        style.finish(by_seconds, "seconds for the test split", "", title)
        if touched:
            for plot in (by_depth, by_seconds):
                plot.axhline(floor, color="0.4", linewidth=0.8, linestyle=":")
            where = by_depth.get_yaxis_transform()
            by_depth.text(
                0.12, floor * 1.5, f"rounding floor {floor:.0e}", transform=where, size=7, color="0.3"
            )
    style.add_legend(figure, shown, pen_of)
    caption = (
        "Mean gap to the certified optimum on the test split. Each marker of a network is a network trained "
        "for that depth. Bands span the seeds; gaps at or below rounding error lie on the dotted floor. "
        "An upright line is the time of a solver that reaches the floor in one step."
    )
    return Picture("", caption, figure)


def _gaps(scored: list[list[Run]]) -> pd.DataFrame:
    labels, gaps = [], []
    for runs in scored:
        for label, same in curves(runs).items():
            rows = rungs(same)
            labels.append({"setting": same[0].panel, "solver": label, "seeds": seed_count(same)})
            if len(rows):
                rows = rows[rows.depth.isin([*TABLE_DEPTHS, *(run.depth for run in same)])]
            gaps.append(rows.groupby("depth").gap.mean().to_dict() if len(rows) else {})
    by_depth = pd.DataFrame(gaps).sort_index(axis=1).rename(columns=lambda depth: f"{depth:.0f}")
    return pd.concat([pd.DataFrame(labels), by_depth], axis=1)
