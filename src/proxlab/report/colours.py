"""One colour for each solver."""

from typing import Any

import numpy as np
import seaborn as sns
from matplotlib import rcParams, rcParamsDefault
from matplotlib.colors import to_hex, to_rgb

from proxlab.report.grouping import studies
from proxlab.report.runs import Run

COLOURS = {
    "ista": "#f0b060", "fista": "#e08214", "lista": "#9c4a06",
    "pgd": "#8bbfe0", "apgd": "#2b7bba", "lpgd_taut": "#c8102e", "lpgd_any_lam": "#e377c2",
    "lpgd_one_lam": "#67001f",
    "pgd_ista": "#bcaadb", "lpgd_lpgd": "#6a3d9a",
    "lista_plain": "#c9a27e", "lpgd_taut_plain": "#f29aa3", "lpgd_lpgd_plain": "#a56fd6",
    "condat_vu": "#8ccb84", "lista_analysis": "#1b7837", "admm": "#8a8a8a",
    "dual_pgd": "#5cd6b8", "dual_apgd": "#0f9188", "lpgd_dual": "#084c47",
    "nested_admm": "#9a9a1c", "exact": "#000000",
    "fbp": "#8a8a8a", "tvs": "#f0b060", "tvm": "#e08214", "tv": "#1b7837",
    "unrolled": "#6a3d9a", "ffpn_paper": "#2b7bba", "ffpn": "#c8102e",
    "fbp_tuned": "#4d4d4d", "ffpn_lipschitz": "#e377c2", "ffpn_general": "#67001f", "ffpn_htc": "#8ccb84",
    "unet": "#2ab7ca", "lpd": "#1c2f80", "pnp": "#9a9a1c", "deepinv": "#bcaadb",
}  # fmt: skip
SPARE = [to_hex(rgb) for light in (0.35, 0.55, 0.72) for rgb in sns.husl_palette(24, s=0.9, l=light)]
EYE = np.sqrt([2, 4, 3])
"""Weights of red, green and blue under which distance is roughly what the eye sees."""


def style_colours() -> list[Any]:
    """Those of the matplotlib style in use, if it sets any."""
    cycle = rcParams["axes.prop_cycle"]
    return [] if cycle == rcParamsDefault["axes.prop_cycle"] else cycle.by_key().get("color", [])


def paint(runs: list[Run]) -> None:
    """Give each run its solver's `colour`: from the style if it has any, or else from COLOURS.

    Any other solver gets the spare colour that is farthest from those of the solvers drawn beside it.
    """
    together = [{run.name("solver") for run in study} for study in studies(runs).values()]
    solvers = sorted(set().union(*together))
    colours = dict(zip(solvers, style_colours(), strict=False)) or dict(COLOURS)
    for solver in [solver for solver in solvers if solver not in colours]:
        beside = {other for study in together if solver in study for other in study if other in colours}
        taken = ["white", *(colours[other] for other in beside)]
        colours[solver] = max(SPARE, key=lambda spare: min(distance(spare, colour) for colour in taken))
    for run in runs:
        run.colour = colours[run.name("solver")]


def distance(one: Any, other: Any) -> float:
    return float(np.linalg.norm(EYE * np.subtract(to_rgb(one), to_rgb(other))))


def shades(colour: Any, count: int, alone: bool) -> list[Any]:
    """For a solver's variants. With no other solver in the figure, they may differ in hue too."""
    if count == 1:
        return [colour]
    if alone:
        palette = style_colours()
        return palette[:count] if len(palette) >= count else list(sns.color_palette("viridis", count))
    # The ends, white and black, are left out.
    return list(sns.blend_palette(["white", colour, "black"], count + 4)[2:-2])
