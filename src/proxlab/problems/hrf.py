"""The haemodynamic response function (HRF): the BOLD after brief activity, sampled at the scan's frames."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammainc

from proxlab.errors import require
from proxlab.io.tables import read_table
from proxlab.ops.arrays import as_array

PAPER_SECONDS = 22.0
"""Where Cherkaoui, Sulam and Moreau (2020) cut the response off."""

WHOLE_SECONDS = 32.0
"""By then the undershoot has died out."""

PEAK = 5.0
"""When the canonical response is highest, in seconds."""

UNDERSHOOT = 0.167
"""The area of the dip that follows the peak, over that of the peak: a sixth, as in SPM's canonical HRF."""

SHORTEST, LONGEST = 1, 300
"""A user's HRF ends between these seconds. Outside them, its times are likely in another unit."""

LEAST_AREA = 0.05
"""Of the absolute area. Dividing by a smaller one would blow the response up."""


class Shape(NamedTuple):
    """The canonical h(t) = Γpdf(t; 6) − undershoot·Γpdf(t; 16), stretched about its peak and then delayed."""

    delay: float = 0.0
    """In seconds."""
    width: float = 1.0
    undershoot: float = UNDERSHOOT

    def at(self, seconds: np.ndarray) -> np.ndarray:
        t = self._canonical_time(seconds)
        return np.exp(-t) * (t**5 / math.gamma(6) - self.undershoot * t**15 / math.gamma(16))

    @property
    def peak(self) -> float:
        return PEAK + self.delay

    @property
    def start(self) -> float:
        return self.peak - PEAK * self.width

    @property
    def early(self) -> float:
        """The share of the rise and fall that comes before its cause."""
        return float(gammainc(6, self._canonical_time(np.zeros(()))))

    def kernel(self, tr: float, seconds: float = WHOLE_SECONDS) -> np.ndarray:
        """At t = 0, tr, 2·tr, …, with unit gain. `seconds` is its length before it is stretched.

        With it, the activity of a frame stands for the half frame to either side of that frame's time.
        """
        return unit_gain(self.at(np.arange(0, self.start + seconds * self.width, tr)), tr)

    def _canonical_time(self, seconds: np.ndarray) -> np.ndarray:
        return np.maximum(seconds - self.start, 0) / self.width


def double_gamma(tr: float, seconds: float = WHOLE_SECONDS) -> np.ndarray:
    """The canonical response at the frames."""
    return Shape().kernel(tr, seconds)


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
