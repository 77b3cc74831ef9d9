"""The default lam: one for the whole scan, lowered while that clearly predicts held-out frames better.

Prediction alone would choose a far larger lam on most scans, because most voxels are noise, and would
flatten brief events in the few that respond. So the search starts at a lam that keeps them, and only
goes down. benchmarks/fmri_weight.py compares it with other rules.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from proxlab.fmri.design import TINY, Design

LAMS = (0.03, 0.015, 0.0075, 0.004)
CLEAR_GAIN = 0.03
"""The share by which the held-out error must fall."""
HELD_SECONDS = 4.0
"""Frames are held out in runs this long, or noise that is correlated in time would pass for signal."""
HELD_EVERY = 5
FOLDS = (0, 2)
SAMPLE = 32
"""Series in a fold."""
WINDOW = 600
"""Frames; a longer scan is judged on its middle."""


def choose_lam(design: Design, series: np.ndarray, columns: np.ndarray) -> float:
    """For the usable `columns` of `series`, which has shape (frames, series)."""
    errors = held_out_errors(design, series, columns, LAMS)
    for lam, (error, next_error) in zip(LAMS, pairwise(errors), strict=False):
        if not next_error < (1 - CLEAR_GAIN) * error:
            return lam
    return LAMS[-1]


def held_out_errors(
    design: Design, series: np.ndarray, columns: np.ndarray, lams: Sequence[float]
) -> Iterator[float]:
    """For each lam, the geometric mean over series of the squared error, so that all series count alike."""
    first = max(0, (len(series) - WINDOW) // 2)
    window = slice(first, first + WINDOW)
    design, runs = (
        design.within(window),
        np.arange(len(series[window])) // max(1, round(HELD_SECONDS / design.tr)),
    )
    inner = design.fit & (runs > 0) & (runs < runs[-1])
    sample = columns[np.linspace(0, len(columns) - 1, len(FOLDS) * SAMPLE).round().astype(int)]
    folds = [
        _fold_errors(design, held, series[window, np.unique(sample[place :: len(FOLDS)])].T, lams)
        for place, fold in enumerate(FOLDS)
        if (held := inner & (runs % HELD_EVERY == fold)).any() and (design.fit & ~held).sum() > held.sum()
    ]
    for errors in zip(*folds, strict=True) if folds else ([np.ones(1)] for _ in lams):
        yield float(np.exp(np.log(np.concatenate(errors) + TINY).mean()))


def _fold_errors(
    design: Design, held: np.ndarray, x: np.ndarray, lams: Sequence[float]
) -> Iterator[np.ndarray]:
    rest, u = design.without(held), None
    x = x - x[:, rest.fit].mean(1, keepdims=True, dtype=np.float64)
    carry_over = rest.nuisance[held] @ np.linalg.pinv(rest.nuisance[rest.fit], rcond=1e-7)
    for lam in lams:
        u = rest.solve(x, lam, near=u).u
        residual = x - u @ design.response.T
        yield np.square(residual[:, held] - residual[:, rest.fit] @ carry_over.T).sum(1)
