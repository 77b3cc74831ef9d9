"""The pictures of a deconvolution's report."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from nibabel import as_closest_canonical

from proxlab.apps.deconvolve.design import TINY
from proxlab.apps.deconvolve.layouts import Layout, Volume
from proxlab.apps.deconvolve.voxels import Voxels
from proxlab.ops.arrays import evenly

WIDTH = 10
CARPET_ROWS, BEST = 300, 4
"""How many series the carpets show, and how many of the best explained are drawn as curves."""
LEAST_TOP = 0.4
"""The scale of variance explained reaches at least this, so that noise looks like nothing."""
NAMED = 40
"""Up to this many series are drawn by name."""


def carpets(voxels: Voxels, summary: dict[str, Any]) -> Figure:
    bold, fitted, activity = _series(voxels, evenly(voxels.shown, CARPET_ROWS))
    times, tr = summary["frame_times"], summary["tr"]
    scale = np.nanstd(bold, axis=1, keepdims=True) + TINY
    figure = Figure((WIDTH, 5.5), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    extent = times[0] - tr / 2, times[-1] + tr / 2, len(bold), 0
    drawn = {"Cleaned BOLD": bold, "Fit": fitted, "Activity": activity}
    for axes, (name, values) in zip(panels, drawn.items(), strict=True):
        centred = (values - np.nanmean(values, axis=1, keepdims=True)) / scale
        image = axes.imshow(
            centred, "RdBu_r", aspect="auto", vmin=-3, vmax=3, extent=extent, interpolation="none"
        )
        axes.set(ylabel=name, yticks=[], facecolor="0.5")
    panels[-1].set_xlabel("Time (s)")
    figure.colorbar(image, ax=panels, label="Standard deviations", shrink=0.6, pad=0.01)
    return figure


def maps(layout: Layout, voxels: Voxels) -> Figure:
    """Axial slices of a volume; for any other layout, one mark a series."""
    figure = Figure((WIDTH, 4.4), layout="constrained")
    measures = {"Variance explained": (voxels.explained, LEAST_TOP), "SD of activity": (voxels.spread, TINY)}
    panels = figure.subplots(2, sharex=True)
    shown = np.isin(np.arange(len(voxels.lam)), voxels.shown)
    for axes, (name, (values, least_top)) in zip(panels, measures.items(), strict=True):
        values = np.where(shown, values.clip(0), np.nan)
        if isinstance(layout, Volume):
            top = max(np.nanpercentile(values, 99), least_top)
            _draw_slices(axes, layout.map(values, name), layout.map(shown, "shown"), name, top)
            continue
        axes.set_ylim(0, 1.05 * max(np.nanmax(values), least_top))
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
    for axes, column, bold, fitted, activity in zip(panels, columns, *_series(voxels, columns), strict=True):
        axes.plot(times, bold, color="0.65", linewidth=0.8, label="Cleaned BOLD")
        axes.plot(times, fitted, color="#0173b2", linewidth=1.3, label="Fit")
        axes.step(times, activity, color="#d55e00", linewidth=1.1, where="mid", label="Activity")
        title = f"{layout.label(column)[:60]}: {max(voxels.explained[column], 0):.0%} explained"
        axes.set_title(title, loc="left", fontsize=9)
        axes.margins(x=0)
    panels[-1].set_xlabel("Time (s)")
    figure.supylabel("Percent signal change" if "percent" in summary["units"] else "Scan units", size=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    return figure


def _series(voxels: Voxels, columns: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """BOLD less its mean and fitted nuisance, the fit and the activity."""
    whole = voxels.estimator.design
    bold, activity = voxels.bold[np.searchsorted(voxels.shown, columns)], voxels.activity[:, columns].T
    fitted, cleaned = activity @ whole.response.T, np.full(bold.shape, np.nan)
    for design, rows in whole.by_gaps(bold):
        counted = np.ix_(rows, design.fit)
        cleaned[counted] = fitted[counted] + design.with_trends().clean(bold[rows] - fitted[rows])
    return cleaned, fitted, activity


def _draw_slices(axes: Any, image: Any, where: Any, name: str, top: float) -> None:
    image = as_closest_canonical(image)
    shown = np.asarray(as_closest_canonical(where).dataobj) > 0
    volume = np.where(shown, image.dataobj, np.nan)
    volume = volume[np.ix_(shown.any((1, 2)), shown.any((0, 2)), shown.any((0, 1)))]
    mosaic = np.hstack([np.pad(plane, 1, constant_values=np.nan) for plane in volume.T])
    width, height, _ = image.header.get_zooms()
    drawn = axes.imshow(mosaic, origin="lower", aspect=height / width, vmin=0, vmax=top, interpolation="none")
    axes.set_axis_off()
    axes.set_title(f"{name} (axial, L to R)", fontsize=9)
    axes.figure.colorbar(drawn, ax=axes, shrink=0.8, pad=0.01, panchor=False)
