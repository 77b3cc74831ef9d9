"""Curves from the probes of the experiments: inner-prox errors, a range of lam, and shifted data."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from proxlab.errors import is_number
from proxlab.report import style
from proxlab.report.grouping import by, curves, panels, probed, without
from proxlab.report.items import Item, Picture
from proxlab.report.layout import plain
from proxlab.report.runs import Run
from proxlab.report.scores import GAP, SCORES, floor_of

MAX_PANELS = 6
MARGIN_DB = 1.0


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
        shown = list(_by_depth(holders).items())[:MAX_PANELS]
        if any(run.done for run in holders):
            yield _picture(study, plot, dict(shown))
    ranged = [run for run in runs if run.done and "probes.across_lam._target_" in run.config]
    if ranged:
        yield _across_lam(study, ranged)
    scanned = panels(run for run in runs if run.table("shift_scans") is not None)
    if scanned:
        yield _shift_scans(study, dict(list(scanned.items())[:MAX_PANELS]))


def _by_depth(runs: list[Run]) -> dict[str, list[Run]]:
    ordered = [run for same in panels(runs).values() for run in same]
    return by(ordered, lambda run: f"{run.panel}, depth={run.depth}")


def _picture(study: str, plot: Plot, shown: dict[str, list[Run]]) -> Picture:
    figure, tiles = style.tiles(len(shown))
    pen_of = style.pens(run for runs in shown.values() for run in runs)
    for axes, (title, runs) in zip(tiles, shown.items(), strict=True):
        rows_of = {
            label: rows for label, same in curves(runs).items() if len(rows := probed(same, plot.probe))
        }
        for rows in rows_of.values():
            rows[plot.y] = rows[plot.y].clip(lower=floor_of(runs))
        counts = all(_whole(rows[plot.x]) for rows in rows_of.values())
        style.label_axes(axes, plot.x_label, plot.y_label, title, plot.log, counts)
        style.bands(axes, rows_of, plot.x, plot.y, pen_of)
    return Picture(f"{study} {plot.probe}", plot.caption, figure, style.key(shown.values(), pen_of))


def _whole(values: pd.Series) -> bool:
    return bool((values % 1 == 0).all())


def _across_lam(study: str, runs: list[Run]) -> Picture:
    """Here lam is the axis, so panels that differ in lam alone are drawn together."""
    runs = without(runs, lambda _: ["data.lam"])
    shown = dict(list(_by_depth(runs).items())[:MAX_PANELS])
    figure, tiles = style.tiles(len(shown))
    pen_of = style.pens(runs)
    for axes, (title, together) in zip(tiles, shown.items(), strict=True):
        rows_of = {}
        for label, same in curves(together).items():
            tables = [
                probed(part, "across_lam")
                for part in by(same, lambda run: run.settings.get("data.lam")).values()
            ]
            rows = pd.concat(tables)
            rows_of[label] = rows.assign(gap=rows.gap.clip(lower=floor_of(together)))
            pen_of[label] |= (
                {"marker": ""} if len(tables[0].lam.unique()) > 1 else {"linestyle": "", "marker": "o"}
            )
        style.label_axes(axes, "lam", GAP, title, "y")
        style.bands(axes, rows_of, "lam", "gap", pen_of)
    caption = "The last step's gap against lam. Each marker is a network trained for that lam alone."
    return Picture(f"{study} across lam", caption, figure, style.key(shown.values(), pen_of))


def _shift_scans(study: str, shown: dict[str, list[Run]]) -> Picture:
    """A row a setting, and a column for each key of the scan that the probe varied."""
    tables = {
        panel: {label: probed(same, "shift_scans") for label, same in curves(runs).items()}
        for panel, runs in shown.items()
    }
    every = pd.concat(rows for rows_of in tables.values() for rows in rows_of.values())
    keys = every.groupby("key", sort=False).value
    figure, grid = style.grid(len(shown), len(keys))
    pen_of = style.pens(run for runs in shown.values() for run in runs)
    for row, (panel, runs) in zip(grid, shown.items(), strict=True):
        for axes, (key, values) in zip(row, keys, strict=True):
            log = style.scale_of(values)
            style.label_axes(axes, plain(str(key)), SCORES["psnr"].label, panel, log, _whole(values))
            rows_of = {label: rows[rows.key == key] for label, rows in tables[panel].items()}
            style.bands(axes, rows_of, "value", "psnr", pen_of)
            scores = pd.concat(rows_of.values()).psnr
            if scores.min() < 0 < scores.max():  # a solver that has blown up would flatten all the others
                axes.set_ylim(scores[scores > 0].min() - MARGIN_DB, scores.max() + MARGIN_DB)
            if is_number(trained_at := runs[0].settings.get(f"data.{key}")):
                axes.axvline(trained_at, color="0.5", linewidth=0.8, linestyle=":")
    caption = "PSNR as the scan moves away from the one trained for, which is the dotted line."
    return Picture(f"{study} shift_scans", caption, figure, style.key(shown.values(), pen_of))
