"""Fit a drawn figure to its size: wrap its titles, and set its legend in as many columns as have room."""

import math
import textwrap
from dataclasses import dataclass, field

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text

LETTER_WIDTH = 0.58
"""In font sizes, a little over the mean of DejaVu Sans."""
AXIS_LABELS = 0.55
"""Inches of a panel's width that go to the labels of its y-axis."""
LEAST_ROW = 2.2
"""Inches. In a narrow figure, a row of plots gets no lower than this."""
LEGEND_SHARE = 0.96
"""Of the figure's width. The rest allows for text that is a little wider in one format than in another."""
SHORT_LEGEND = 8
HANDLE_WIDTH = 4.8
"""In font sizes: a legend entry's line, and the gaps around it."""


@dataclass
class Key:
    """A figure's legend. Each line's label is plain text."""

    lines: list[Line2D] = field(default_factory=list)
    title: str = ""


def plain(text: str, width: int = 1000) -> str:
    """Users' text, wrapped, and never read as a formula."""
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n")).replace("$", r"\$")


def arrange(figure: Figure, key: Key, size: tuple[float, ...] = ()) -> None:
    """`size` is a width in inches, with or without a height."""
    width, height = figure.get_size_inches()
    if size:
        rows = max(axes.get_gridspec().nrows for axes in figure.axes)  # type: ignore[union-attr]
        least = min(height, LEAST_ROW * rows) if any(axes.axison for axes in figure.axes) else 0
        width, height = size[0], max(height * size[0] / width, least)
        figure.set_figwidth(width)
    for axes in figure.axes:
        room = width / axes.get_gridspec().ncols - AXIS_LABELS * axes.axison  # type: ignore[union-attr]
        for text in axes.title, axes.xaxis.label:
            if "$" not in text.get_text().replace(r"\$", ""):  # a formula cannot be wrapped
                text.set_text(plain(text.get_text().replace(r"\$", "$"), _letters(room, text)))
    if key.lines:
        height += _add_legend(figure, key).get_window_extent().height / figure.dpi
    figure.set_figheight(size[1] if len(size) > 1 else height)


def _letters(inches: float, text: Text) -> int:
    return max(int(inches * 72 / (LETTER_WIDTH * float(text.get_fontsize()))), 6)


def _add_legend(figure: Figure, key: Key) -> Legend:
    font = Text(size=rcParams["legend.fontsize"])
    line_length, handle = _letters(figure.get_figwidth(), font), round(HANDLE_WIDTH / LETTER_WIDTH)
    # In a long legend, one long label should not force a single column.
    longest = (line_length // 2 if len(key.lines) > SHORT_LEGEND else line_length) - handle
    labels = [plain(str(line.get_label()), max(longest, 16)) for line in key.lines]
    # Try from the most columns that the mean label allows, each count with its rows evenly filled.
    most = max(line_length * len(labels) // sum(len(label.split("\n")[0]) + handle for label in labels), 1)
    for columns in range(min(most + 1, len(labels)), 0, -1):
        rows = math.ceil(len(labels) / columns)
        legend = figure.legend(
            key.lines,
            labels,
            loc="outside lower center",
            ncols=math.ceil(len(labels) / rows),
            frameon=False,
            title=plain(key.title, line_length),
        )
        if columns == 1 or legend.get_window_extent().width <= LEGEND_SHARE * figure.bbox.width:
            break
        legend.remove()
    return legend
