"""A long scan in overlapping pieces, so that time and memory grow only in proportion to its frames."""

import math
from itertools import pairwise

import numpy as np

from proxlab.problems.deconvolution import Design

PIECE_SECONDS, FEWEST_FRAMES, MOST_FRAMES = 400.0, 500, 1000
"""A piece lasts about this long, within these frames. A scan of up to one and a half pieces stays whole."""
FEWEST_SECONDS = 120.0
"""At any TR, a piece is longer than the overlap."""
OVERLAP_SECONDS = 96.0
"""Pieces are joined in the middle third of this, so each sees a whole response to either side."""


def cores_of(design: Design) -> list[slice]:
    """They cover the scan without overlap, and hold equally many frames that count."""
    counted = np.flatnonzero(design.fit)
    frames = max(min(PIECE_SECONDS / design.tr, MOST_FRAMES), FEWEST_FRAMES, FEWEST_SECONDS / design.tr)
    count = math.ceil(len(counted) / frames - 0.5)
    starts = [int(part[0]) for part in np.array_split(counted, max(count, 1))[1:]]
    cores = [slice(*ends) for ends in pairwise([0, *starts, len(design.fit)])]
    # Very many confounds may leave a piece too few degrees of freedom.
    return (
        cores
        if all(design.within(core).has_enough_freedom for core in cores)
        else [slice(0, len(design.fit))]
    )


def overlap_of(design: Design) -> int:
    """In frames: an even number."""
    return 2 * math.ceil(OVERLAP_SECONDS / 2 / design.tr)


def pieces_of(design: Design) -> list[slice]:
    margin, n = overlap_of(design) // 2, len(design.fit)
    return [slice(max(core.start - margin, 0), min(core.stop + margin, n)) for core in cores_of(design)]
