"""What a temporal filter has left of a scan."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

GAUSSIAN = 0
"""The order that stands for Gaussian smoothing."""
PADDING_PERIODS = (0, 0.3)
"""Programs pad a scan for different lengths. Steps this many of the slowest periods before it span them."""


class Passband(NamedTuple):
    lowest: float
    highest: float
    """Hz. Half the amplitude is left at each."""
    order: int
    """Of a Butterworth filter that ran forwards and backwards. A high one stands for an ideal filter."""

    def summary(self) -> list[float] | None:
        return None if self == UNFILTERED else [self.lowest, round(self.highest, 3)]

    def power(self, hertz: np.ndarray, tr: float) -> np.ndarray:
        """The share that is left at each frequency."""
        if self.order == GAUSSIAN:
            return 0.25 ** np.square(hertz / self.highest)
        at, low, high = (
            np.tan(np.pi * np.clip(f * tr, 1e-9, 0.5)) for f in (hertz, self.lowest, self.highest)
        )
        beyond = np.abs(at - (self.lowest > 0) * low * high / at) / (high - low)
        return 1 / np.square(1 + beyond.clip(max=100) ** (2 * self.order))

    def transients(self, n_frames: int, tr: float) -> np.ndarray:
        """(frames, 0 or 4): how a high-pass rings at the ends of a scan that was padded at a wrong level."""
        if not self.lowest:
            return np.empty((n_frames, 0))
        frames = np.arange(2 * n_frames)
        amplitude = np.sqrt(self.power(frames / (4 * n_frames * tr), tr))
        paddings = frames < n_frames - np.array(PADDING_PERIODS)[:, None] / (self.lowest * tr)
        ringing = idct(dct(paddings) * amplitude)[:, n_frames:].T
        return np.c_[ringing, ringing[::-1]]


UNFILTERED = Passband(0, np.inf, GAUSSIAN)
