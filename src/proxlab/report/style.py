"""One look for every figure, and one colour for each solver."""

import textwrap
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from proxlab.report.grouping import by, curves, legend
from proxlab.report.runs import Run

THEME = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper", font_scale=1.05),
    "grid.color": "0.92",
    "font.sans-serif": ["DejaVu Sans"],
    "pdf.fonttype": 42,
}
COLOURS = {
    "ista": "#f0b060", "fista": "#e08214", "lista": "#9c4a06",
    "pgd": "#8bbfe0", "apgd": "#2b7bba", "lpgd_taut": "#c8102e", "lpgd_any_lam": "#e377c2",
    "lpgd_one_lam": "#c8102e",
    "pgd_ista": "#bcaadb", "lpgd_lpgd": "#6a3d9a",
    "condat_vu": "#8ccb84", "lista_analysis": "#1b7837", "admm": "#8a8a8a",
    "dual_pgd": "#6fd0c8", "dual_apgd": "#0f9188", "lpgd_dual": "#084c47",
    "exact": "#000000",
    "fbp": "#8a8a8a", "tvs": "#f0b060", "tvm": "#e08214", "tv": "#1b7837",
    "unrolled": "#6a3d9a", "ffpn_paper": "#2b7bba", "ffpn": "#c8102e",
    "fbp_tuned": "#4d4d4d", "ffpn_lipschitz": "#e377c2",
}  # fmt: skip
DASHES = ("-", "--", ":", "-.")
MARKERS = "os^Dv"
MAX_POINTS = 200
MAX_LEGEND = 36


def colour(solver: str) -> Any:
    """A user's solver gets a hue from its name, so that it too is the same everywhere."""
    return COLOURS.get(solver) or sns.husl_palette(360, l=0.5)[zlib.crc32(solver.encode()) % 360]


def plain(text: str, width: int = 48) -> str:
    """Users' text, wrapped, and never read as a formula."""
    return textwrap.fill(text, width).replace("$", r"\$")


def grid(rows: int, columns: int, **options: Any) -> tuple[Figure, Any]:
    """A figure, and its axes as a 2-D array."""
    figure = Figure(figsize=(max(3.7 * columns, 5.2), 2.9 * rows + 0.6), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def pens(runs: Iterable[Run]) -> dict[str, dict[str, Any]]:
    """Line options for each label: the solver's colour, dashes for its variants, markers if it is learned."""
    result = {}
    for solver, same in by(runs, lambda run: run.name("solver")).items():
        for index, (label, variant) in enumerate(curves(same).items()):
            marked = index >= len(DASHES) or any(run.result.get("learned") for run in variant)
            result[label] = {
                "color": colour(solver),
                "linestyle": DASHES[index % len(DASHES)],
                "marker": MARKERS[index // len(DASHES) % len(MARKERS)] if marked else "",
                "markersize": 4,
            }
            if all(len(run.curve) == 1 for run in variant) and not marked:
                result[label] |= {"linestyle": "--", "linewidth": 1}
    return result


def band(axes: Axes, rows: pd.DataFrame, along: str, x: str, y: str, pen: dict[str, Any]) -> None:
    """For each value of `along`: the geometric mean of y over seeds against the mean of x, and y's range."""
    groups = rows.groupby(along)
    line = groups[y].agg(["min", "max"])
    line = line.assign(
        x=groups[x].mean(), mean=np.exp(rows.assign(y=np.log(rows[y])).groupby(along).y.mean())
    )
    if len(line) > MAX_POINTS:
        line = line.iloc[np.unique(np.geomspace(1, len(line), 2 * MAX_POINTS).round().astype(int)) - 1]
    sns.lineplot(x=line.x.to_numpy(), y=line["mean"].to_numpy(), estimator=None, sort=False, ax=axes, **pen)
    if (line["min"] < line["max"]).any():
        axes.fill_between(line.x, line["min"], line["max"], color=pen["color"], alpha=0.15, linewidth=0)


def finish(axes: Axes, x: str, y: str, title: str = "", log: str = "xy") -> None:
    axes.set(xlabel=x, ylabel=y, title=plain(title))
    for name in log:
        axes.set(**{f"{name}scale": "log"})
        low, high = getattr(axes, f"get_{name}lim")()
        axis = getattr(axes, f"{name}axis")
        axis.set_minor_locator(NullLocator())  # minor ticks are most of the drawing time
        if high < 100 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))


def add_legend(figure: Figure, panels: Iterable[list[Run]], pen_of: dict[str, dict[str, Any]]) -> None:
    """One legend under the figure. A label whose seeds fared differently in another panel is listed again."""
    entries: dict[str, list[str]] = {}
    labels = {}
    panels = list(panels)
    for runs in panels:
        for label, same in curves(runs).items():
            entries.setdefault(legend(same), []).append(same[0].panel)
            labels[legend(same)] = label
    shown = sorted(entries)[:MAX_LEGEND]
    handles = [Line2D([], [], **pen_of[labels[text]]) for text in shown]
    repeated = {text for text in shown if list(labels.values()).count(labels[text]) > 1}
    texts = [f"{text}: {'; '.join(entries[text])}" if text in repeated else text for text in shown]
    widest = min(max(map(len, texts)), 60)
    columns = int(np.clip(figure.get_figwidth() * 13 // (widest + 8), 1, len(texts)))
    figure.set_figheight(figure.get_figheight() + 0.19 * ((len(texts) - 1) // columns))
    title = f"the first {MAX_LEGEND} of {len(entries)} curves" if len(entries) > MAX_LEGEND else None
    figure.legend(
        handles,
        [plain(t, 60) for t in texts],
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        title=title,
    )
