"""Least squares for many series at once, each in its own correlated noise."""

from typing import NamedTuple

import numpy as np

from proxlab.apps.deconvolve.estimate.pieces import cores_of
from proxlab.apps.deconvolve.estimate.spectra import spectra_of
from proxlab.problems.deconvolution import TINY, Design

RIDGE = 1e-6
"""It settles the heights of trial types that cannot be told apart."""
FLOOR = 0.1
"""The noise gains this share of its series' power, or the bands that a filter has emptied would decide."""


class Fit(NamedTuple):
    heights: np.ndarray
    """(series, regressors)"""
    share: np.ndarray
    """How much of each whitened series they explain."""


class Pieces:
    """The spectra of a scan's pieces, side by side. Those of a whole long scan would need too much memory."""

    def __init__(self, design: Design) -> None:
        self.cores = cores_of(design)
        self.spectra = [spectra_of(design.within(core)) for core in self.cores]
        self.degrees = sum(spectra.degrees.sum() for spectra in self.spectra)

    def cosines(self, x: np.ndarray, modelled: bool = False) -> np.ndarray:
        """Of each row of x, less its nuisance. `modelled` rows first go through the scan's filter."""
        cosines = []
        for spectra, core in zip(self.spectra, self.cores, strict=True):
            rows = spectra.design.centred(x[:, core])
            cosines.append(
                spectra.cosines(spectra.through_filter(rows) if modelled else rows)[:, : spectra.count]
            )
        return np.hstack(cosines)

    def variances(self, x: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the cosines of the noise in x: the variance of each, and each row's mean log variance."""
        ends = np.cumsum([spectra.count for spectra in self.spectra])
        floor = FLOOR * np.square(x).mean(1, keepdims=True)
        variances, logs = [], np.zeros(len(noise))
        for spectra, cosines in zip(self.spectra, np.split(noise, ends[:-1], axis=1), strict=True):
            # Here, activity that does not follow the task is noise too.
            models = np.vstack([spectra.noises, spectra.filtered, spectra.with_activity[0]])
            in_bands = spectra.variances(spectra.power(cosines) + floor * spectra.degrees, models)
            variances.append(in_bands[:, spectra.band_of[: spectra.count]])
            logs += np.log(in_bands) @ spectra.degrees
        return np.hstack(variances), logs / self.degrees


class Regression:
    """Each cosine is weighted by the inverse of the series' noise there (Whittle's likelihood)."""

    def __init__(self, x: np.ndarray, noise: np.ndarray, pieces: Pieces) -> None:
        """`x`, `noise` and the regressors are rows of `pieces.cosines`."""
        variances, self.log_variance = pieces.variances(x, noise)
        self.weights, self.weighted = 1 / variances, x / variances
        self.total = np.vecdot(self.weighted, x) + TINY

    def __call__(self, regressors: np.ndarray) -> Fit:
        pull, k = self.weighted @ regressors.T, len(regressors)
        products = (regressors[:, None] * regressors).reshape(k * k, -1)
        gram = (self.weights @ products.T).reshape(-1, k, k)
        gram += (RIDGE * np.linalg.trace(gram) + TINY)[:, None, None] * np.eye(k)
        heights = np.linalg.solve(gram, pull[..., None])[..., 0]
        return Fit(heights, np.vecdot(heights, pull) / self.total)
