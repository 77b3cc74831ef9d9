"""What a report is made of, and each item's files."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from proxlab.files import no_formula
from proxlab.report import latex
from proxlab.report.layout import Key, arrange
from proxlab.report.names import renamed

MARKDOWN_SPECIALS = re.compile(r"[\\|<>\[\]*`$&~]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore between two letters or digits, as in lpgd_taut, is no emphasis."""
SOLVER_COLUMNS = ("solver", "network")


class Cell(NamedTuple):
    text: str
    bold: bool = False


@dataclass(frozen=True)
class Look:
    """The user's choices for the whole report."""

    names: Mapping[str, str] = field(default_factory=dict)
    size: tuple[float, ...] = ()


@dataclass
class Item:
    name: str
    """Becomes the files' name and the heading."""
    caption: str

    def save(self, stem: Path, look: Look) -> list[list[Cell]] | None:
        """Write its files. A table returns its cells, which the page shows."""
        raise NotImplementedError


@dataclass
class Picture(Item):
    figure: Figure
    key: Key = field(default_factory=Key)

    def save(self, stem: Path, look: Look) -> None:
        arrange(self.figure, self.key, look.size)
        self.figure.savefig(f"{stem}.png")
        self.figure.set_layout_engine("none")  # laid out already
        self.figure.savefig(f"{stem}.pdf")


@dataclass
class Table(Item):
    frame: pd.DataFrame
    spread: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The standard deviations of those columns of `frame` that are means."""
    best: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For some columns, whether each cell is in bold."""

    def save(self, stem: Path, look: Look) -> list[list[Cell]]:
        """The CSV file is for programs: it has plain numbers, and the config's names."""
        numbers = self.frame.join(self.spread.dropna(axis=1, how="all").add_suffix(" std"))
        numbers.map(no_formula).rename(columns=no_formula).to_csv(f"{stem}.csv", index=False)
        rows = self._cells(look.names)
        Path(f"{stem}.md").write_text(_markdown(rows), encoding="utf-8")
        Path(f"{stem}.tex").write_text(latex.table(rows), encoding="utf-8")
        return rows

    def _cells(self, names: Mapping[str, str]) -> list[list[Cell]]:
        """The header, then the rows."""
        spreads, best = self.spread.reindex_like(self.frame), self.best.reindex_like(self.frame).eq(True)
        columns = []
        for name, values in self.frame.astype(object).items():
            if name in SOLVER_COLUMNS:
                values = values.map(lambda label: renamed(label, names))
            texts = map(_with_spread, values, spreads[name])
            columns.append([Cell(_cell(name)), *map(Cell, texts, best[name])])
        return [list(row) for row in zip(*columns, strict=True)]


def numbered(name: str, index: int) -> str:
    """The first of several figures of a kind keeps the bare name, and the others count on from 2."""
    return f"{name} {index + 1}" if index else name


def _markdown(rows: list[list[Cell]]) -> str:
    def spell(cell: Cell) -> str:
        text = MARKDOWN_SPECIALS.sub(r"\\\g<0>", cell.text)
        return f"**{text}**" if cell.bold else text

    header, *body = ([spell(cell) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def _with_spread(mean: Any, spread: float) -> str:
    """The spread to two digits, and the mean to the same place."""
    if not (0 < spread < math.inf and spread > 1e-9 * abs(mean)):  # a smaller one is rounding error
        return _cell(mean)
    power = math.floor(math.log10(max(abs(mean), spread)))
    if -4 < power < 6:
        decimals = max(1 - math.floor(math.log10(spread)), 0)
        return f"{mean:,.{decimals}f} ± {spread:,.{decimals}f}"
    return f"({_with_spread(mean / 10**power, spread / 10**power)})e{power:+03}"


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    return " ".join(str(value).split())
