"""The haemodynamic response function (HRF): the BOLD after brief activity, sampled at the scan's frames."""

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

UNDERSHOOT = 0.167
"""The area of the dip that follows the peak, over that of the peak: a sixth, as in SPM's canonical HRF."""

SHORTEST, LONGEST = 1, 300
"""A user's HRF ends between these seconds. Outside them, its times are likely in another unit."""

LEAST_AREA = 0.05
"""Of the absolute area. Dividing by a smaller one would blow the response up."""


def double_gamma(tr: float, seconds: float = WHOLE_SECONDS) -> np.ndarray:
    """h(t) = Γpdf(t; 6) − UNDERSHOOT·Γpdf(t; 16) at t = 0, tr, 2·tr, …, with unit gain."""
    t = np.arange(0, seconds, tr)
    return unit_gain(np.exp(-t) * (t**5 / math.gamma(6) - UNDERSHOOT * t**15 / math.gamma(16)), tr)


def kernel_of(hrf: Any, tr: float) -> np.ndarray:
    """The canonical response, or the user's own from a file or an array of seconds and values."""
    if hrf is None:
        return double_gamma(tr)
    table = as_array(read_table(Path(hrf)) if isinstance(hrf, str | Path) else hrf, "the HRF")
    require(table.ndim == 2 and table.shape[1] == 2, "the HRF needs two columns: seconds and response")
    require(np.isfinite(table).all(), "the HRF holds missing or infinite values")
    times, values = table.T
    require(
        len(times) > 1 and times[0] >= 0 and (np.diff(times) > 0).all() and SHORTEST <= times[-1] <= LONGEST,
        f"the HRF's first column must be seconds that rise from 0 or later, "
        f"and end between {SHORTEST} and {LONGEST}",
    )
    frames = np.arange(0, times[-1] + 1e-6 * tr, tr)  # with the last time, if a frame falls on it
    return unit_gain(np.interp(frames, times, values, left=0), tr)


def unit_gain(kernel: np.ndarray, tr: float) -> np.ndarray:
    """Scaled so that lasting activity of 1 gives a lasting response of 1, whatever the TR."""
    require(
        kernel.sum() > LEAST_AREA * np.abs(kernel).sum(),
        f"sampled every {tr:g} s the HRF has no clearly positive area, so it cannot be given unit gain",
    )
    return kernel / kernel.sum()
