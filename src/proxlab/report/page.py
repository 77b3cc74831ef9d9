"""Draw everything, and write it beside an index.html."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader

from proxlab.files import check_destination, draft_prefix
from proxlab.report import style
from proxlab.report.figures import bold, convergence, images, norm_ratio, payoff, probed, summary, tomography
from proxlab.report.grouping import name_runs, studies
from proxlab.report.items import Item, Table
from proxlab.report.runs import find_runs

FIGURES = (norm_ratio, probed, convergence, bold, images, tomography, summary, payoff)
ROWS_ON_PAGE = 200


def write_report(root: Path, out: Path, overwrite: bool = False) -> Path:
    """Report on the runs under `root`. Nothing in `out` changes until everything is drawn."""
    check_destination([out / "index.html"], overwrite=overwrite)
    runs, unreadable = find_runs(root)
    name_runs(runs)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=draft_prefix(), dir=out) as scratch, matplotlib.rc_context(style.THEME):
        draft = Path(scratch)
        sections = {
            study: [_save(item, draft) for module in FIGURES for item in module.draw(study, same)]
            for study, same in studies(runs).items()
        }
        template = Environment(loader=PackageLoader("proxlab.report", "."), autoescape=True).get_template(
            "index.html.j2"
        )
        damaged = {str(path.relative_to(root)): cause for path, cause in unreadable.items()}
        page = template.render(sections=sections, runs=runs, unreadable=damaged, limit=ROWS_ON_PAGE)
        (draft / "index.html").write_text(page, encoding="utf-8")
        names = sorted((path.name for path in draft.iterdir()), key=lambda name: name == "index.html")
        check_destination([out / name for name in names], overwrite=overwrite)
        for name in names:
            (draft / name).replace(out / name)
    return out / "index.html"


def _save(item: Item, folder: Path) -> dict[str, Any]:
    stem = re.sub(r"\W+", "_", item.name)
    while any(folder.glob(f"{stem}.*")):
        stem += "_"
    item.save(folder / stem)
    return {"item": item, "stem": stem, "cells": item.text() if isinstance(item, Table) else None}
