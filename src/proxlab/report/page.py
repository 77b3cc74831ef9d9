"""Draw everything, and write it beside an index.html."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import Environment, PackageLoader

from proxlab.files import check_destination, draft_prefix
from proxlab.report import style, swept
from proxlab.report.colours import paint
from proxlab.report.figures import (
    bold,
    convergence,
    images,
    norm_ratio,
    payoff,
    probed,
    summary,
    sweep,
    tomography,
    training,
)
from proxlab.report.grouping import name_runs, studies, without
from proxlab.report.items import Item, Look
from proxlab.report.names import display_names
from proxlab.report.runs import Run, find_runs

FIGURES = (norm_ratio, probed, convergence, bold, images, tomography, training)
ROWS_ON_PAGE = 200


@dataclass
class Options:
    """The keys of proxlab-report that shape the report."""

    only: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For some keys of the runs, the values to keep."""
    names: Mapping[str, str] = field(default_factory=dict)
    size: tuple[float, ...] = ()
    styles: Sequence[str] = ()
    x: str | None = None


def write_report(root: Path, out: Path, overwrite: bool = False, options: Options | None = None) -> Path:
    """Report on the runs under `root`. Nothing in `out` changes until everything is drawn."""
    options = options or Options()
    check_destination([out / "index.html"], overwrite=overwrite)
    found, unreadable = find_runs(root)
    runs = swept.select(found, options.only)
    names = display_names(sorted({run.name("solver") for run in found}), options.names)
    x = options.x and swept.axis_key(runs, options.x)
    name_runs(runs)
    for run in runs:
        run.display_names = names
    with style.theme(options.styles), _draft_in(out) as draft:
        paint(runs)
        sections: dict[str, list[dict[str, Any]]] = {}
        for study, item in _items(runs, x):
            sections.setdefault(study, []).append(_save(item, draft, Look(names, options.size)))
        template = Environment(loader=PackageLoader("proxlab.report", "."), autoescape=True).get_template(
            "index.html.j2"
        )
        damaged = {str(path.relative_to(root)): cause for path, cause in unreadable.items()}
        solvers = {run.name("solver"): names[run.name("solver")] for run in runs}
        page = template.render(
            sections=sections, runs=runs, solvers=solvers, unreadable=damaged, limit=ROWS_ON_PAGE
        )
        (draft / "index.html").write_text(page, encoding="utf-8")
        files = sorted((path.name for path in draft.iterdir()), key=lambda name: name == "index.html")
        check_destination([out / name for name in files], overwrite=overwrite)
        for name in files:
            (draft / name).replace(out / name)
    return out / "index.html"


@contextmanager
def _draft_in(out: Path) -> Iterator[Path]:
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=draft_prefix(), dir=out) as name:
        yield Path(name)


def _items(runs: list[Run], x: str | None) -> Iterator[tuple[str, Item]]:
    if x == "data":  # it spans studies
        for study, same in studies(without(runs, swept.keys_of_data_set(runs))).items():
            yield from ((study, item) for item in sweep.against(study, same, x))
    for study, same in studies(runs).items():
        best = swept.best_trials(same)
        items = chain(
            sweep.draw(study, same, x),
            *(module.draw(study, best) for module in FIGURES),
            summary.draw(study, same),
            payoff.draw(study, best),
        )
        yield from ((study, item) for item in items)


def _save(item: Item, folder: Path, look: Look) -> dict[str, Any]:
    stem = re.sub(r"\W+", "_", item.name)
    while any(folder.glob(f"{stem}.*")):
        stem += "_"
    return {"name": item.name, "caption": item.caption, "stem": stem, "cells": item.save(folder / stem, look)}
