"""Curves from the probes of the TV experiments: inner-prox errors, a range of lam, and shifted data."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from matplotlib.ticker import MaxNLocator

from proxlab.report import style
from proxlab.report.figures.convergence import MAX_PANELS, floor_of
from proxlab.report.grouping import by, curves, panels, probed
from proxlab.report.items import Item, Picture
from proxlab.report.runs import Run

GAP = r"$P(u) - P^*$"


class Plot(NamedTuple):
    probe: str
    x: str
    y: str
    x_label: str
    y_label: str
    log: str
    caption: str


PLOTS = (
    Plot(
        "inner_error", "layer", "error", "outer layer", "prox objective − its minimum", "y",
        "How far each layer's inner network is from the exact prox of its input.",
    ),
    Plot(
        "inner_depth", "accuracy", "inner_depth", "prox objective − its minimum", "ISTA steps needed", "xy",
        "The inner depth at which plain ISTA reaches each accuracy, on the inputs of every outer layer.",
    ),
    Plot(
        "shift_noise", "snr", "gap", "test SNR, dB", GAP, "y",
        "The last step's gap as the test signals' noise moves away from the training set's.",
    ),
    Plot(
        "shift_sparsity", "nonzeros", "gap", "non-zeros of z in the test signals", GAP, "y",
        "The last step's gap as the test signals' sparsity moves away from the training set's.",
    ),
)  # fmt: skip


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    for plot in PLOTS:
        holders = [run for run in runs if f"probes.{plot.probe}._target_" in run.config]
        shown = list(_by_depth(holders).items())[: MAX_PANELS // 3]
        if any(run.done for run in holders):
            yield _picture(study, plot, dict(shown))
    ranged = [run for run in runs if run.done and "probes.across_lam._target_" in run.config]
    if ranged:
        yield _across_lam(study, ranged)


def _by_depth(runs: list[Run]) -> dict[str, list[Run]]:
    ordered = [run for same in panels(runs).values() for run in same]
    return by(ordered, lambda run: f"{run.panel}, depth={run.depth}")


def _picture(study: str, plot: Plot, shown: dict[str, list[Run]]) -> Picture:
    figure, (row,) = style.grid(1, len(shown))
    pen_of = style.pens(run for runs in shown.values() for run in runs)
    for axes, (title, runs) in zip(row, shown.items(), strict=True):
        for label, same in curves(runs).items():
            rows = probed(same, plot.probe)
            if len(rows):
                rows[plot.y] = rows[plot.y].clip(lower=floor_of(runs))
                style.band(axes, rows, plot.x, plot.x, plot.y, pen_of[label])
        style.finish(axes, plot.x_label, plot.y_label, title, plot.log)
        if "x" not in plot.log:
            axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    style.add_legend(figure, shown.values(), pen_of)
    return Picture(f"{study} {plot.probe}", plot.caption, figure)


def _across_lam(study: str, runs: list[Run]) -> Picture:
    """Here lam is the axis, so panels that differ in lam alone are drawn together."""

    def without_lam(run: Run) -> str:
        return run.panel.replace(f", lam={run.config['data.lam']}", "") + f", depth={run.depth}"

    shown = dict(list(by(runs, without_lam).items())[: MAX_PANELS // 3])
    figure, (row,) = style.grid(1, len(shown))
    pen_of = style.pens(runs)
    for axes, (title, together) in zip(row, shown.items(), strict=True):
        for label, same in curves(together).items():
            tables = [probed(part, "across_lam") for part in panels(same).values()]
            rows = pd.concat(tables)
            rows["gap"] = rows.gap.clip(lower=floor_of(together))
            pen_of[label] |= {"marker": ""} if len(tables[0].lam.unique()) > 1 else {"linestyle": ""}
            style.band(axes, rows, "lam", "lam", "gap", pen_of[label])
        style.finish(axes, "lam", GAP, title, "y")
    style.add_legend(figure, shown.values(), pen_of)
    caption = "The last step's gap against lam. Each marker is a network trained for that lam alone."
    return Picture(f"{study} across lam", caption, figure)
