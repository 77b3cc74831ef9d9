"""What a report is made of, and each item's files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from proxlab.files import no_formula
from proxlab.report import latex

MARKDOWN_SPECIALS = re.compile(r"[\\|<>\[\]*`$&~]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore between two letters or digits, as in lpgd_taut, is no emphasis."""


@dataclass
class Item:
    name: str
    """Becomes the files' name and the heading."""
    caption: str

    def save(self, stem: Path) -> None:
        raise NotImplementedError


@dataclass
class Picture(Item):
    figure: Figure

    def save(self, stem: Path) -> None:
        self.figure.savefig(f"{stem}.png", dpi=160)
        self.figure.set_layout_engine("none")  # laid out already
        self.figure.savefig(f"{stem}.pdf")


@dataclass
class Table(Item):
    frame: pd.DataFrame

    def text(self) -> pd.DataFrame:
        return self.frame.astype(object).map(_cell).rename(columns=_cell)

    def save(self, stem: Path) -> None:
        self.frame.map(no_formula).rename(columns=no_formula).to_csv(f"{stem}.csv", index=False)
        text = self.text()
        rows = [list(text.columns), *text.to_numpy().tolist()]
        Path(f"{stem}.md").write_text(_markdown(rows), encoding="utf-8")
        Path(f"{stem}.tex").write_text(latex.table(rows), encoding="utf-8")


def _markdown(rows: list[list[str]]) -> str:
    header, *body = ([MARKDOWN_SPECIALS.sub(r"\\\g<0>", cell) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    return " ".join(str(value).split())
