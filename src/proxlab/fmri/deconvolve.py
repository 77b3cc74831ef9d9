"""`proxlab.deconvolve`: the activity behind each series of a BOLD scan."""

import math
import time
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.filebasedimages import FileBasedImage
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from proxlab.errors import DivergedError, require, require_choice
from proxlab.fmri.confounds import choose_confounds
from proxlab.fmri.design import Design
from proxlab.fmri.hrf import kernel_of
from proxlab.fmri.masks import faults
from proxlab.fmri.result import Deconvolution, Voxels
from proxlab.fmri.sources import read_source
from proxlab.fmri.weight import choose_lam

SMALLEST_LAM = 1e-4
CHUNK = 2**21
"""How many values are solved at a time."""


# numpy's BLAS threads spin after each product, on the cores that the solver's threads need.
@ThreadpoolController().wrap(limits=1, user_api="blas")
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
    progress: bool = False,
) -> Deconvolution:
    """Piecewise-constant activity u for each series x ≈ h ∗ u, solved to a certified gap.

    bold: a file, a nibabel image, a DataFrame with one row a frame, or an array with time last.
        The results come back in the same form.
    tr: seconds between frames; by default from the sidecar or the header.
    mask: a file, image or array; by default fMRIPrep's, or a computed one.
    confounds: a file, DataFrame or (frames, columns) array. `confound_columns` chooses among them.
    hrf: a file or array of two columns, seconds and response; by default the canonical double gamma.
    lam: the weight, as a fraction of each series' λmax; by default chosen on held-out frames.
    drift: fluctuations slower than this many seconds are nuisance; None keeps them.
    units: `scan`, or `percent` for percent signal change from each series' mean.
    """
    started = time.perf_counter()
    _require_options(lam, drift, units)
    series, layout, mask_origin = read_source(bold, mask, tr)
    timing = layout.timing
    nuisance = choose_confounds(confounds, confound_columns, len(series))
    design = Design(kernel_of(hrf, timing.tr), timing.tr, drift, nuisance.values, nuisance.steady)
    design.require_enough_frames()

    # Frames that stay out of the fit must not decide whether a series is usable, either.
    series[~design.fit] = series[design.fit.argmax()]
    skipped = faults(series)
    if units == "percent":
        skipped["no_baseline"] = _without_baseline(series, ~np.any(list(skipped.values()), axis=0))
    columns = np.flatnonzero(~np.any(list(skipped.values()), axis=0))
    counts = {cause: int(which.sum()) for cause, which in skipped.items()}
    chosen = choose_lam(design, series, columns) if lam is None and len(columns) else lam
    voxels = _solve_in_place(design, series, columns, chosen or 0.0, units, progress)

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
        "degrees_of_freedom": design.degrees_of_freedom,
        "lam": None if chosen is None else float(chosen),
        "lam_rule": "held-out frames" if lam is None else "given",
        "n_frames": len(series),
        "voxels": {
            "total": series.shape[1],
            "solved": len(columns),
            "skipped": sum(counts.values()),
            **counts,
        },
        "largest_relative_gap": float(voxels.gap.max()),
        "seconds": time.perf_counter() - started,
        "frame_times": (timing.start + timing.tr * np.arange(len(series))).round(9).tolist(),
        "hrf_kernel": design.kernel.tolist(),
    }
    return Deconvolution(layout, design, voxels, summary)


def _solve_in_place(
    design: Design, series: np.ndarray, columns: np.ndarray, lam: float, units: str, progress: bool
) -> Voxels:
    """`series` becomes the activity, so that a whole brain is held once."""
    voxels = Voxels.blank(series, columns)
    step = max(CHUNK // len(series), len(series))  # enough series to pay for each call's Gram matrix
    with tqdm(total=len(columns), unit=" series", desc="Deconvolving", disable=not progress) as bar:
        for first in range(0, len(columns), step):
            chunk = columns[first : first + step]
            x = np.array(series[:, chunk].T, np.float64, order="C")
            mean = x.mean(1, keepdims=True, where=design.fit)
            x -= mean
            if units == "percent":
                x *= 100 / mean
            fit = design.solve(x, lam)
            if not fit.converged.all():
                raise DivergedError(
                    f"{(~fit.converged).sum()} series could not be certified; try a larger lam="
                )
            voxels.record(chunk, x, fit)
            voxels.lam[chunk] = lam
            voxels.baseline[chunk] = 0 if units == "percent" else mean[:, 0]
            bar.update(len(chunk))
    return voxels


def _without_baseline(series: np.ndarray, usable: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        centred = usable & (series.mean(0, dtype=np.float64) < np.ptp(series, axis=0) / 2)
    require(
        centred.sum() <= usable.sum() / 2,
        f"units=percent needs raw intensities, but {centred.sum()} of {usable.sum()} series have a mean "
        "near or below zero",
    )
    return centred


def _require_options(lam: Any, drift: Any, units: str) -> None:
    def at_least(value: Any, lowest: float) -> bool:
        return isinstance(value, Real) and not isinstance(value, bool) and lowest <= float(value) < math.inf

    require(lam is None or at_least(lam, SMALLEST_LAM), f"lam={lam} must be a number from {SMALLEST_LAM:g}")
    require(drift is None or at_least(drift, 10), f"drift={drift} must be a period of 10 seconds or more")
    require_choice("units", units, ("scan", "percent"))


def _name(source: Any) -> str | None:
    if source is None:
        return None
    if isinstance(source, FileBasedImage):
        source = source.get_filename() or source
    return str(source) if isinstance(source, str | Path) else f"given as {type(source).__name__}"
