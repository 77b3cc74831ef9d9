"""What a report is made of, and each item's files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure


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
        return self.frame.astype(object).map(_cell)

    def save(self, stem: Path) -> None:
        # A spreadsheet would run a cell that begins like a formula.
        safe = self.frame.map(lambda v: f"'{v}" if isinstance(v, str) and v.startswith(tuple("=+-@")) else v)
        safe.to_csv(f"{stem}.csv", index=False)
        text = self.text()
        rows = [list(text.columns), *text.to_numpy().tolist()]
        lines = [
            "| " + " | ".join(re.sub(r"([\\|<>\[\]*`$&])", r"\\\1", c) for c in row) + " |" for row in rows
        ]
        lines.insert(1, "|" + " --- |" * len(text.columns))
        Path(f"{stem}.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
        style = text.style.hide().format(escape="latex").format_index(escape="latex", axis="columns")
        style.to_latex(f"{stem}.tex", hrules=True, encoding="utf-8")


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    return " ".join(str(value).split())
