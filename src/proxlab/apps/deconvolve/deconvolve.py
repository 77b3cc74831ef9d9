"""`proxlab.deconvolve`: the activity behind each series of a BOLD scan."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.filebasedimages import FileBasedImage
from tqdm import tqdm

from proxlab.apps.deconvolve.confounds import choose_confounds
from proxlab.apps.deconvolve.design import Design, one_blas_thread
from proxlab.apps.deconvolve.estimator import Estimator, chunks
from proxlab.apps.deconvolve.evidence import context_of
from proxlab.apps.deconvolve.frames import outliers
from proxlab.apps.deconvolve.result import Deconvolution
from proxlab.apps.deconvolve.sources import read_source
from proxlab.apps.deconvolve.voxels import Voxels
from proxlab.apps.deconvolve.weight import choose_lam
from proxlab.errors import is_number, require, require_choice
from proxlab.io.gaps import count_missing, missing_frames
from proxlab.io.masks import faults, without_cause
from proxlab.problems.hrf import kernel_of

SMALLEST_LAM = 1e-4


@one_blas_thread
def deconvolve(
    bold: Any,
    *,
    tr: float | None = None,
    mask: Any = None,
    confounds: Any = None,
    confound_columns: Any = None,
    hrf: Any = None,
    lam: float | None = None,
    drift: float | None = 128.0,
    units: str = "scan",
    find_outliers: bool = True,
    header: bool | None = None,
    decimal: str | None = None,
    progress: bool = False,
) -> Deconvolution:
    """Piecewise-constant activity u for each series x ≈ h ∗ u, solved to a certified gap.

    bold: a file, a nibabel image, a DataFrame with one row a frame, or an array with time last.
        The results come back in the same form.
    tr: seconds between frames; by default from the sidecar or the header.
    mask: a file, image or array; by default fMRIPrep's, or a computed one.
    confounds: a file, DataFrame or (frames, columns) array. `confound_columns` chooses among them.
    hrf: a file or array of two columns, seconds and response; by default the canonical double gamma.
    lam: the weight, as a fraction of each series' λmax; by default it is chosen on held-out frames,
        and each series is also shrunk as far as it looks like noise.
    drift: fluctuations slower than this many seconds are nuisance; None keeps them.
    units: `scan`, or `percent` for percent signal change from each series' mean.
    find_outliers: whether to look for dummy volumes and spikes, and keep them out of the fit.
    header, decimal: whether a table's file has column names, and `point` or `comma`, if it does not show.
    """
    started = time.perf_counter()
    _require_options(lam, drift, units, find_outliers)
    series, layout, mask_origin, masked_out = read_source(bold, mask, tr, header, decimal)
    timing = layout.timing
    missing = missing_frames(series)
    nuisance = choose_confounds(confounds, confound_columns, len(series), missing)
    excluded = {
        "missing": missing,
        "non_steady": nuisance.unsteady & ~missing,
        "flagged": nuisance.flagged & ~nuisance.unsteady & ~missing,
        "spike": np.zeros_like(missing),
    }
    design = Design(kernel_of(hrf, timing.tr), timing.tr, drift, nuisance.values, without_cause(excluded))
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

    chosen = choose_lam(design, series, columns) if lam is None and len(columns) else lam
    context = context_of(design, series, columns) if lam is None and len(columns) else None
    estimator = Estimator(design, chosen or 0.0, context)
    voxels = Voxels(series, columns, layout.shown(columns), estimator)
    _solve_in_place(voxels, columns, units, progress)

    summary = {
        "bold": _name(bold),
        "mask": mask_origin,
        "tr": timing.tr,
        "tr_source": timing.source,
        "start_time": timing.start,
        "units": "percent signal change" if units == "percent" else "those of the scan, baseline included",
        "fitted": "activity convolved with the HRF, in the same units; it leaves out drifts and confounds",
        "innovation": "the change in activity since the frame before; 0 at the first frame",
        "hrf": _name(hrf) or "canonical double gamma",
        "drift": drift,
        "confounds_file": _name(confounds),
        "confounds": nuisance.names,
        "excluded_frames": np.flatnonzero(~design.fit).tolist(),
        "excluded_by_cause": {cause: np.flatnonzero(which).tolist() for cause, which in excluded.items()},
        "gaps": {"series": int(np.count_nonzero(gaps)), "values": int(gaps.sum())},
        "degrees_of_freedom": design.degrees_of_freedom,
        "lam": None if chosen is None else float(chosen),
        "lam_rule": "held-out frames" if lam is None else "given",
        "like_noise": int((voxels.gain[columns] < 0.5).sum()) if lam is None else None,
        "n_frames": len(series),
        "voxels": {
            "total": series.shape[1] + masked_out,
            "solved": len(columns),
            "skipped": sum(counts.values()),
            **counts,
            **({"masked_out": masked_out} if mask_origin else {}),
        },
        "largest_relative_gap": float(voxels.gap.max()),
        "seconds": time.perf_counter() - started,
        "frame_times": (timing.start + timing.tr * np.arange(len(series))).round(9).tolist(),
        "hrf_kernel": design.kernel.tolist(),
    }
    return Deconvolution(layout, design, voxels, summary)


def _skipped_series(series: np.ndarray, design: Design) -> dict[str, np.ndarray]:
    """For each cause, which series cannot be solved.

    Only the frames that count may decide that, so the others are overwritten with the series' largest value.
    """
    design.require_enough_frames()
    if not design.fit.all():
        series[~design.fit] = np.fmax.reduce(series, initial=np.nan, where=design.fit[:, None])
    return faults(series, design.spare_frames)


def _solve_in_place(voxels: Voxels, columns: np.ndarray, units: str, progress: bool) -> None:
    """`voxels.activity` holds the series until they are solved, so that a whole brain is held once."""
    series, fit = voxels.activity, voxels.estimator.design.fit
    with tqdm(total=len(columns), unit=" series", desc="Deconvolving", disable=not progress) as bar:
        for part in chunks(len(columns), len(series)):
            chunk = columns[part]
            x = np.array(series[:, chunk].T, np.float64, order="C")
            mean = x.mean(1, keepdims=True, where=fit & ~np.isnan(x))
            x -= mean
            if units == "percent":
                x *= 100 / mean
            else:
                voxels.baseline[chunk] = mean[:, 0]
            voxels.solve(chunk, x)
            bar.update(len(chunk))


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


def _require_options(lam: Any, drift: Any, units: str, find_outliers: Any) -> None:
    def at_least(value: Any, lowest: float) -> bool:
        return is_number(value) and value >= lowest

    require(lam is None or at_least(lam, SMALLEST_LAM), f"lam={lam} must be a number from {SMALLEST_LAM:g}")
    require(drift is None or at_least(drift, 10), f"drift={drift} must be a period of 10 seconds or more")
    require(isinstance(find_outliers, bool), f"find_outliers={find_outliers} must be true or false")
    require_choice("units", units, ("scan", "percent"))


def _name(source: Any) -> str | None:
    if source is None:
        return None
    if isinstance(source, FileBasedImage):
        source = source.get_filename() or source
    return str(source) if isinstance(source, str | Path) else f"given as {type(source).__name__}"
