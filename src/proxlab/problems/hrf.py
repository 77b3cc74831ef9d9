"""The haemodynamic response, given in seconds and sampled at the scan's frames."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.errors import require
from proxlab.io.tables import read_table
from proxlab.ops.arrays import as_array

PAPER_SECONDS = 22.0
"""Where Cherkaoui, Sulam and Moreau (2020) cut the response off."""

WHOLE_SECONDS = 32.0
"""By then the undershoot has died out."""


def double_gamma(tr: float, seconds: float = WHOLE_SECONDS) -> np.ndarray:
    """h(t) = Γpdf(t; 6) − 0.167·Γpdf(t; 16) at t = 0, tr, 2·tr, …, with unit gain."""
    t = np.arange(0, seconds, tr)
    return unit_gain(np.exp(-t) * (t**5 / math.gamma(6) - 0.167 * t**15 / math.gamma(16)), tr)


def kernel_of(hrf: Any, tr: float) -> np.ndarray:
    """The canonical response, or the user's own from a file or an array of seconds and values."""
    if hrf is None:
        return double_gamma(tr)
    table = as_array(read_table(Path(hrf)) if isinstance(hrf, str | Path) else hrf, "the HRF")
    require(table.ndim == 2 and table.shape[1] == 2, "the HRF needs two columns: seconds and response")
    require(np.isfinite(table).all(), "the HRF holds missing or infinite values")
    times, values = table.T
    require(
        len(times) > 1 and times[0] >= 0 and (np.diff(times) > 0).all() and 1 <= times[-1] <= 300,
        "the HRF's first column must be seconds that rise from 0 or later, and end between 1 and 300",
    )
    return unit_gain(np.interp(np.arange(0, times[-1] + 1e-6 * tr, tr), times, values, left=0), tr)


def unit_gain(kernel: np.ndarray, tr: float) -> np.ndarray:
    """Scaled so that lasting activity of 1 gives a lasting response of 1, whatever the TR."""
    require(
        kernel.sum() > 0.05 * np.abs(kernel).sum(),
        f"sampled every {tr:g} s the HRF has no clearly positive area, so it cannot be given unit gain",
    )
    return kernel / kernel.sum()
