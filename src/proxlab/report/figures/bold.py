"""BOLD, fit and activity of a few test series, for the fMRI data sets."""

from collections.abc import Iterator

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure

from proxlab.report import style
from proxlab.report.grouping import panels
from proxlab.report.items import Item, Picture, numbered
from proxlab.report.layout import Key
from proxlab.report.runs import Run

DATA = ("bold", "bold_simulated", "ukbb")
SERIES, MAX_PICTURES = 3, 4


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    shown = panels(run for run in runs if run.name("data") in DATA and run.samples)
    for number, (panel, same) in enumerate(list(shown.items())[:MAX_PICTURES]):
        run = min(same, key=lambda run: run.metrics["gap"])
        caption = (
            f"{panel}: of the first {run.split} series, those whose activity varies most. "
            f"The solver is {run.shown_label} at depth {run.depth}, which has the lowest gap."
        )
        figure = _figure(run)
        key = Key([line for axes in figure.axes[:2] for line in axes.lines])
        yield Picture(numbered(f"{study} activity", number), caption, figure, key)


def _figure(run: Run) -> Figure:
    samples, scans = run.samples, run.table("scans")
    tr = run.config["data.tr"] if scans is None else scans.tr.max()
    rows = np.argsort(-samples["estimate"].std(1))[:SERIES]
    figure, grid = style.grid(len(rows), 2, sharex=True)
    figure.set_figheight(1.4 * len(rows) + 0.6)
    times = tr * np.arange(samples["x"].shape[1])
    for (left, right), row in zip(grid, rows, strict=True):
        left.plot(times, samples["x"][row], color="0.6", linewidth=1, label="BOLD")
        left.plot(times, samples["fitted"][row], color="#2b7bba", label="fit")
        early = times[: samples["estimate"].shape[1]]
        if "truth" in samples:
            right.step(
                early,
                samples["truth"][row],
                ":",
                color=rcParams["text.color"],
                where="mid",
                linewidth=1,
                label="true activity",
            )
        right.step(early, samples["estimate"][row], where="mid", color="#c8102e", label="estimated activity")
    for axes in grid[-1]:
        axes.set(xlabel="seconds", xlim=(0, times[-1]))
    figure.supylabel("standard deviations of BOLD", size="medium")
    return figure
