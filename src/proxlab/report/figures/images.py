"""A few test images or volumes of TV regression: the truth, what was measured, and each solver's estimate."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from proxlab.pixels import middle_slice
from proxlab.report import style
from proxlab.report.grouping import curves, panels
from proxlab.report.items import Item, Picture, numbered
from proxlab.report.layout import plain
from proxlab.report.runs import Run

DATA = ("images",)
IMAGES, MAX_SOLVERS, MAX_PICTURES = 3, 12, 4


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    shown = panels(run for run in runs if run.name("data") in DATA and run.samples)
    for number, (panel, same) in enumerate(list(shown.items())[:MAX_PICTURES]):
        # Another seed draws other images.
        same = [run for run in same if run.draw == same[0].draw]
        deepest = [max(variant, key=lambda run: run.depth) for variant in curves(same).values()]
        what = "images" if same[0].samples["x"].ndim == 3 else "volumes' middle slices"
        caption = f"{panel}: the first {what}, from black at 0 to white at 1. Gaps are {same[0].split} means."
        yield Picture(numbered(f"{study} estimates", number), caption, _figure(deepest[:MAX_SOLVERS]))


def _figure(runs: list[Run]) -> Figure:
    columns = {"truth": runs[0].samples["truth"], "measured": runs[0].samples["x"]}
    for run in runs:
        title = f"{plain(run.shown_label)}\ndepth {run.depth}, gap {run.metrics['gap']:.1e}"
        columns[title] = run.samples["estimate"]
    figure, grid = style.grid(min(IMAGES, len(columns["truth"])), len(columns))
    figure.set_size_inches(1.7 * len(columns), 1.7 * len(grid) + 0.5)
    for column, (title, images) in zip(grid.T, columns.items(), strict=True):
        column[0].set_title(title, size="small")
        for axes, image in zip(column, images, strict=False):
            shown = image if image.ndim == 2 else middle_slice(image)
            axes.imshow(shown, cmap="gray", vmin=0, vmax=1, interpolation="none")
            axes.set_axis_off()
    return figure
