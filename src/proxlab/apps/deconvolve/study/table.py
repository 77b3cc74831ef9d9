"""A study's table of scans, and the report that shows it."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from proxlab.apps.deconvolve.study.derivative import REPORT, TABLE, Derivative, ScanDestination
from proxlab.apps.deconvolve.tally import counted
from proxlab.apps.pages import rendered
from proxlab.errors import InputError
from proxlab.files import no_formula
from proxlab.io import bids
from proxlab.io.people import natural_order
from proxlab.io.scans import LABELS, Candidate, name_of

FILES = ("mask", "confounds", "events")
COUNTS = ("frames", "excluded_frames", "solved", "with_detections")
FIGURES = ("tr", *COUNTS, "lam", "spatial", "low_pass", "lag")
COLUMNS = ("file", "subject", *LABELS, "status", "reason", "report", *FIGURES, *FILES)
STATUSES = ("failed", "changed", "done", "skipped")

Problem = tuple[Candidate, ScanDestination | None, str, str]
"""A scan, the place of its results if it has one, its status and the reason."""


def write_overview(
    derivative: Derivative, root: Path, scans: list[Candidate], problems: list[Problem]
) -> pd.DataFrame:
    """Scans that other jobs have done are listed too, so that a study may be run in parts."""

    def row_of(scan: Candidate, status: str, reason: str) -> dict[str, Any]:
        return {"file": name_of(scan, root), **scan.labels, "status": status, "reason": reason}

    results = {}
    for destination in derivative.destinations():
        with suppress(InputError, KeyError):  # damaged, or being replaced just now
            results[destination] = _finished(destination, derivative.folder)
    rows = []
    for scan, place, status, reason in problems:
        rows.append((results.pop(place, {}) if place else {}) | row_of(scan, status, reason))
    rows += results.values()
    listed = {row["file"] for row in rows}
    rows += [row_of(s, "skipped", s.skipped) for s in scans if s.skipped and name_of(s, root) not in listed]
    rows.sort(key=lambda row: (STATUSES.index(row["status"]), natural_order(row["file"])))

    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(dict.fromkeys(COUNTS, "Int64"))
    cells = table.astype(object).map(
        lambda cell: None if isinstance(cell, str) and not cell else no_formula(cell)
    )
    derivative.refresh(TABLE, cells.to_csv(sep="\t", index=False, na_rep="n/a", lineterminator="\n"))
    page = rendered(
        "deconvolve/study/page.html", name=root.name, rows=rows, tally=in_words(table), table=TABLE
    )
    derivative.refresh(REPORT, page)
    return table


def in_words(table: pd.DataFrame) -> str:
    counts = Counter(table.status)
    others = "".join(f", {counts[status]} {status}" for status in ("failed", "changed") if counts[status])
    skipped = f"; {counted(counts['skipped'], 'other file')} skipped" if counts["skipped"] else ""
    return f"{counted(counts['done'], 'scan')} done{others}{skipped}"


def _finished(destination: ScanDestination, out: Path) -> dict[str, Any]:
    record, summary = bids.read_json(destination.provenance), bids.read_json(destination.summary)
    return {
        "file": record["file"],
        **record["labels"],
        "status": "done",
        "reason": "",
        "report": destination.report.relative_to(out).as_posix(),
        "tr": summary["tr"],
        "frames": summary["n_frames"],
        "excluded_frames": len(summary["excluded_frames"]),
        "solved": summary["voxels"]["solved"],
        "with_detections": summary["detections"]["series"],
        "lam": summary["lam"],
        "spatial": summary["spatial"],
        "low_pass": (summary.get("passband") or [None])[-1],
        "lag": summary["lag"],
        "mask": record["inputs"].get("mask", {}).get("path", ""),
        "confounds": summary["confounds_file"] or "",
        "events": summary["events_file"] or "",
    }
