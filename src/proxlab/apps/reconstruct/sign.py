"""Whether a scan's image may go below 0, as in phase contrast or a difference of two scans."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from proxlab.apps.reconstruct.cleaning import Cleaned
from proxlab.apps.reconstruct.sketch import FEWEST_VIEWS, Sketch, is_limited
from proxlab.errors import require
from proxlab.ops.radon.filters import streak_free_image

CELLS = 128
STEPS = 40
"""Twice a usual sketch's: keeping values above 0 slows TV down, which must not count against that bound."""
INVERTED = 0.8
"""A sinogram is negative throughout if its sum is under minus this share of its absolute sum."""
DEEP = 0.04
"""A dip below 0 counts from this share of the brightest value. Ringing and stale flat fields dip less."""


def require_not_inverted(x: Tensor) -> None:
    """An image that is negative throughout is more often a logarithm without its minus sign."""
    require(
        x.sum() >= -INVERTED * x.abs().sum(),
        "the line integrals are negative: check their sign, flat= and dark=, or set negative=true to insist",
    )


def has_negative_values(
    slices: Iterable[Cleaned], degrees: np.ndarray, center: float, source: float | None
) -> bool:
    """The slice that dips lowest decides for the stack: does it predict held-out views better unbounded?"""
    if is_limited(degrees):  # held-out views say nothing of the missing wedge, where the bound helps most
        return False
    lowest, brightest, suspect, radon = math.inf, 0.0, None, None
    for piece in slices:
        x, angles = torch.from_numpy(piece.x[piece.usable])[None], degrees[piece.usable]
        sketch = Sketch(x, angles, CELLS, STEPS, source=source)
        problem = sketch.problem(angles, center)
        if radon is None or not radon.equals(problem.operator):  # a projector keeps its matrix
            radon = problem.operator
        low, high = _range(streak_free_image(radon, problem.x))
        brightest = max(brightest, high)
        if low < lowest:
            lowest, suspect = low, (sketch, angles)
    if suspect is None or lowest >= -DEEP * brightest:
        return False
    sketch, angles = suspect
    # FBP's ripples are negative too. TV has none.
    if _range(sketch.image(sketch.problem(angles, center), negative=True))[0] >= -DEEP * brightest:
        return False
    return len(angles) >= FEWEST_VIEWS and sketch.beats(
        sketch.error(angles, center, negative=True), sketch.error(angles, center, negative=False)
    )


def _range(image: Tensor) -> tuple[float, float]:
    """Over patches of 3×3 pixels, inside the circle that the detector's far end sweeps."""
    patches = avg_pool2d(image, 3, 1)[0]
    radius = torch.linspace(-1, 1, len(patches))
    inside = patches[radius[:, None] ** 2 + radius**2 < 1]
    return float(inside.min()), float(inside.max())
