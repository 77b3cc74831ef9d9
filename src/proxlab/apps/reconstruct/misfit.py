"""How well a finished image explains its sinogram."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import avg_pool1d

from proxlab.apps.reconstruct.sketch import spread
from proxlab.ops.radon import Radon
from proxlab.ops.radon.noise import noise_variance, root_mean_square
from proxlab.problems.tomography import Tomography

USUAL_MAX_MISFIT = 0.03
"""Of the signal. Measured scans that reconstruct well stay under it, rings and beam hardening included."""
WIDER = 3
"""An object that is wider than the image is allowed this many times that: its outside is only estimated."""
NOISE_MULTIPLE = 2
CUT_OFF = 0.25
"""An object is cut off if most views still have this share of their peak at the detector's far end."""
MOST_VIEWS = 180
"""An image is judged on no more views than this."""
CELLS = 32
"""The verdict looks at no more cells than this across the detector: FBP blurs finer details on purpose."""


def judged(
    problem: Tomography, u: Tensor, tolerance: float, length: float
) -> tuple[list[dict[str, Any]], Tensor]:
    """Each slice's misfit and noise, as root mean squares times `length`, and whether it fits.

    It fits if its misfit, averaged in cells, is within twice the noise or within `tolerance`. A slice that is
    cut off and was not continued, as the few that stood for its stack were not cut off, never fits.
    The residuals come second, also times `length`, with their views in the order of the angles.
    """
    views, radon = _judged_views(problem.operator)
    x = problem.x[:, views]
    residual = radon(u) - x
    misfit = root_mean_square(residual) * length
    noise = noise_variance(x).mean((1, 2)).sqrt() * length
    cell = math.ceil(radon.bins / min(CELLS, radon.views / 2))
    broad = root_mean_square(avg_pool1d(residual, cell)) * length
    allowed = (NOISE_MULTIPLE * noise).clamp(min=tolerance)
    far_end = x[..., 0 if radon.center > (radon.bins - 1) / 2 else -1].median(1).values
    fits = (broad <= allowed) & (far_end <= CUT_OFF * x.amax((1, 2)) + allowed / length)
    verdicts = [
        {"misfit": float(misfit[i]), "noise": float(noise[i]), "fits": bool(fits[i])} for i in range(len(u))
    ]
    return verdicts, residual[:, radon.angles.argsort(stable=True)] * length


@lru_cache(maxsize=1)
def _judged_views(radon: Radon) -> tuple[np.ndarray | slice, Radon]:
    """Their projector is kept, since setting one up takes longer than using it."""
    if radon.views <= MOST_VIEWS:
        return slice(None), radon
    views = spread(radon.angles.numpy(), MOST_VIEWS)
    return views, replace(radon, angles=radon.angles[views])
