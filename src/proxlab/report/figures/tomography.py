"""The imaging figures: reconstructions with a zoomed inset, progress by iteration, and training memory."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from proxlab.pixels import as_picture
from proxlab.report import style
from proxlab.report.grouping import curves, panels, probed, stacked
from proxlab.report.items import Item, Picture, numbered
from proxlab.report.layout import Key, plain
from proxlab.report.runs import Run
from proxlab.report.scores import SCORES

MAX_PANELS, MAX_SOLVERS, PER_ROW = 4, 19, 5
ZOOM = 5
"""The inset shows a square of 1/ZOOM of the image's side."""


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    shown = panels(run for run in runs if "psnr" in run.metrics)
    for number, (panel, same) in enumerate(list(shown.items())[:MAX_PANELS]):
        if figure := _reconstructions(same):
            scores = f"PSNR and {SCORES[_second_score(same)].label}"
            caption = f"{panel}: the first {same[0].split} image on one grey scale, with its own {scores}."
            yield Picture(numbered(f"{study} reconstructions", number), caption, figure)
        if any(len(run.curve) > 1 for run in same):
            caption = (
                f"{panel}: {same[0].split} means after each step. A curve ends when every image has stopped."
            )
            yield Picture(numbered(f"{study} iterations", number), caption, *_iterations(same))
        if measured := [run for run in same if len(probed([run], "training_memory"))]:
            caption = f"{panel}: what backpropagation holds for one image."
            yield Picture(numbered(f"{study} training memory", number), caption, *_memory(measured))


def _second_score(runs: list[Run]) -> str:
    """Where the aim is a segmentation, its score takes the place of SSIM."""
    return "mcc" if all("mcc" in run.metrics for run in runs) else "ssim"


def _reconstructions(runs: list[Run]) -> Figure | None:
    second = _second_score(runs)
    # Another seed draws other images.
    runs = [run for run in runs if run.samples and run.draw == runs[0].draw]
    if not runs:
        return None
    deepest = [max(same, key=lambda run: run.depth) for same in curves(runs).values()]
    truth = as_picture(runs[0].samples["truth"][0])
    images = {"truth\n": truth}
    for run in sorted(deepest, key=lambda run: run.metrics["psnr"])[-MAX_SOLVERS:]:
        scores = run.table("images")
        score = "" if scores is None else f"{scores.psnr[0]:.2f} dB, {scores[second][0]:.3f}"
        images[f"{plain(run.shown_label)}\n{score}"] = as_picture(run.samples["estimate"][0])
    columns = len(images) if len(images) <= 2 * PER_ROW - 1 else PER_ROW
    figure, grid = style.grid(-(-len(images) // columns), columns)
    figure.set_size_inches(1.6 * columns, 1.95 * len(grid))
    figure.set_layout_engine("compressed", w_pad=0.02)
    corner = _busiest_square(truth.reshape(*truth.shape[:2], -1).mean(2))
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, (title, image) in zip(grid.flat, images.items(), strict=False):
        axes.set_title(title, size="small")
        _with_inset(axes, image, corner, vmin=truth.min(), vmax=truth.max())
    return figure


def _busiest_square(truth: np.ndarray) -> tuple[int, int]:
    """Where the truth has most detail, away from the corner that the inset covers."""
    side = len(truth) // ZOOM
    detail = np.hypot(*np.gradient(truth))
    starts = np.linspace(0, len(truth) - side, 17).astype(int)
    free = [(i, j) for i in starts for j in starts if min(i, j) + side < 0.58 * len(truth)]
    return max(free, key=lambda at: detail[at[0] : at[0] + side, at[1] : at[1] + side].sum())


def _with_inset(axes: Axes, image: np.ndarray, corner: tuple[int, int], vmin: float, vmax: float) -> None:
    side, (top, left) = len(image) // ZOOM, np.array(corner) - 0.5
    inset = axes.inset_axes((0.58, 0, 0.42, 0.42), xticks=[], yticks=[])
    # Scaled here, since imshow ignores vmin and vmax for colour.
    shades = ((image - vmin) / (vmax - vmin or 1)).clip(0, 1)
    for each in axes, inset:
        each.imshow(shades, cmap="gray", vmin=0, vmax=1, interpolation="none")
    inset.set(xlim=(left, left + side), ylim=(top + side, top))
    inset.spines[:].set(color="gold", linewidth=1)
    axes.add_patch(Rectangle((left, top), side, side, fill=False, color="gold", linewidth=0.8))


def _iterations(runs: list[Run]) -> tuple[Figure, Key]:
    figure, ((quality, moves),) = style.grid(1, 2)
    style.label_axes(quality, "iteration", SCORES["psnr"].label, runs[0].panel, log="x", counts=True)
    style.label_axes(moves, "iteration", r"$\|u^k - u^{k-1}\| \,/\, \|u^k\|$", runs[0].panel, counts=True)
    pen_of = {label: pen | {"marker": ""} for label, pen in style.pens(runs).items()}
    rows_of = {}
    for label, same in curves(runs).items():
        depth = max(run.depth for run in same)
        rows = stacked({run: run.curve for run in same if run.depth == depth})
        if rows.step.max() == 1:
            pen_of[label] |= {"linestyle": "--", "linewidth": 1}
            quality.axhline(rows.psnr.mean(), **pen_of[label])
        else:
            rows_of[label] = rows
    style.bands(quality, rows_of, "step", "psnr", pen_of)
    style.bands(
        moves,
        {label: rows[rows.step_size > 0] for label, rows in rows_of.items()},
        "step",
        "step_size",
        pen_of,
    )
    finals = [run.metrics["psnr"] for run in runs]
    quality.set_ylim(min(finals) - 3, max(run.curve.psnr.max() for run in runs) + 0.7)
    return figure, style.key([runs], pen_of)


def _memory(runs: list[Run]) -> tuple[Figure, Key]:
    figure, ((axes,),) = style.grid(1, 1)
    style.label_axes(axes, "steps", "training memory, MB an image", runs[0].panel, counts=True)
    pen_of = style.pens(runs)
    tables = {label: probed(same, "training_memory") for label, same in curves(runs).items()}
    megabytes = {label: rows.assign(megabytes=rows.bytes / 1e6) for label, rows in tables.items()}
    style.bands(axes, megabytes, "depth", "megabytes", pen_of)
    return figure, style.key([runs], pen_of)
