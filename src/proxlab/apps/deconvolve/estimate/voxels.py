"""The solution of a whole scan, filled in as its series are solved."""

from functools import cached_property
from typing import Any

import numpy as np
from tqdm import tqdm

from proxlab.apps.deconvolve.estimate.estimator import Estimator, chunks
from proxlab.apps.deconvolve.estimate.held_out import held_out_errors
from proxlab.apps.deconvolve.estimate.joints import Joints
from proxlab.apps.deconvolve.estimate.pieces import pieces_of
from proxlab.apps.deconvolve.estimate.searches import Searches
from proxlab.io.gaps import bridged, column_means
from proxlab.ops.arrays import evenly
from proxlab.problems.deconvolution import TINY, Design
from proxlab.problems.passband import UNFILTERED

SAMPLE = 4000
"""How many series stand for the scan, in the search for shared responses."""


class Voxels:
    """The solution for each column of the scan's series; zero in the columns that were skipped."""

    def __init__(
        self, series: np.ndarray, columns: np.ndarray, shown: np.ndarray, design: Design, percent: bool
    ) -> None:
        """`series` becomes `activity` without a copy: each of `columns` is overwritten when it is solved."""
        n_series = series.shape[1]
        series[:, np.setdiff1d(np.arange(n_series), columns, assume_unique=True)] = 0
        self.activity, self.columns, self.design = series, columns, design
        self.detections = np.zeros(series.shape, np.int8)
        # The baseline is kept apart: added to the activity, it would round small changes away in float32.
        self.baseline, self.gain, self.gap, self.scale = np.zeros((4, n_series))
        mean = column_means(series, design.fit)
        self.scale[columns] = 100 / mean[columns] if percent else 1
        self.baseline[:] = 0 if percent else mean
        self.shown = shown
        """The columns that the report draws, in order."""
        self.bold = series[:, shown].T.copy()
        """Their centred series, NaN where a value is missing."""
        self.bold -= mean[shown, None]
        self.bold *= self.scale[shown, None]
        self.estimators: list[tuple[slice, Estimator]] = []
        """Of each piece."""

    def solve(self, lam: float, independent: bool, progress: bool) -> None:
        pieces, columns = pieces_of(self.design), self.columns
        joints = Joints(self.activity, self.detections, self.design, pieces, self.scale, flat=lam >= 1)
        total, searches = len(columns) * len(pieces), Searches(self.design, len(pieces))
        with tqdm(total=total, unit=" series", desc="Deconvolving", disable=not progress) as bar:
            for piece in pieces:
                design = self.design.within(piece)
                if not _alike(design, searches.design):
                    searches = Searches(design, len(pieces))
                estimator, design = Estimator(searches, lam), searches.design
                if not independent:
                    sample = design.centred_around_gaps(joints.read(piece, evenly(columns, SAMPLE)))
                    estimator = estimator.informed_by(design.centred(bridged(sample)))
                for chunk in (columns[part] for part in chunks(len(columns), len(design.fit))):
                    estimate = estimator(design.centred_around_gaps(joints.read(piece, chunk)))
                    joints.write(piece, chunk, estimate)
                    self.gain[chunk] = np.maximum(self.gain[chunk], estimate.gain)
                    self.gap[chunk] = np.maximum(self.gap[chunk], estimate.gap)
                    bar.update(len(chunk))
                self.estimators.append((piece, estimator.under(design)))  # without its matrices
        if len(pieces) > 1:
            self.activity -= column_means(self.activity, self.design.fit)

    @property
    def lam(self) -> np.ndarray:
        lam = np.zeros(len(self.gap))
        lam[self.columns] = self.estimators[0][1].lam if self.estimators else 0
        return lam

    @cached_property
    def explained(self) -> np.ndarray:
        """The share of variance predicted in held-out frames. It costs more solving: NaN unless `shown`."""
        errors = sum(held_out_errors(estimator, self.bold[:, piece]) for piece, estimator in self.estimators)
        explained = np.full(len(self.gap), np.nan)
        explained[self.shown] = 1 - np.divide(*errors) if self.estimators else 0  # type: ignore[misc]
        if self.design.passband != UNFILTERED:  # then held-out frames follow from their neighbours
            bold, fitted, _ = self.curves(self.shown)
            in_fit = 1 - np.nanvar(bold - fitted, axis=1) / (np.nanvar(bold, axis=1) + TINY)
            explained[self.shown] = np.minimum(explained[self.shown], in_fit)
        return explained

    def curves(self, columns: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For some of the `shown` columns: BOLD less its mean and nuisance, the fit and the activity."""
        bold, activity = self.bold[np.searchsorted(self.shown, columns)], self.activity[:, columns].T
        fitted, cleaned = self.design.convolved(activity), np.full(bold.shape, np.nan)
        for design, rows in self.design.by_gaps(bold):
            counted = np.ix_(rows, design.fit)
            cleaned[counted] = fitted[counted] + design.with_trends().clean(bold[rows] - fitted[rows])
        return cleaned, fitted, activity


def _alike(one: Design, other: Design) -> bool:
    """For two pieces of one scan."""
    return np.array_equal(one.fit, other.fit) and np.array_equal(one.confounds, other.confounds)
