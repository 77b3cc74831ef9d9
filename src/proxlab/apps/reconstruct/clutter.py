"""How much noise `general` should assume in the scan of an object that is wider than the image.

The details of what lies outside cross every view, and no image can explain them. They are mostly too smooth
to show in a view's roughness. From few views the model draws them as streaks, unless they count as noise.
"""

import math
from dataclasses import replace
from itertools import islice

from torch.nn.functional import avg_pool1d

from proxlab.apps.reconstruct.beam import merged_place
from proxlab.apps.reconstruct.general import General
from proxlab.apps.reconstruct.held_out import held_out_error
from proxlab.errors import DivergedError
from proxlab.problems.tomography import FOLDS, Tomography
from proxlab.solvers.base import last
from proxlab.solvers.imaging.stopping import Stopping
from proxlab.solvers.tuning import minimise

TRIAL_SIZE, TRIAL_STEPS = 384, 15
"""A trial only ranks factors, so it is binned to at most this size, and solved roughly."""
DOUBLINGS, TRUST = 3, 2 / 3
"""The factor goes this share of the way to the trial's best, which has fewer views and wants more."""
SPARSE = 1 / 6
"""Views for each pixel of the side. With more, the model does better as it is, whatever a trial says."""


def noise_factor_for(network: Stopping, probe: Tomography, negative: bool) -> float:
    """The multiple of the noise, from 1 up, that held-out views suggest for the network."""
    if not FOLDS <= probe.operator.views < SPARSE * probe.operator.size:
        return 1.0
    merged = math.ceil(probe.operator.size / TRIAL_SIZE)
    small, one = _binned(probe, merged), probe.x.new_ones(1)
    # Merged bins are rough with the object's details too, which must not count twice.
    same_noise = math.sqrt(probe.variance(one).mean() / merged / small.variance(one).mean())
    folds = small.folds(1)

    def error(factor: float) -> float:
        if factor < 1:
            return math.inf
        model = General(network=network, negative=negative, noise_factor=factor * same_noise)
        try:
            return held_out_error(folds, lambda known: last(islice(model.iterates(known), TRIAL_STEPS)))
        except DivergedError:
            return math.inf

    return round(minimise(error, 1.0, 2, DOUBLINGS) ** TRUST, 2)


def _binned(scan: Tomography, merged: int) -> Tomography:
    """With bins and pixels that are this many times as wide."""
    radon = scan.operator
    coarse = replace(
        radon,
        size=radon.size // merged,
        bins=radon.bins // merged,
        center=merged_place(radon.center, merged),
        source_distance=radon.source_distance and radon.source_distance / merged,
    )
    return Tomography(coarse, avg_pool1d(scan.x, merged))
