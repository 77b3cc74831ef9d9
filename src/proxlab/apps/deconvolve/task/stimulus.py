"""What task timings predict at the frames of a scan, for a response of any shape and delay."""

import math
from collections.abc import Callable

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from proxlab.apps.deconvolve.task.events import Events

STEP = 0.2
"""The timings are laid on a grid at least this fine, in seconds. An edge may fall between its points."""
MARGIN = 96.0
"""No response reaches further than this many seconds from its cause."""
INSTANT = 1.0
"""An event with no duration counts as much as one of this many seconds."""


class Stimulus:
    def __init__(self, events: Events, times: np.ndarray, tr: float) -> None:
        per_frame = math.ceil(tr / STEP)
        self.step = tr / per_frame
        margin, scan = math.ceil(MARGIN / self.step), per_frame * len(times)
        self.size = next_fast_len(scan + 2 * margin, real=True)
        self.frames = slice(margin, margin + scan, per_frame)
        self.near = np.arange(-margin, margin)
        self.start = times[0] - margin * self.step
        self.spectra = rfft([self._on_grid(some) for some in events.by_type().values()])

    def through(self, response: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(trial types, frames), for a `response` that is a function of the seconds since its cause."""
        kernel = np.zeros(self.size)
        kernel[self.near] = response(self.near * self.step) * self.step
        return irfft(self.spectra * rfft(kernel), self.size)[:, self.frames]

    def _on_grid(self, events: Events) -> np.ndarray:
        """The share of the time around each point that events fill."""
        instant = events.duration == 0
        begin = events.onset - instant * self.step / 2
        end = begin + np.where(instant, self.step, events.duration)
        height = np.where(instant, INSTANT / self.step, 1)
        places = ((np.r_[begin, end] - self.start) / self.step + 0.5).clip(0, self.size)
        whole, jumps = places.astype(int), np.zeros(self.size + 2)
        np.add.at(jumps, whole, np.r_[height, -height] * (1 + whole - places))
        np.add.at(jumps, whole + 1, np.r_[height, -height] * (places - whole))
        return jumps.cumsum()[: self.size]
