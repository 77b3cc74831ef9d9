"""The last step's scores against a swept key."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from proxlab.errors import is_number
from proxlab.report import style
from proxlab.report.grouping import by, curves, panels, seed_count, spelt, without
from proxlab.report.items import Item, Picture, Table
from proxlab.report.layout import plain
from proxlab.report.runs import Run
from proxlab.report.scores import SCORES, floor_of, is_best, over_seeds, score_names
from proxlab.report.swept import numeric_keys, scattered_keys, value_of, values_of

MAX_KEYS, MAX_PANELS = 4, 4
UPRIGHT_LETTERS = 30
"""Names along the x-axis are slanted if together they are longer."""


def draw(study: str, runs: list[Run], x: str | None = None) -> Iterator[Item]:
    for key in [x] if x else numeric_keys(runs)[:MAX_KEYS]:
        if len(values_of(runs, key)) > 1 and key != "data":
            yield from against(study, runs, key, asked=bool(x))


def against(study: str, runs: list[Run], key: str, asked: bool = True) -> Iterator[Item]:
    scores = score_names(runs, key)
    if not scores:
        return
    values = values_of(runs, key)
    numeric = all(is_number(value) or value is None for value in values)
    scattered = {
        name: scattered_keys(same) for name, same in by(runs, lambda run: run.name("solver")).items()
    }

    def axes_keys(run: Run) -> list[str]:
        # null has no place among numbers, so it stays in its label.
        return [] if numeric and value_of(run, key) is None else [key, *scattered[run.name("solver")]]

    runs = without(runs, axes_keys)
    if key != "depth":
        _split_by_depth(runs)
    drawn = [same for panel in panels(runs).values() for same in curves(panel).values()]
    if not asked and all(len(values_of(same, key)) < 2 for same in drawn):
        return  # unrelated runs, which happen to differ in this key too
    shown = list(panels(runs).values())[:MAX_PANELS]
    pen_of = style.pens(runs)
    for run in runs:
        if scattered[run.name("solver")] or not numeric:
            pen_of[run.label]["linestyle"] = ""
    places = {spelt(value): value if numeric else index for index, value in enumerate(values)}
    places = {text: place for text, place in places.items() if place is not None}
    name = key.removeprefix("data.").removeprefix("solver.")

    x_scale = style.scale_of(places.values()) if numeric else ""
    counts = all(isinstance(place, int) for place in places.values())
    figure, grid = style.grid(len(shown), len(scores))
    for row, same in zip(grid, shown, strict=True):
        for axes, score in zip(row, scores, strict=True):
            log = x_scale + ("y" if SCORES[score].log else "")
            style.label_axes(axes, plain(name), SCORES[score].label, same[0].panel, log, counts)
            _plot(axes, same, key, score, places, pen_of)
            if not numeric:
                _name_places(axes, [runs[0].display_names.get(text, text) for text in places])
    caption = f"The last step on the {runs[0].split} split."
    if any(spelt(value_of(run, key)) not in places for run in runs):
        caption += f" A level line is a solver that has no number for {name}."
    if len(panels(runs)) > MAX_PANELS:
        caption += f" Only {MAX_PANELS} of {len(panels(runs))} settings are drawn; the table holds all."
    yield Picture(f"{study} against {name}", caption, figure, style.key(shown, pen_of))
    if not any(scattered.values()):  # a search's trials are in the summary, each with all its values
        yield _table(f"{study} by {name}", runs, key, name, scores)


def _split_by_depth(runs: list[Run]) -> None:
    for same in curves(runs).values():
        if len({run.depth for run in same}) > 1:
            for run in same:
                run.label += f", depth={run.depth}"


def _plot(
    axes: Axes, runs: list[Run], key: str, score: str, places: dict[str, float], pen_of: style.Pens
) -> None:
    floor = floor_of(runs) if score == "gap" else None
    rows_of = {}
    for label, same in curves(runs).items():
        points = [
            (places.get(spelt(value_of(run, key))), run.metrics[score], run.draw)
            for run in same
            if run.metrics.get(score) is not None
        ]
        rows = pd.DataFrame(points, columns=["x", "y", "draw"]).astype({"x": float, "y": float})
        rows["y"], pen = rows.y.clip(lower=floor), pen_of[label]
        if rows.x.isna().all():
            if len(rows):
                pen |= {"marker": "", "linestyle": pen["linestyle"] or "-"}
                axes.axhline(style.mean_on(axes, rows.y), **pen)
            continue
        pen["marker"] = pen["marker"] or "o"
        if not pen["linestyle"] and rows.duplicated(["x", "draw"]).any():  # trials that differ in another key
            axes.plot(rows.x, rows.y, **pen)
        else:
            rows_of[label] = rows
    style.bands(axes, rows_of, "x", "y", pen_of, across=True)


def _name_places(axes: Axes, names: list[str]) -> None:
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    crowded = len(names) * max(map(len, names)) > UPRIGHT_LETTERS
    axes.set_xticks(range(len(names)), [plain(name, 24) for name in names], **(slant if crowded else {}))
    axes.set_xlim(-0.5, len(names) - 0.5)


def _table(title: str, runs: list[Run], key: str, name: str, scores: list[str]) -> Table:
    groups = [
        same
        for shown in panels(runs).values()
        for curve in curves(shown).values()
        for value in values_of(curve, key) or [...]
        if (same := [run for run in curve if spelt(value_of(run, key)) == spelt(value)])
    ]
    labels = pd.DataFrame({"setting": same[0].panel, "solver": same[0].label} for same in groups)
    values = pd.Series([value_of(same[0], key) for same in groups], dtype=object)
    if key != "solver":
        labels[key if name in (*scores, "setting", "seeds") else name] = values.where(
            values.map(spelt) != spelt(...)
        )
    labels["seeds"] = list(map(seed_count, groups))
    means, spreads = over_seeds(groups)
    # lam and a solver's keys are for a user to choose. Any other key sets the task, in which solvers compete.
    chosen = key == "data.lam" or key.startswith("solver.")
    rivals = labels.setting
    if key != "solver":
        rivals = rivals + " " + (labels.solver if chosen else values.map(spelt))
    floors = pd.Series(map(floor_of, groups))
    ranked = scores[:1] if key == "data.lam" and "error" in scores else scores
    best = pd.DataFrame({score: is_best(means[score], score, rivals, floors) for score in ranked})
    winner = f"each solver's best {name}" if chosen else "the best solver"
    caption = f"The same, as mean ± standard deviation over seeds, with {winner} in bold."
    return Table(title, caption, labels.join(means[scores]), spreads[scores], best)
