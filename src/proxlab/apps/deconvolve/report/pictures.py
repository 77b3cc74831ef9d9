"""The pictures of a deconvolution's report."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from proxlab.apps.deconvolve.estimate.voxels import Voxels
from proxlab.apps.deconvolve.layouts import Layout, Volume
from proxlab.apps.deconvolve.report.slices import axial_slices, ticks_for
from proxlab.apps.deconvolve.report.task_pictures import ACTIVITY, WIDTH, shade_events
from proxlab.ops.arrays import evenly
from proxlab.problems.deconvolution import TINY

CARPET_ROWS, BEST = 300, 4
"""How many series the carpets show, and how many of the best explained are drawn as curves."""
LEAST_TOP = 0.4
"""The scale of variance explained reaches at least this, so that noise looks like nothing."""
SMALLEST_SPREAD = 1e-20
"""Flat activity still needs a scale."""
NAMED = 40
"""Up to this many series are drawn by name."""


def carpets(voxels: Voxels, summary: dict[str, Any]) -> Figure:
    bold, fitted, activity = voxels.curves(evenly(voxels.shown, CARPET_ROWS))
    times, tr = summary["frame_times"], summary["tr"]
    scale = np.nanstd(bold, axis=1, keepdims=True) + TINY
    figure = Figure((WIDTH, 5.5), layout="constrained")
    heights = [1, 6, 6, 6] if summary["events"] else [6, 6, 6]
    rows = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    strip, panels = rows[:-3], rows[-3:]
    for axes in strip:
        shade_events(axes, summary, alpha=0.8)
        axes.set(yticks=[])
        axes.set_ylabel("Events", rotation=0, ha="right", va="center")
    extent = times[0] - tr / 2, times[-1] + tr / 2, len(bold), 0
    drawn = {"Cleaned BOLD": bold, "Fit": fitted, "Activity": activity}
    for axes, (name, values) in zip(panels, drawn.items(), strict=True):
        centred = (values - np.nanmean(values, axis=1, keepdims=True)) / scale
        image = axes.imshow(
            centred, "RdBu_r", aspect="auto", vmin=-3, vmax=3, extent=extent, interpolation="none"
        )
        axes.set(ylabel=name, yticks=[], facecolor="0.5")
    panels[-1].set(xlabel="Time (s)", xlim=extent[:2])
    figure.colorbar(image, ax=panels, label="Standard deviations", shrink=0.6, pad=0.01)
    return figure


def maps(layout: Layout, voxels: Voxels) -> Figure:
    """Axial slices of a volume; for any other layout, one mark a series."""
    shown = np.isin(np.arange(len(voxels.lam)), voxels.shown)
    spread, events = np.full((2, len(shown)), np.nan)
    spread[shown] = voxels.activity[:, shown].std(0)
    events[shown] = np.count_nonzero(voxels.detections[:, shown], axis=0)
    measures = {
        "Variance explained": (np.where(shown, voxels.explained.clip(0), np.nan), LEAST_TOP),
        "SD of activity": (spread, SMALLEST_SPREAD),
        "Detections": (events, 1),
    }
    if isinstance(layout, Volume):
        return axial_slices(layout, measures, WIDTH)
    figure = Figure((WIDTH, 6), layout="constrained")
    panels = figure.subplots(len(measures), sharex=True)
    for axes, (name, (values, least_top)) in zip(panels, measures.items(), strict=True):
        axes.set_ylim(0, 1.05 * max(np.nanmax(values), least_top))
        axes.yaxis.set_major_locator(ticks_for(values))
        if len(values) <= NAMED:
            places = range(len(values))
            axes.bar(places, values)
            axes.set_xticks(places, [layout.label(i)[:24] for i in places], rotation=90)
        else:
            axes.plot(values, ".", markersize=2)
            panels[-1].set_xlabel("Series")
        axes.set_ylabel(name)
    return figure


def samples(layout: Layout, voxels: Voxels, summary: dict[str, Any]) -> Figure:
    times = summary["frame_times"]
    ranked = voxels.shown[np.argsort(-voxels.explained[voxels.shown])]
    columns = list(dict.fromkeys([*ranked[:BEST], ranked[len(ranked) // 2]]))
    figure = Figure((WIDTH, 0.8 + 1.4 * len(columns)), layout="constrained")
    panels = figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0]
    for axes, column, bold, fitted, activity in zip(panels, columns, *voxels.curves(columns), strict=True):
        axes.plot(times, bold, color="0.65", linewidth=0.8, label="Cleaned BOLD")
        axes.plot(times, fitted, color="#0173b2", linewidth=1.3, label="Fit")
        axes.step(times, activity, color=ACTIVITY, linewidth=1.1, where="mid", label="Activity")
        for sign, marker, name in (1, "^", "Significant rise"), (-1, "v", "Significant fall"):
            at = voxels.detections[:, column] == sign
            axes.plot(np.compress(at, times), activity[at], marker, color="black", markersize=4, label=name)
        title = f"{layout.label(column)[:60]}: {max(voxels.explained[column], 0):.0%} explained"
        axes.set_title(title, loc="left", fontsize=9)
        shade_events(axes, summary, alpha=0.18)
        axes.set_xlim(times[0], times[-1])
    panels[-1].set_xlabel("Time (s)")
    figure.supylabel("Percent signal change" if "percent" in summary["units"] else "Scan units", size=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=6, frameon=False)
    return figure
