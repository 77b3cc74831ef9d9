"""Task timings, from a BIDS events table."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxlab.apps.deconvolve.tally import counted
from proxlab.apps.deconvolve.words import is_word
from proxlab.errors import InputError, first_few, require
from proxlab.io import bids
from proxlab.io.table_lines import MISSING
from proxlab.io.tables import read_table

MOST_TYPES = 12
"""With more trial types than this, the rarest are taken as one."""
OTHERS, UNNAMED = "all other types", "events"
FAR = 10
"""Timings that need this many times the scan's length are taken to be in milliseconds."""
LONG = 50
"""Many events may overlap, but not if they are longer than this many seconds."""


class Events(NamedTuple):
    """One entry an event, in order of onset. Times are seconds, on the clock of the scan's frame times."""

    onset: np.ndarray
    duration: np.ndarray
    """0 for an instant, and where the table gives none."""
    trial_type: np.ndarray

    def by_type(self) -> dict[str, "Events"]:
        return {
            str(name): Events(*(column[self.trial_type == name] for column in self))
            for name in np.unique(self.trial_type)
        }


class Timings(NamedTuple):
    events: Events | None = None
    file: str | None = None
    note: str | None = None
    """What was read, or why nothing was."""

    def summary(self) -> dict[str, Any]:
        listed = self.events and {key: column.tolist() for key, column in self.events._asdict().items()}
        return {"events_file": self.file, "events_note": self.note, "events": listed}


def read_timings(events: Any, scan: Path | None, times: np.ndarray) -> Timings:
    """From a file or a DataFrame, for frames at `times`. `auto` looks for the file that belongs to `scan`."""
    if events is None:
        return Timings()
    if not is_word("events", events):
        return _timings(events, times)
    try:
        file = bids.events_of(scan) if scan else None
        return _timings(file, times) if file else Timings(note="no events file was found for this scan")
    except InputError as error:  # scans at rest often have a table with no rows
        return Timings(note=str(error))


def _timings(source: Any, times: np.ndarray) -> Timings:
    require(isinstance(source, str | Path | pd.DataFrame), "events= takes a file, a DataFrame or auto")
    file = None if isinstance(source, pd.DataFrame) else str(source)
    table = read_table(Path(file), records=True) if file is not None else source
    name = file or "the events table"
    table = table.rename(columns=lambda column: "_".join(str(column).lower().split())).reset_index(drop=True)
    onset, duration = (_seconds(table, column, name) for column in ("onset", "duration"))
    require(not (duration < 0).any(), f"{name} has a negative duration in row {np.argmax(duration < 0) + 1}")
    timed = np.flatnonzero(~np.isnan(onset))
    require(len(timed), f"{name} lists no event with an onset")
    timed = timed[np.argsort(onset[timed], kind="stable")]
    found = Events(onset[timed], np.nan_to_num(duration[timed]), _trial_types(table, name)[timed])
    outside = _outside_the_scan(found, times, name)
    left_out = {"outside the scan": int(outside.sum()), "without an onset": len(table) - len(timed)}
    remarks = "".join(f", {count} {which}" for which, count in left_out.items() if count)
    return Timings(found, file, counted(len(table), "event") + remarks)


def _column(table: pd.DataFrame, column: str, name: str) -> pd.Series:
    names = list(table.columns)
    require(column in names, f"{name} has no column named {column}; it has {first_few(names, 6) or 'none'}")
    require(names.count(column) == 1, f"{name} has several columns named {column}")
    return table[column]


def _seconds(table: pd.DataFrame, column: str, name: str) -> np.ndarray:
    """NaN where the table has no value. Going through text refuses dates and time spans too."""
    cells = _column(table, column, name).astype("string").str.strip()
    cells = cells.mask(cells.isin(MISSING))
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    faulty = cells.notna().to_numpy() & ~np.isfinite(values)
    if faulty.any():
        # One faulty cell leaves its whole column as text, with any decimal commas still in it.
        row = np.argmax(faulty * (2 - cells.str.fullmatch(r"-?\d+,\d+").fillna(False).to_numpy(int)))
        raise InputError(f"{name}: the {column} in row {row + 1} is {cells[row][:40]!r}, not plain seconds")
    return values


def _trial_types(table: pd.DataFrame, name: str) -> np.ndarray:
    if "trial_type" not in table or _column(table, "trial_type", name).isna().all():
        return np.full(len(table), UNNAMED)
    # convert_dtypes keeps the type 1 from becoming 1.0 beside a missing one.
    types = table["trial_type"].convert_dtypes().astype("string").str.strip().fillna("n/a")
    counts = types.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(counts) > MOST_TYPES:
        common = counts[counts > 1].index[: MOST_TYPES - 1]
        types = types.where(types.isin(common), OTHERS if len(common) else UNNAMED)
    return types.to_numpy(str)


def _outside_the_scan(events: Events, times: np.ndarray, name: str) -> np.ndarray:
    """Which events are. Timings that cannot be this scan's, in seconds, are refused."""
    start, end = times[0], times[-1]
    outside = (events.onset > end) | (events.onset + events.duration < start)
    first, last = events.onset[[0, -1]]
    span = f"its onsets run from {first:g} to {last:g}, but the scan from {start:g} to {end:g} s"
    in_milliseconds = outside.mean() >= 0.5 and FAR * (end - start) < last - start < 2000 * (end - start)
    require(not in_milliseconds, f"{name}: {span}; if they are milliseconds, give them in seconds")
    require(not outside.all(), f"{name} has no event during the scan: {span}")
    typical = np.median(events.duration)
    overlapping = typical > LONG and typical * (~outside).sum() > FAR * (end - start)
    require(
        not overlapping and typical <= 2 * (end - start),
        f"{name}: its events last {typical:g} each, in a scan of {end - start:g} s; "
        "if those are milliseconds, give them in seconds",
    )
    return outside
