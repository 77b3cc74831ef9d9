"""Why the analysis form wins: ‖AL‖²/‖A‖² against k."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import rcParams

from proxlab.report import style
from proxlab.report.grouping import probed
from proxlab.report.items import Item, Picture, Table
from proxlab.report.layout import Key
from proxlab.report.runs import Run


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    rows = probed(runs, "norm_ratio")
    if rows.empty:
        return
    ratios = rows.groupby("k").ratio
    table = pd.DataFrame({"mean": ratios.mean(), "q10": ratios.quantile(0.1), "q90": ratios.quantile(0.9)})
    k = table.index.to_numpy()
    table["bound"] = (2 * k + 1) / (4 * np.pi**2)
    table["conjecture"] = 1 / (32 * np.cos(k * np.pi / (2 * k + 1)) ** 2)

    figure, ((axes,),) = style.grid(1, 1)
    style.label_axes(axes, "k", r"$\|AL\|^2 / \|A\|^2$", counts=True)
    axes.plot(k, table["mean"], color="#c8102e", marker="o", label="mean, 0.1 to 0.9 quantile")
    axes.fill_between(k, table.q10, table.q90, color="#c8102e", alpha=0.2, linewidth=0)
    axes.plot(k, 2 * table.conjecture, ":", color=rcParams["text.color"], label=r"$\|L\|^2/4$", zorder=3)
    axes.plot(k, table.conjecture, "--", color="0.4", label=r"the authors' conjecture, $\|L\|^2/8$")
    axes.plot(k, table.bound, "-.", color="#2b7bba", label=r"lower bound, $(2k+1)/4\pi^2$")
    yield Picture(
        f"{study} growth", "For square A with independent normal entries.", figure, Key(list(axes.lines))
    )
    yield Table(f"{study} values", "The same figures.", table.reset_index())
