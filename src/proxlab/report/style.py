"""One look for every figure."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from proxlab.errors import InputError, require
from proxlab.report.colours import shades
from proxlab.report.grouping import by, curves, legend, seed_count
from proxlab.report.layout import Key, plain
from proxlab.report.runs import Run
from proxlab.report.spread import paired
from proxlab.report.ticks import set_ticks

SIZES = dict(sns.plotting_context("paper"))
THEME = {
    **sns.axes_style("whitegrid"),
    **SIZES,
    "grid.color": "0.92",
    "font.sans-serif": ["DejaVu Sans"],
}
ALWAYS = {
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.bbox": "standard",  # or the file would not have the size asked for
    "savefig.dpi": "figure",
    "text.usetex": False,  # LaTeX would run users' text
    "text.parse_math": True,
}
DASHES = ("-", "--", ":", "-.")
MARKERS = "os^Dv"
DPI = 160
MAX_POINTS = 200
MAX_LEGEND = 36
LOG_SPAN = 8
SECONDS = {"hours": 3600, "minutes": 60, "seconds": 1, "ms": 1e-3, "µs": 1e-6}

Pens = dict[str, dict[str, Any]]


@contextmanager
def theme(styles: Sequence[str] = ()) -> Iterator[None]:
    """Draw in matplotlib's `styles`, or else in THEME."""
    known = ["default", *(name for name in matplotlib.style.available if not name.startswith("_"))]
    listed = ", ".join(known)
    for name in styles:  # matplotlib would also fetch an address
        require(name in known or Path(name).is_file(), f"style={name} is no file, nor one of {listed}")
    with matplotlib.style.context("default"):
        try:
            matplotlib.style.use([SIZES if styles else THEME, *styles, ALWAYS])
        except ValueError as error:
            raise InputError(f"style={','.join(styles)} is not a matplotlib style: {error}") from error
        yield


def grid(rows: int, columns: int, **options: Any) -> tuple[Figure, Any]:
    """A figure, and its axes as a 2-D array."""
    figure = Figure(figsize=(max(3.5 * columns, 4.6), 2.6 * rows + 0.3), dpi=DPI, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def tiles(count: int) -> tuple[Figure, list[Axes]]:
    """A figure of `count` plots, in rows of two or three."""
    columns = min(count, 2 if count == 4 else 3)
    figure, axes = grid(math.ceil(count / columns), columns)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def pens(runs: Iterable[Run]) -> Pens:
    """Line options for each label: its solver's colour, a variant's shade and dashes, a network's marker."""
    result = {}
    solvers = by(runs, lambda run: run.name("solver"))
    for same in solvers.values():
        variants = curves(same)
        colours = shades(same[0].colour, len(variants), alone=len(solvers) == 1)
        for index, (label, variant) in enumerate(variants.items()):
            learned = any(run.result.get("learned") for run in variant)
            result[label] = {
                "color": colours[index],
                "linestyle": DASHES[index % len(DASHES)],
                "marker": MARKERS[index % len(MARKERS)] if learned else "",
                "markersize": 3.5,
            }
    return result


def bands(
    axes: Axes,
    rows_of: dict[str, pd.DataFrame],
    x: str,
    y: str,
    pen_of: Pens,
    along: str = "",
    across: bool = False,
) -> None:
    """Draw each label's mean of y over seeds, with its paired band. On a log axis the mean is geometric.

    There is a point for each value of `along`, which is x unless x is a time measured there.
    `across` says that points along x are rivals too, as the values of a swept key are.
    """
    rows_of = {label: rows for label, rows in rows_of.items() if len(rows)}
    lines = paired(rows_of, along or x, y, geometric=axes.get_yscale() == "log", across=across)
    for label, line in lines.items():
        # Each rung has its own clock, and noise can make a deeper one seem quicker.
        line["x"] = rows_of[label].groupby(along)[x].mean().cummax().to_numpy() if along else line.index
        if len(line) > MAX_POINTS:
            line = line.iloc[np.unique(np.geomspace(1, len(line), 2 * MAX_POINTS).round().astype(int)) - 1]
        pen = pen_of[label]
        if len(line) == 1:
            pen["marker"] = pen["marker"] or "o"
        axes.plot(line.x, line["mean"], **pen)
        if len(line) == 1 or not pen["linestyle"]:
            axes.vlines(line.x, line.low, line.high, color=pen["color"], alpha=0.5)
        elif (line.low < line.high).any():
            axes.fill_between(line.x, line.low, line.high, color=pen["color"], alpha=0.18, linewidth=0)


def mean_on(axes: Axes, values: pd.Series) -> float:
    """The kind of mean that `bands` draws on these axes."""
    return float(np.exp(np.log(values).mean()) if axes.get_yscale() == "log" else values.mean())


def label_axes(axes: Axes, x: str, y: str, title: str = "", log: str = "xy", counts: bool = False) -> None:
    """Call it before drawing, since the scale decides the kind of mean. `counts` says that x is whole."""
    axes.set(xlabel=x, ylabel=y, title=plain(title), **{f"{name}scale": "log" for name in log})
    set_ticks(axes.xaxis, counts)
    set_ticks(axes.yaxis)


def scale_of(values: Any) -> str:
    """For `label_axes`: a log x-axis, if these values span more than a factor of LOG_SPAN."""
    return "x" if 0 < LOG_SPAN * min(values) < max(values) else ""


def time_unit(longest: float) -> tuple[str, float]:
    """The unit in which times up to `longest` seconds have short labels, and its seconds."""
    return next((unit for unit in SECONDS.items() if longest >= 2 * unit[1]), ("µs", SECONDS["µs"]))


def key(panels: Iterable[list[Run]], pen_of: Pens, undone_drawn: bool = False) -> Key:
    """One legend for the figure. A label whose seeds fared differently in another panel is listed again."""
    drawn = [same for runs in panels for same in curves(runs).values()]
    counts = {seed_count(same) for same in drawn}
    finished, _, seeds = min(counts).partition("/")
    alike = len(counts) == 1 and finished == seeds
    lines = []
    for label, same in curves(run for curve in drawn for run in curve).items():
        fates: dict[str, list[str]] = {}
        for panel, runs in by(same, lambda run: run.panel).items():
            fates.setdefault(same[0].shown_label if alike else legend(runs), []).append(panel)
        pen = pen_of[label] if undone_drawn or any(run.done for run in same) else {"linestyle": ""}
        for text, where in fates.items():
            place = f": {'; '.join(where)}" if len(fates) > 1 else ""
            lines.append(Line2D([], [], label=text + place, **pen))
    notes = [f"{seeds} seeds"] if alike and seeds != "1" else []
    if len(lines) > MAX_LEGEND:
        notes.append(f"the first {MAX_LEGEND} of {len(lines)} curves")
    return Key(lines[:MAX_LEGEND], "; ".join(notes))
