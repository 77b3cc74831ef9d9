"""Gap against depth and against time."""

from collections.abc import Iterator

import pandas as pd

from proxlab.report import style
from proxlab.report.grouping import curves, panels, rungs, seed_count
from proxlab.report.items import Item, Picture, Table, numbered
from proxlab.report.runs import Run
from proxlab.report.scores import GAP, floor_of, is_best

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
        picture.name = numbered(f"{study} convergence", first // COLUMNS)
        if len(scored) > MAX_PANELS:
            picture.caption += f" Only {MAX_PANELS} of {len(scored)} settings are drawn; the tables hold all."
        yield picture
    yield _gaps(f"{study} gaps", scored)


def _picture(shown: list[list[Run]], pen_of: style.Pens) -> Picture:
    figure, axes = style.grid(len(shown), 2, sharey="row")
    split = shown[0][0].split
    for (by_depth, by_time), runs in zip(axes, shown, strict=True):
        floor = floor_of(runs)
        rows_of = {label: rows for label, same in curves(runs).items() if len(rows := rungs(same))}
        unit, seconds = style.time_unit(max(rows.seconds.max() for rows in rows_of.values()))
        uncertified = any(run.done and run.result.get("certified") is False for run in runs)
        title = runs[0].panel + (" (optimum not certified)" if uncertified else "")
        style.label_axes(by_depth, "layers or iterations", GAP, title, counts=True)
        style.label_axes(by_time, f"time for the {split} split, {unit}", "", title)
        drawn = {}
        for label, rows in rows_of.items():
            if rows.depth.max() == 1 and (rows.gap <= floor).all():  # a point would squash the curves
                pen_of[label] |= {"linestyle": "--", "linewidth": 1}
                by_time.axvline(rows.seconds.mean() / seconds, **pen_of[label])
            else:
                drawn[label] = rows.assign(gap=rows.gap.clip(lower=floor), time=rows.seconds / seconds)
        style.bands(by_depth, drawn, "depth", "gap", pen_of)
        style.bands(by_time, drawn, "time", "gap", pen_of, along="depth")
        if any((rows.gap <= floor).any() for rows in drawn.values()):
            for plot in (by_depth, by_time):
                plot.axhline(floor, color="0.5", linewidth=0.8, linestyle=":")
            where = by_depth.get_yaxis_transform()
            by_depth.text(0.03, floor * 1.5, f"rounding floor {floor:.0e}", transform=where, size="x-small")
    caption = (
        f"Mean gap to the certified optimum on the {split} split. Each marker of a network is a network "
        "trained for that depth. Bands span the seeds, less what each draw of the data does to all solvers "
        "alike. Gaps at or below rounding error lie on the dotted floor. "
        "An upright line is the time of a solver that reaches the floor in one step."
    )
    return Picture("", caption, figure, style.key(shown, pen_of))


def _gaps(name: str, scored: list[list[Run]]) -> Table:
    labels, means, spreads, floors = [], [], [], []
    for runs in scored:
        for label, same in curves(runs).items():
            rows = rungs(same).reindex(columns=["depth", "gap"])
            gaps = rows[rows.depth.isin([*TABLE_DEPTHS, *(run.depth for run in same)])].groupby("depth").gap
            labels.append({"setting": same[0].panel, "solver": label, "seeds": seed_count(same)})
            means.append(gaps.mean().to_dict())
            spreads.append(gaps.std().to_dict())
            floors.append(floor_of(runs))
    frame = pd.DataFrame(labels)
    mean, spread = (
        pd.DataFrame(rows, frame.index).sort_index(axis=1).rename(columns=lambda depth: f"{depth:.0f}")
        for rows in (means, spreads)
    )
    best = mean.apply(is_best, args=("gap", frame.setting, pd.Series(floors)))
    caption = (
        f"The {scored[0][0].split} gap at each depth: its mean ± standard deviation over the seeds that "
        "finished, with each setting's best in bold."
    )
    return Table(name, caption, frame.join(mean), spread, best)
