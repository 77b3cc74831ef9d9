"""Noticing that a stack which was taken for sinograms holds projections."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from proxlab.apps.reconstruct.axis import find_axis
from proxlab.apps.reconstruct.misfit import USUAL_MAX_MISFIT
from proxlab.apps.reconstruct.scan import Scan
from proxlab.apps.reconstruct.sketch import relative_misfit
from proxlab.apps.reconstruct.slices import Slices
from proxlab.errors import InputError, require

FAR_BETTER = 0.5
"""The two readings are different data, so the rival must halve the misfit."""


def require_layout(x: Tensor, degrees: np.ndarray, center: float, as_projections: Callable[[], Scan]) -> None:
    """Refuse if images fit the stack far better when it is read as projections.

    Held-out views cannot decide this, since slices that are alike predict each other in either reading.
    """
    ours = relative_misfit(x, degrees, center)
    if ours <= USUAL_MAX_MISFIT:
        return
    try:
        scan = as_projections()
        other, usable = Slices(scan, None, corrections=True).probes()
    except InputError:  # the angles or the flat field rule that reading out
        return
    angles = scan.angles[usable]
    require(
        relative_misfit(other, angles, find_axis(other, angles).center) > FAR_BETTER * ours,
        "the stack's first axis seems to be views: set layout=projections, or layout=sinograms to insist",
    )
