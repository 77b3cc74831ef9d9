"""Which columns of a confounds table are regressed out, and which frames stay out of the fit."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from proxlab.apps.deconvolve.words import is_word
from proxlab.errors import first_few, require
from proxlab.io import bids
from proxlab.io.tables import read_table
from proxlab.ops.arrays import as_array

FMRIPREP_DEFAULT = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z", "csf", "white_matter")
FMRIPREP_1_NAMES = ("X", "Y", "Z")
"""Early versions name the translations so, and write the others as RotX or WhiteMatter."""
FMRIPREP_MARKS = ("global_signal", "framewise_displacement", "dvars", "std_dvars", "a_comp_cor_*", "cosine00")
"""Beside its own names for a translation and a rotation, any of these shows a table to be fMRIPrep's."""
UNSTEADY = ("non_steady_state_outlier*",)
MOVED = ("motion_outlier*",)


class Confounds(NamedTuple):
    names: list[str]
    values: np.ndarray
    """(frames, names)"""
    unsteady: np.ndarray
    """The frames that the table marks as taken before the magnetisation settled."""
    flagged: np.ndarray
    """The frames that it marks as outliers of another kind."""


def found_table(confounds: Any, scan: Path | None) -> Any:
    """What `auto` or `none` stands for. Any other value comes back as it is."""
    if not is_word("confounds", confounds):
        return confounds
    if confounds == "none":
        return None
    table = bids.confounds_of(scan) if scan else None
    require(table, f"confounds=auto finds no table of fMRIPrep's beside {scan or 'a scan that has no file'}")
    return table


def choose_confounds(confounds: Any, columns: Any, n_frames: int, missing: Any = False) -> Confounds:
    """From a file, DataFrame or (frames, columns) array. `columns` are names, with * as a wildcard.

    `missing` marks the frames that the scan lacks, where a confound needs no value either.
    """
    if confounds is None:
        require(columns is None, "confound_columns= needs confounds=")
        return Confounds([], np.empty((n_frames, 0)), np.zeros(n_frames, bool), np.zeros(n_frames, bool))
    table = _as_table(confounds, n_frames)
    require(
        len(table) == n_frames, f"the confounds have {len(table)} rows but the scan has {n_frames} frames"
    )
    names = [str(name) for name in table.columns]

    signs = FMRIPREP_MARKS, ("trans_?", *FMRIPREP_1_NAMES), ("rot_?",)
    from_fmriprep = all(_matching(names, patterns) for patterns in signs)
    if columns is not None:
        patterns = [columns] if isinstance(columns, str | int) else list(columns)
        listed = first_few(names, 8)
        for pattern in patterns:
            require(
                _matching(names, [pattern]), f"the confounds have no column {pattern}; they have {listed}"
            )
        chosen = _matching(names, patterns)
    elif from_fmriprep:
        chosen = _matching(names, FMRIPREP_DEFAULT + FMRIPREP_1_NAMES)
    else:
        # A nameless column is the row index that pandas and R write.
        chosen = [column for column, name in enumerate(names) if name]

    settling, marks = _matching(names, UNSTEADY), _matching(names, MOVED)
    if not from_fmriprep:
        # Other tools mark an outlier in the same way, by a column that is 1 at that frame, under any name.
        marks += [column for column in chosen if _marks_one_frame(table.iloc[:, column])]
    unsteady, flagged = (
        (table.iloc[:, which] == 1).any(axis=1).to_numpy(bool) for which in (settling, marks)
    )
    chosen = [column for column in chosen if column not in settling + marks]

    values = np.empty((n_frames, len(chosen)))
    for place, column in enumerate(chosen):
        values[:, place] = _filled(table.iloc[:, column], ~(missing | unsteady | flagged))
    return Confounds([names[column] for column in chosen], values, unsteady, flagged)


def _marks_one_frame(column: pd.Series) -> bool:
    return bool((column == 1).sum() == 1 and (column == 0).sum() == len(column) - 1)


def _as_table(confounds: Any, n_frames: int) -> pd.DataFrame:
    if isinstance(confounds, str | Path):
        return read_table(Path(confounds), rows=n_frames)
    if isinstance(confounds, pd.DataFrame):
        return confounds
    values = as_array(confounds, "confounds")
    require(values.ndim in (1, 2), f"confounds must have shape (frames, columns), not {values.shape}")
    return pd.DataFrame(values)


def _matching(names: list[str], patterns: Any) -> list[int]:
    """Letter case, spaces and underscores do not count."""

    def plain(name: object) -> str:
        return str(name).lower().replace("_", "").replace(" ", "")

    return [i for i, name in enumerate(names) if any(fnmatchcase(plain(name), plain(p)) for p in patterns)]


def _filled(column: pd.Series, counted: np.ndarray) -> np.ndarray:
    """A difference has no value at the first frame: its mean stands in, which regresses nothing out."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)
    known = np.isfinite(values)
    gaps = np.flatnonzero(~known[1:] & counted[1:]) + 2
    require(
        known.any() and not len(gaps),
        f"the confound {column.name} has no number in row {gaps[0] if len(gaps) else 1}; "
        "fill it in, or choose others with confound_columns=",
    )
    return np.where(known, values, values[known].mean())
