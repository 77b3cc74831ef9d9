"""A design by frequency: the cosines of its series, and what the HRF, a filter and noise give each."""

import numpy as np
from scipy.fft import dct, rfft

from proxlab.problems.deconvolution import Design

BOLD_HZ, BOLD_SHARE = 0.1, 0.6
"""The BOLD's band ends at this frequency, or at this share of the highest that the TR and a filter leave."""
EMPTIED = 0.1
"""A filter has emptied a cosine if it has left less than this share of its power."""


def cosines_of(x: np.ndarray, design: Design) -> np.ndarray:
    """The cosine transform of each centred row, less its nuisance."""
    return dct(design.filled(design.clean(x)), norm="ortho")


def bold_band(design: Design) -> np.ndarray:
    """Which cosines hold nearly all of a response."""
    hertz = hertz_of(design)
    return hertz < min(BOLD_HZ, BOLD_SHARE * hertz[count_passed(design) - 1])


def hertz_of(design: Design) -> np.ndarray:
    return np.arange(len(design.fit)) / (2 * len(design.fit) * design.tr)


def passed_by(design: Design) -> np.ndarray:
    """The share of each cosine's power that the scan's filter has left."""
    return design.passband.power(hertz_of(design), design.tr)


def count_passed(design: Design) -> int:
    """How many cosines come before those that a low-pass has emptied."""
    return int(np.flatnonzero(passed_by(design) > EMPTIED)[-1]) + 1


def gain_of(design: Design) -> np.ndarray:
    """How much of each cosine the HRF passes."""
    n = len(design.fit)
    finer = -(-len(design.kernel) // (2 * n))  # a kernel longer than the transform would be cut short
    return np.abs(rfft(design.kernel, 2 * n * finer))[::finer][:n]


def autoregressive(design: Design, memory: float, centre: float = 0.0) -> np.ndarray:
    """The spectrum of unit variance whose correlation falls by e in `memory` seconds."""
    rho, turn = np.exp(-design.tr / memory), 2 * np.pi * (hertz_of(design) - centre) * design.tr
    return (1 - rho**2) / (1 + rho**2 - 2 * rho * np.cos(turn))
