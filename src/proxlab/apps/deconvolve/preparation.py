"""Which frames and series of a scan are fitted, and beside which nuisance."""

from typing import Any, NamedTuple

import numpy as np

from proxlab.apps.deconvolve.confounds import choose_confounds
from proxlab.apps.deconvolve.frames import outliers
from proxlab.apps.deconvolve.sources import LoadedBold
from proxlab.errors import require
from proxlab.io.gaps import count_missing, missing_frames
from proxlab.io.masks import faults, without_cause
from proxlab.problems.deconvolution import Design


class Prepared(NamedTuple):
    design: Design
    columns: np.ndarray
    """The series to solve."""
    summary: dict[str, Any]
    """What was left out, and why."""


def prepare(
    source: LoadedBold,
    kernel: np.ndarray,
    drift: float | None,
    confounds: Any,
    confound_columns: Any,
    find_outliers: bool,
    units: str,
) -> Prepared:
    series = source.series
    missing = missing_frames(series)
    nuisance = choose_confounds(confounds, confound_columns, len(series), missing)
    excluded = {
        "missing": missing,
        "non_steady": nuisance.unsteady & ~missing,
        "flagged": nuisance.flagged & ~nuisance.unsteady & ~missing,
        "spike": np.zeros_like(missing),
    }
    design = Design(kernel, source.layout.timing.tr, drift, nuisance.values, without_cause(excluded))
    skipped = _skipped_series(series, design)
    if find_outliers and without_cause(skipped).any():
        dummies, excluded["spike"] = outliers(series, np.flatnonzero(without_cause(skipped)), design)
        excluded["non_steady"] |= dummies
        if (found := dummies | excluded["spike"]).any():
            design = design.without(found)
            skipped = _skipped_series(series, design)
    if units == "percent":
        skipped["no_baseline"] = _without_baseline(series, without_cause(skipped))
    columns = np.flatnonzero(without_cause(skipped))
    counts = {cause: int(which.sum()) for cause, which in skipped.items()}
    gaps = count_missing(series)[columns]
    summary = {
        "drift": drift,
        "confounds": nuisance.names,
        "excluded_frames": np.flatnonzero(~design.fit).tolist(),
        "excluded_by_cause": {cause: np.flatnonzero(which).tolist() for cause, which in excluded.items()},
        "gaps": {"series": int(np.count_nonzero(gaps)), "values": int(gaps.sum())},
        "degrees_of_freedom": design.degrees_of_freedom,
        "n_frames": len(series),
        "voxels": {
            "total": series.shape[1] + source.masked_out,
            "solved": len(columns),
            "skipped": sum(counts.values()),
            **counts,
            **({"masked_out": source.masked_out} if source.mask else {}),
        },
    }
    return Prepared(design, columns, summary)


def _skipped_series(series: np.ndarray, design: Design) -> dict[str, np.ndarray]:
    """For each cause, which series cannot be solved.

    Only the frames that count may decide that, so the others are overwritten with the series' largest value.
    """
    design.require_enough_frames()
    if not design.fit.all():
        series[~design.fit] = np.fmax.reduce(series, initial=np.nan, where=design.fit[:, None])
    return faults(series, design.spare_frames)


def _without_baseline(series: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The series whose mean is under half their range, so that a percentage of it means nothing."""
    low, high = np.fmin.reduce(series), np.fmax.reduce(series)
    total = sum(np.nan_to_num(frame.astype(np.float64)) for frame in series)
    centred = usable & (total < (len(series) - count_missing(series)) * (high - low) / 2)
    require(
        centred.sum() <= usable.sum() / 2,
        f"units=percent needs raw intensities, but {centred.sum()} of {usable.sum()} series have a mean "
        "near or below zero",
    )
    return centred
