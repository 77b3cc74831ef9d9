"""How training went: its loss, and its scores on validation data."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from proxlab.report import style
from proxlab.report.grouping import by, curves, panels
from proxlab.report.items import Item, Picture
from proxlab.report.runs import Run

MAX_PANELS, MAX_SEEDS, MAX_POINTS, MAX_MARKERS = 6, 3, 300, 25


class Plot(NamedTuple):
    column: str
    name: str
    label: str
    caption: str


PLOTS = (
    Plot("val/psnr", "training psnr", "validation PSNR, dB", "The PSNR on validation data during training."),
    Plot(
        "val/gap", "training gap", "validation gap",
        "The gap on validation data as each depth finishes training.",
    ),
    Plot(
        "train/loss", "training loss", "training loss",
        "Each network has its own loss. A network that grows has a stretch for each depth.",
    ),
)  # fmt: skip


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    learned = list(panels(run for run in runs if run.result.get("learned") or not run.done).values())
    logs = {run: _log_of(run) for same in learned[:MAX_PANELS] for run in _deepest(same)}
    for plot in PLOTS:
        held = {
            run: log.dropna(subset=plot.column)
            for run, log in logs.items()
            if {plot.column, "step"} <= {*log}
        }
        if held:
            caption = f"{plot.caption} A line a seed, for up to {MAX_SEEDS} seeds and {MAX_PANELS} settings."
            yield _picture(f"{study} {plot.name}", caption, plot, held)


def _log_of(run: Run) -> pd.DataFrame:
    log = run.training_log()
    return log.assign(**{"val/gap": 10**log.val_log10_gap}) if "val_log10_gap" in log else log


def _deepest(runs: list[Run]) -> Iterator[Run]:
    """A shallower run's training is how a deeper one's begins."""
    for same in curves(runs).values():
        for seed in list(by(same, lambda run: run.seed).values())[:MAX_SEEDS]:
            yield max(seed, key=lambda run: run.depth)


def _picture(name: str, caption: str, plot: Plot, logs: dict[Run, pd.DataFrame]) -> Picture:
    def on_log_axis(run: Run) -> bool:
        return plot.column != "val/psnr" and logs[run][plot.column].min() > 0

    # A loss that is a logarithm already cannot share an axis with one that is not.
    shown = by(chain(*panels(logs).values()), lambda run: (run.panel, on_log_axis(run)))
    figure, tiles = style.tiles(len(shown))
    pen_of = style.pens(logs)
    is_loss = plot.column == "train/loss"
    for axes, ((panel, log_axis), runs) in zip(tiles, shown.items(), strict=True):
        timed = all("seconds" in logs[run] for run in runs)  # 0.1.0 logged no times
        unit, scale = style.time_unit(max(logs[run].seconds.max() for run in runs)) if timed else ("", 1)
        x_label = f"training time, {unit}" if timed else "training step"
        style.label_axes(axes, x_label, plot.label, panel, "y" if log_axis else "", counts=not timed)
        for run in runs:
            rows = logs[run].assign(
                x=logs[run]["seconds" if timed else "step"] / scale, y=logs[run][plot.column]
            )
            # A resumed job repeats the steps since its checkpoint. The later attempt counts.
            rows = rows[rows.x <= rows.x[::-1].cummin()[::-1]]
            pen = pen_of[run.label]
            pen["marker"] = "" if is_loss or len(rows) > MAX_MARKERS else pen["marker"] or "o"
            _line(axes, rows, pen, by_depth=is_loss and "depth" in rows)
    return Picture(name, caption, figure, style.key(shown.values(), pen_of, undone_drawn=True))


def _line(axes: Axes, rows: pd.DataFrame, pen: dict, by_depth: bool) -> None:
    """A long log is drawn as the means of its stretches."""
    stride = 1 + len(rows) // MAX_POINTS
    for part in [part for _, part in rows.groupby("depth")] if by_depth else [rows]:
        means = part[["x", "y"]].groupby(np.arange(len(part)) // stride).mean()
        axes.plot(means.x, means.y, **(pen | {"marker": "o"} if len(means) == 1 else pen))
