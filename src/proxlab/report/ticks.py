"""Ticks that label a whole axis and never touch, at any size of figure and font."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
from matplotlib import rcParams
from matplotlib.axis import Axis, XAxis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import Formatter, Locator, MaxNLocator, NullLocator

MAX_TICKS = 8
MANY_DECADES = 1000
"""An axis whose ends differ by this factor has ticks at powers of ten alone."""
DIGIT_WIDTH, SPACE, LINE_HEIGHT = 0.64, 0.7, 1.7
"""In font sizes: a digit of DejaVu Sans, the least gap between labels, and the least room for one on y."""


def set_ticks(axis: Axis, counts: bool = False) -> None:
    """An axis of `counts` has whole numbers only, and on a log scale its first and last are labelled."""
    axis.set_major_locator(_Roomy(counts))
    axis.set_major_formatter(_Numbers())
    axis.set_minor_locator(NullLocator())  # minor ticks are most of the drawing time


class _Numbers(Formatter):
    """Decimals, or powers of ten throughout if a decimal would be long."""

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        short = all(value == 0 or 1e-3 <= abs(value) <= 1e4 for value in values)
        if short and self.axis is not None and self.axis.get_scale() == "linear":  # type: ignore[union-attr]
            decimals = max((len(self(value).partition(".")[2]) for value in values), default=0)
            return [self.fix_minus(f"{value + 0:.{decimals}f}") for value in values]
        return [self(value) if short or value == 0 else self._power(value) for value in values]

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(f"{x:.10g}")

    def _power(self, value: float) -> str:
        digits, exponent = f"{value:.9e}".split("e")
        factor = "" if float(digits) == 1 else rf"{float(digits):.10g}{{\times}}"
        return rf"$\mathdefault{{{factor}10^{{{int(exponent)}}}}}$"


class _Roomy(Locator):
    """The densest round ticks whose labels have room."""

    def __init__(self, counts: bool) -> None:
        self.counts = counts
        self.chosen: dict[tuple[float, ...], list[float]] = {}  # matplotlib asks dozens of times a figure

    def __call__(self) -> list[float]:
        axis = cast(Axis, self.axis)
        view = (*axis.get_view_interval(), *axis.axes.bbox.size)
        if view not in self.chosen:
            self.chosen[view] = self._choose(axis)
        return self.chosen[view]

    def _choose(self, axis: Axis) -> list[float]:
        low, high = sorted(axis.get_view_interval())
        log = axis.get_scale() == "log"
        ends = sorted(set(np.round(axis.get_data_interval()))) if self.counts else []
        ends = [end for end in ends if low <= end <= high]
        if len(ends) == 1:
            return ends
        ends = ends if log else []  # on a linear scale they would spoil the even spacing
        ticks: list[float] = []
        for round_values in self._choices(low, high, log):
            inside = [
                value
                for value in round_values
                if low <= value <= high and all(self._fit(sorted([value, end])) for end in ends)
            ]
            if len(inside + ends) >= 2:
                ticks = sorted(inside + ends)
                if len(ticks) <= MAX_TICKS and self._fit(ticks):
                    return ticks
        return ticks[:1]

    def _choices(self, low: float, high: float, log: bool) -> Iterator[Sequence[float]]:
        if log and high > 6 * low:
            decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            for digits in [(1, 2, 5), (1, 3)] if high < MANY_DECADES * low else []:
                yield [float(f"{digit}e{decade}") for decade in decades for digit in digits]
            for stride in range(1, len(decades)):
                yield [10.0**decade for decade in decades if decade % stride == 0]
        for bins in range(MAX_TICKS, 0, -1):
            yield MaxNLocator(bins, steps=[1, 2, 5, 10], integer=self.counts).tick_values(low, high)

    def _fit(self, ticks: list[float]) -> bool:
        axis = cast(Axis, self.axis)
        across = isinstance(axis, XAxis)
        inches = axis.axes.bbox.size[0 if across else 1] / axis.axes.figure.dpi
        font = FontProperties(size=rcParams["xtick.labelsize" if across else "ytick.labelsize"])
        low, high, *places = axis.get_transform().transform([*axis.get_view_interval(), *ticks])
        gaps = np.diff(places) / abs(high - low) * inches * 72 / font.get_size_in_points()
        if not across:
            return bool((gaps >= LINE_HEIGHT).all())
        printed = [
            re.sub(r"\\mathdefault|\\time|[${}^]", "", text)
            for text in axis.get_major_formatter().format_ticks(ticks)
        ]
        widths = DIGIT_WIDTH * np.array([len(text) for text in printed])
        return bool((gaps >= (widths[:-1] + widths[1:]) / 2 + SPACE).all())
