"""`proxlab.deconvolve`: the activity behind each series of a BOLD scan."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from proxlab.apps.deconvolve.blas import one_blas_thread
from proxlab.apps.deconvolve.confounds import found_table
from proxlab.apps.deconvolve.estimate.filtering import with_passband
from proxlab.apps.deconvolve.estimate.pieces import cores_of
from proxlab.apps.deconvolve.estimate.spatial import chosen_weight, pool
from proxlab.apps.deconvolve.estimate.voxels import Voxels
from proxlab.apps.deconvolve.estimate.weight import choose_lam
from proxlab.apps.deconvolve.layouts import Array
from proxlab.apps.deconvolve.preparation import prepare
from proxlab.apps.deconvolve.result import Deconvolution
from proxlab.apps.deconvolve.sources import read_source
from proxlab.apps.deconvolve.task.events import read_timings
from proxlab.apps.deconvolve.task.response import TaskResponse, no_lag
from proxlab.apps.deconvolve.words import is_word
from proxlab.errors import is_number, require, require_choice
from proxlab.io.brain_images import file_of
from proxlab.problems.deconvolution import DRIFT
from proxlab.problems.hrf import kernel_of

SMALLEST_LAM = 1e-4


@one_blas_thread
def deconvolve(
    bold: Any,
    *,
    tr: float | None = None,
    mask: Any = None,
    atlas: Any = None,
    confounds: Any = None,
    confound_columns: Any = None,
    events: Any = None,
    hrf: Any = None,
    lam: float | None = None,
    spatial: float | str | None = None,
    drift: float | None = DRIFT,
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
    atlas: a file or image of labels or maps. Its regions' series are deconvolved, and come back as a table.
    confounds: a file, DataFrame or (frames, columns) array, or `auto` for fMRIPrep's table beside the scan.
        `confound_columns` chooses among them.
    events: task timings, as a BIDS table (a file or DataFrame), or `auto` to look for the scan's.
        They are compared with the activity, and steer it only through `hrf="fit"`.
    hrf: a file or array of two columns, seconds and response, or `fit` to fit it to the timings;
        by default the canonical double gamma.
    lam: the weight, as a fraction of each series' λmax; by default it is chosen for the scan, and each
        series is filtered by its own noise and by what the others show. Giving it turns that off.
    spatial: the weight of TV across neighbouring voxels, in noise SDs: a number, `auto`, or 0 for none.
        By default a volume gets `auto`, unless `lam` is given.
    drift: fluctuations slower than this many seconds are nuisance; None keeps them.
    units: `scan`, or `percent` for percent signal change from each series' mean.
    find_outliers: whether to look for dummy volumes and spikes, and keep them out of the fit.
    header, decimal: whether a table's file has column names, and `point` or `comma`, if it does not show.
    """
    started = time.perf_counter()
    require_options(lam, spatial, drift, units, find_outliers)
    confounds = found_table(confounds, file_of(bold))
    source = read_source(bold, mask, tr, header, decimal, atlas)
    series, layout, timing = source.series, source.layout, source.layout.timing
    spatial = chosen_weight(spatial, lam, layout)
    times = timing.start + timing.tr * np.arange(len(series))
    timings = read_timings(events, file_of(bold), times)
    fit_hrf = is_word("hrf", hrf)
    require(timings.events or not fit_hrf, f"hrf=fit needs task timings: {timings.note or 'give events='}")
    hrf = None if fit_hrf else hrf
    kernel, hrf_name = kernel_of(hrf, timing.tr), _name(hrf) or "canonical double gamma"
    design, columns, counts = prepare(
        source, kernel, drift, confounds, confound_columns, find_outliers, units
    )
    design = with_passband(design, series, columns) if len(columns) else design

    task = fitted = None
    if timings.events and len(columns):
        task = TaskResponse(timings.events, times, design, series, columns)
        fitted = task.fit_shape() if fit_hrf else None
    if fitted and fitted.used:
        design, hrf_name = replace(design, kernel=fitted.used.kernel(timing.tr)), "fitted to the timings"
        design.require_enough_frames()

    chosen = choose_lam(design, series, columns) if lam is None and len(columns) else lam
    voxels = Voxels(series, columns, layout.shown(columns), design, units == "percent")
    if spatial and isinstance(layout, Array):
        for core in cores_of(design):
            pool(series[core], columns, layout.mask.T, design.within(core), spatial, progress)
    if chosen and len(columns):
        voxels.solve(chosen, lam is not None, progress)

    passband = design.passband.summary()
    summary = {
        "bold": _name(bold),
        "mask": source.mask,
        "atlas": _name(atlas),
        "tr": timing.tr,
        "tr_source": timing.source,
        "start_time": timing.start,
        "units": "percent signal change" if units == "percent" else "those of the scan, baseline included",
        "fitted": "activity convolved with the HRF, in the same units; it leaves out drifts and confounds",
        "innovation": "the change in activity since the frame before; 0 at the first frame",
        "hrf": hrf_name,
        "hrf_fit": fitted and fitted.summary(timing.tr),
        "confounds_file": _name(confounds),
        **counts,
        "passband": passband,
        "lam": None if chosen is None else float(chosen),
        "lam_rule": "given"
        if lam is not None
        else "fixed, as the scan is filtered"
        if passband
        else "held-out frames",
        "spatial": spatial,
        "shared_responses": max((estimator.n_shared for _, estimator in voxels.estimators), default=0),
        "pieces": [[piece.start, piece.stop] for piece, _ in voxels.estimators],
        "detections": _detection_counts(voxels.detections),
        "like_noise": int((voxels.gain[columns] < 0.5).sum()) if lam is None else None,
        "largest_relative_gap": float(voxels.gap.max()),
        **(task.summary(voxels.activity, design.kernel) if task else no_lag(timings)),
        **timings.summary(),
        "seconds": time.perf_counter() - started,
        "frame_times": times.round(9).tolist(),
        "hrf_kernel": design.kernel.tolist(),
    }
    return Deconvolution(layout, design, voxels, summary)


def _detection_counts(detections: np.ndarray) -> dict[str, int]:
    events, net = np.count_nonzero(detections), int(detections.sum(dtype=int))
    series = np.count_nonzero(detections.any(0))
    return {"series": int(series), "rises": int(events + net) // 2, "falls": int(events - net) // 2}


def require_options(lam: Any, spatial: Any, drift: Any, units: str, find_outliers: Any, **_: Any) -> None:
    """It takes every keyword of `deconvolve`, so that a study can refuse a bad one before its first scan."""

    def at_least(value: Any, lowest: float) -> bool:
        return is_number(value) and value >= lowest

    require(lam is None or at_least(lam, SMALLEST_LAM), f"lam={lam} must be a number from {SMALLEST_LAM:g}")
    by_name = spatial is None or is_word("spatial", spatial)
    require(by_name or at_least(spatial, 0), f"spatial={spatial} must be auto, or a number from 0")
    require(drift is None or at_least(drift, 10), f"drift={drift} must be a period of 10 seconds or more")
    require(isinstance(find_outliers, bool), f"find_outliers={find_outliers} must be true or false")
    require_choice("units", units, ("scan", "percent"))


def _name(source: Any) -> str | None:
    return None if source is None else str(file_of(source) or f"given as {type(source).__name__}")
