"""The task's timings in a deconvolution's report."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from proxlab.apps.deconvolve.task.events import Events
from proxlab.problems.hrf import WHOLE_SECONDS, Shape

WIDTH = 10
ACTIVITY = "#d55e00"
COLUMNS = 4
THINNEST = 1 / 400
"""An event is drawn at least this share of the scan long, so that an instant shows."""


def shade_events(axes: Any, summary: dict[str, Any], alpha: float) -> None:
    least = THINNEST * summary["tr"] * summary["n_frames"]
    for name, (events, colour) in _coloured(summary).items():
        spans = np.c_[events.onset, events.duration.clip(least)]
        style = {"color": colour, "alpha": alpha, "linewidth": 0, "zorder": 0, "label": name[:24].lstrip("_")}
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **style)


def event_locked(summary: dict[str, Any]) -> Figure:
    averages, colours = summary["event_locked"], _coloured(summary)
    columns, rows = min(len(averages), COLUMNS), math.ceil(len(averages) / COLUMNS)
    figure = Figure((WIDTH, 0.9 + 1.7 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (name, mean) in zip(panels, averages.items(), strict=False):
        seconds = mean["seconds"]
        axes.axvspan(0, mean["duration"], color=colours[name][1], alpha=0.25)
        axes.plot(seconds, mean["bold"], color="0.45", linewidth=1.1, label="Cleaned BOLD")
        axes.plot(seconds, mean["activity"], color=ACTIVITY, linewidth=1.4, label="Activity")
        axes.set_title(f"{name[:24]} ({mean['events']})", loc="left", fontsize=9)
        axes.margins(x=0)
    for axes in panels[len(averages) :]:
        axes.remove()
    if not summary["responsive_series"]:  # so that noise looks like nothing
        panels[0].set_ylim(min(-1, panels[0].get_ylim()[0]), max(1, panels[0].get_ylim()[1]))
    figure.supxlabel("Seconds from the onset, for each trial type (number of events)", size=9)
    figure.supylabel("Standard deviations", size=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return figure


def responses(fit: dict[str, Any]) -> Figure:
    fitted = Shape(*(fit[key] for key in Shape._fields))
    seconds = np.arange(min(fitted.start, 0), WHOLE_SECONDS + max(fitted.delay, 0), 0.1)
    figure = Figure((WIDTH, 2.4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="0.85", linewidth=0.8)
    drawn = {
        "Canonical": (Shape(), "0.45"),
        "Fitted" + ", not used" * bool(fit["not_used"]): (fitted, ACTIVITY),
    }
    for name, (shape, colour) in drawn.items():
        axes.plot(seconds, shape.at(seconds) / shape.at(seconds).max(), color=colour, label=name)
    axes.set(xlabel="Seconds since brief activity", ylabel="Share of the peak", xmargin=0)
    axes.legend(frameon=False)
    return figure


def _coloured(summary: dict[str, Any]) -> dict[str, tuple[Events, Any]]:
    if not summary["events"]:
        return {}
    by_type = Events(*(np.array(summary["events"][key]) for key in Events._fields)).by_type()
    # tab20 pairs each colour with a paler one: the strong ones go first, from green, which no curve has.
    palette = colormaps["tab20"]([4, 8, 18, 16, 12, 10, 0, 2, 6, 14, 5, 9])
    return {name: (events, colour) for (name, events), colour in zip(by_type.items(), palette, strict=False)}
