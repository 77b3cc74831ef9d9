"""Reading a scan's pieces from the array that their solutions overwrite, and joining those."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from proxlab.apps.deconvolve.estimate.detections import SAME_EVENT_SECONDS
from proxlab.apps.deconvolve.estimate.estimator import Estimate
from proxlab.apps.deconvolve.estimate.pieces import overlap_of
from proxlab.io.gaps import column_means
from proxlab.problems.deconvolution import Design


class Joints:
    """Pieces come in order, and each column of one is read before it is written."""

    def __init__(
        self,
        series: np.ndarray,
        detections: np.ndarray,
        design: Design,
        pieces: list[slice],
        scale: np.ndarray,
        flat: bool,
    ) -> None:
        """Activity is multiplied by `scale`. With `flat`, it is known to have no jumps."""
        self.series, self.detections, self.scale, self.tr = series, detections, scale, design.tr
        self.overlap, n_series = overlap_of(design) * (len(pieces) > 1), series.shape[1]
        self.spared = np.empty((self.overlap, n_series), series.dtype)
        """The BOLD that the last piece overwrote, and the next one needs."""
        self.level, self.had_long_blocks = np.zeros(n_series), np.zeros(n_series, bool)
        """Of the last piece. The level was added to its centred activity."""
        self.means: dict[int, np.ndarray] = {}
        """Of each piece, by its first frame, if nothing counts as drift."""
        if design.drift is None and self.overlap and not flat:
            whole = column_means(series, design.fit)
            for piece in pieces:
                mean = column_means(series[piece], design.fit[piece])
                self.means[piece.start] = np.where(mean != 0, mean - whole, 0) * scale

    def read(self, piece: slice, columns: np.ndarray) -> np.ndarray:
        """The BOLD of these columns, one a row."""
        x = self.series[piece, columns].T.astype(np.float64, order="C")
        if piece.start:
            x[:, : self.overlap] = self.spared[:, columns].T
        return x

    def write(self, piece: slice, columns: np.ndarray, estimate: Estimate) -> None:
        u, detections = estimate.u * self.scale[columns, None], estimate.detections
        self.spared[:, columns] = self.series[piece.stop - self.overlap : piece.stop, columns]
        if self.means:
            u += self.means[piece.start][columns, None]
        if piece.start:
            self._join(piece.start, columns, u, detections, estimate.has_long_blocks)
        self.series[piece, columns], self.detections[piece, columns] = u.T, detections.T
        self.had_long_blocks[columns] = estimate.has_long_blocks

    def _join(
        self, start: int, columns: np.ndarray, u: np.ndarray, detections: np.ndarray, long_blocks: np.ndarray
    ) -> None:
        """Gives u and `detections` the earlier piece's values up to a seam, in the middle of their overlap.

        A piece's mean is drift, so it goes on at the level of the last, unless long blocks link the two. The
        seam is where they are closest, and they are made to meet there. It keeps clear of events, which the
        two may put a frame apart. If nothing counts as drift, each piece keeps its own mean instead, and the
        seam may have a jump.
        """
        head, middle = slice(start, start + self.overlap), slice(self.overlap // 3, -(self.overlap // 3))
        earlier, earlier_events = self.series[head, columns].T, self.detections[head, columns].T
        apart = (earlier - u[:, : self.overlap])[:, middle]
        linked = (long_blocks | self.had_long_blocks[columns]) & (not self.means)
        distance = np.abs(apart - np.where(linked, apart.mean(1), self.level[columns])[:, None])
        busy = (earlier_events != 0) | (detections[:, : self.overlap] != 0)
        busy = maximum_filter1d(busy, 2 * max(round(SAME_EVENT_SECONDS / self.tr), 1) + 1, axis=1)
        seam = np.lexsort((distance, busy[:, middle]))[:, :1]
        if not self.means:
            self.level[columns] = np.take_along_axis(apart, seam, 1)[:, 0]
            u += self.level[columns, None]
        before = np.arange(self.overlap) < middle.start + seam
        np.copyto(u[:, : self.overlap], earlier, where=before)
        np.copyto(detections[:, : self.overlap], earlier_events, where=before)
