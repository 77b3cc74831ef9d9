"""The default lam: one for the whole scan, lowered while that clearly predicts held-out frames better.

Prediction alone would choose a far larger lam on most scans, because most voxels are noise, and would
flatten brief events in the few that respond. So the search starts at a lam that keeps them, and only
goes down.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from proxlab.apps.deconvolve.estimate.certified import Deconvolver
from proxlab.apps.deconvolve.estimate.held_out import folds_of, prediction_errors
from proxlab.io.gaps import bridged
from proxlab.ops.arrays import evenly
from proxlab.problems.deconvolution import TINY, Design
from proxlab.problems.passband import UNFILTERED

LAMS = (0.03, 0.015, 0.0075, 0.004)
CLEAR_GAIN = 0.03
"""The share by which the held-out error must fall."""
FOLDS = (0, 2)
SAMPLE = 32
"""Series in a fold."""
WINDOW = 600
"""Frames; a longer scan is judged on its middle."""


def choose_lam(design: Design, series: np.ndarray, columns: np.ndarray) -> float:
    """For the usable `columns` of `series`, which has shape (frames, series)."""
    if design.passband != UNFILTERED:  # filtered noise predicts its held-out frames too
        return LAMS[0]
    errors = errors_by_lam(design, series, columns, LAMS)
    for lam, (error, next_error) in zip(LAMS, pairwise(errors), strict=False):
        if not next_error < (1 - CLEAR_GAIN) * error:
            return lam
    return LAMS[-1]


def errors_by_lam(
    design: Design, series: np.ndarray, columns: np.ndarray, lams: Sequence[float]
) -> Iterator[float]:
    """For each lam, the geometric mean over series of the squared error, so that all series count alike."""
    first = max(0, (len(series) - WINDOW) // 2)
    window = slice(first, first + WINDOW)
    design = design.within(window)
    sample = evenly(columns, len(FOLDS) * SAMPLE, repeat=True)  # so that every fold gets a few series too
    folds = [
        _fold_errors(design, held, series[window, np.unique(sample[place :: len(FOLDS)])].T, lams)
        for place, held in enumerate(folds_of(design, FOLDS))
    ]
    for errors in zip(*folds, strict=True) if folds else ([np.ones(1)] for _ in lams):
        yield float(np.exp(np.log(np.concatenate(errors) + TINY).mean()))


def _fold_errors(
    design: Design, held: np.ndarray, x: np.ndarray, lams: Sequence[float]
) -> Iterator[np.ndarray]:
    rest, u = design.without(held), None
    x = rest.centred(bridged(x))  # a design for each series' own gaps would cost more than it is worth here
    for lam in lams:
        u = Deconvolver(rest, lam)(rest.clean(x), near=u).u
        yield prediction_errors(rest, held, x - design.convolved(u))
