"""Judging a fit by frames that it has not seen."""

from collections.abc import Iterable

import numpy as np

from proxlab.apps.deconvolve.blas import one_blas_thread
from proxlab.apps.deconvolve.estimate.estimator import Estimator, chunks
from proxlab.problems.deconvolution import TINY, Design

HELD_SECONDS = 4.0
"""Frames are held out in runs this long, or noise that is correlated in time would pass for signal."""
N_FOLDS = 5
FEW_SERIES, FEW_FRAMES = 1000, 600
"""Up to this size every fold is held out in turn; beyond it only one, as each costs another solution."""


def folds_of(design: Design, folds: Iterable[int]) -> list[np.ndarray]:
    """The frames that each fold holds out: every fifth run, but never the first or the last."""
    runs = np.arange(len(design.fit)) // max(1, round(HELD_SECONDS / design.tr))
    inner = design.fit & (runs > 0) & (runs < runs[-1])
    held_out = [inner & (runs % N_FOLDS == fold) for fold in folds]
    return [held for held in held_out if 0 < held.sum() < (design.fit & ~held).sum()]


def prediction_errors(rest: Design, held: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Each row's squared error on the `held` frames, less the nuisance that the `rest` predict there."""
    carry_over = rest.nuisance[held] @ np.linalg.pinv(rest.nuisance[rest.fit], rcond=1e-7)
    return np.square(residual[:, held] - residual[:, rest.fit] @ carry_over.T).sum(1)


@one_blas_thread
def held_out_errors(estimator: Estimator, bold: np.ndarray) -> np.ndarray:
    """(2, series): each row's squared error on held-out frames, with its activity and without any.

    Each row is solved again without those frames, and without `spatial`. The shared responses stay as they
    were found on all frames, which flatters a scan of five series by up to 0.03, and none of twenty.
    """
    small = len(bold) <= FEW_SERIES and bold.shape[1] <= FEW_FRAMES
    errors = np.full((2, len(bold)), TINY)
    bold = estimator.design.centred_around_gaps(bold.astype(np.float64))
    for design, rows in estimator.design.by_gaps(bold):
        every_fold = small and design is estimator.design
        for held in folds_of(design, range(N_FOLDS) if every_fold else [N_FOLDS // 2]):
            rest = design.without(held)
            blind = estimator.under(rest)
            for part in (rows[chunk] for chunk in chunks(len(rows), bold.shape[1])):
                x = rest.centred(bold[part])
                left = rest.centred(x - design.convolved(blind(x, detect=False).u))
                errors[:, part] += [prediction_errors(rest, held, residual) for residual in (left, x)]
    return errors
