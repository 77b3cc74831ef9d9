"""Least squares for many series at once, each in its own correlated noise."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.linalg import toeplitz

from proxlab.problems.deconvolution import TINY, Design

MEMORY = 4.0
"""The noise is autoregressive, over this many seconds."""
FLOOR = 0.02
"""White noise of this share of the variance is added, so that no frequency gets a huge weight."""
LEAST_VARIANCE = 1e-12
"""For a series that its nuisance or its fit explains wholly."""
REFILLS = 8
"""How often the spectrum of the noise is estimated."""
RIDGE = 1e-6
"""It settles the heights of trial types that cannot be told apart."""


class Fit(NamedTuple):
    heights: np.ndarray
    """(series, regressors)"""
    share: np.ndarray
    """How much of each whitened series they explain."""


class Regression:
    """Each frequency is weighted by the inverse of the series' noise there (Whittle's likelihood)."""

    def __init__(self, x: np.ndarray, noise: np.ndarray, design: Design) -> None:
        """Both have one `cleaned` series a row, of variance 1 or less. `noise` gives the weights."""
        self.emptied = _emptied(design)
        spectra, self.weights = _spectra(x), _inverse_spectra(noise, self.emptied, design.tr)
        self.weighted = spectra * self.weights
        self.total = np.vecdot(self.weighted, spectra) + TINY

    @property
    def log_variance(self) -> np.ndarray:
        """Of what the noise model cannot predict in each series. The likelihood falls as this rises."""
        kept = 1 - self.emptied
        return np.log(self.total) - np.log(self.weights) @ kept / kept.sum()

    def __call__(self, regressors: np.ndarray) -> Fit:
        spectra, k = _spectra(regressors), len(regressors)
        pull = self.weighted @ spectra.T
        products = (spectra[:, None] * spectra).reshape(k * k, -1)
        gram = (self.weights @ products.T).reshape(-1, k, k)
        gram += (RIDGE * np.linalg.trace(gram) + TINY)[:, None, None] * np.eye(k)
        heights = np.linalg.solve(gram, pull[..., None])[..., 0]
        return Fit(heights, np.vecdot(heights, pull) / self.total)


def cleaned(design: Design, x: np.ndarray) -> np.ndarray:
    """The rows of x less their means and nuisance; zero at NaNs, and at frames that do not count."""
    result = np.zeros(x.shape)
    for part, rows in design.by_gaps(x):
        result[np.ix_(rows, part.fit)] = part.clean(part.centred(x[rows].astype(np.float64)))
    return result


def standardised(x: np.ndarray) -> np.ndarray:
    return x / (x.std(1, keepdims=True) + TINY)


def _spectra(x: np.ndarray) -> np.ndarray:
    """By cosines. The Fourier transform would join the scan's ends, and take that jump for a response."""
    return dct(x, norm="ortho")


def _emptied(design: Design) -> np.ndarray:
    """The share of each frequency that cleaning takes out."""
    nuisance = np.zeros((design.basis.shape[1] + 1, len(design.fit)))
    nuisance[:, design.fit] = np.c_[design.basis, np.full(len(design.basis), len(design.basis) ** -0.5)].T
    return np.square(_spectra(nuisance)).sum(0)


def _inverse_spectra(noise: np.ndarray, emptied: np.ndarray, tr: float) -> np.ndarray:
    """By the Yule-Walker equations.

    Cleaning has emptied the slowest frequencies, which would make the noise beside them seem weak, and pass
    for a response. So each estimate refills them for the next.
    """
    n = noise.shape[1]
    order = max(1, min(math.ceil(MEMORY / tr), n // 10, 40))
    angles = np.outer(np.arange(order + 1), np.pi / n * np.arange(n))
    to_covariance = np.cos(angles).T / n
    covariance = seen = np.square(_spectra(noise)) @ to_covariance
    seen[:, 0] += FLOOR * seen[:, 0] + LEAST_VARIANCE
    for _ in range(REFILLS):
        carried = np.linalg.solve(covariance[:, toeplitz(np.arange(order))], covariance[:, 1:, None])[..., 0]
        whitening = np.c_[np.ones(len(noise)), -carried]
        gain = np.square(whitening @ np.cos(angles)) + np.square(whitening @ np.sin(angles))
        inverse = gain / np.vecdot(whitening, covariance)[:, None]
        covariance = seen + (emptied / inverse) @ to_covariance
    return inverse
