"""A fan's angle and its sense of rotation, from the rays that a scan of over 180° measures twice.

The ray at the angle γ from the central one comes back 180° − 2γ later, at −γ. Parallel rays all have
γ = 0. Two rays along one line are called twins here: each is a held-out measurement of the other.
A `source` is a distance in bins, or None for a parallel beam. A negative one turns the other way.
"""

import math

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from proxlab.apps.reconstruct.axis import estimates, sketch_for_axes
from proxlab.apps.reconstruct.beam import merged_place
from proxlab.apps.reconstruct.mirror import best_mirror, opposite_errors
from proxlab.apps.reconstruct.sketch import CLEARLY, FEWEST_VIEWS, SHORT, in_cells, is_limited, spread
from proxlab.apps.reconstruct.turn import Turn, ray_angles
from proxlab.ops.radon.filters import is_full_turn

HALF_ANGLES = np.geomspace(1, 40, 14)
"""The fans that are tried: degrees from the central ray to the detector's end."""
SAME_FAN = 1.3
"""A fan within this factor of the given one, about a step of those trials, is no rival."""
CELLS, MOST_VIEWS = 128, 120
FEWEST_RAYS = 100
"""Two beams are compared only if this many rays have a twin in both."""
AVERAGED = 6.0
"""Views are averaged over this many degrees."""
ALL_ROUND = 0.9
"""On a full turn every ray has a twin, so this ratio of squared differences is already beyond chance."""


def other_fan(x: np.ndarray, degrees: np.ndarray, center: float, source: float | None) -> float | None:
    """The whole angle of a beam in which twins agree clearly better than in the given one; 0 if parallel."""
    if np.ptp(degrees) <= 180:
        return None
    twins, reach = Twins(x, degrees), x.shape[1] / 2
    if source is None:  # the axis was found for a parallel beam, by means that a fan may mislead
        center = twins.mirror
    given, ours = twins.squares(center, source), fan_angle(x.shape[1], source)
    ratios = {}
    for half_angle in (0, *HALF_ANGLES, *-HALF_ANGLES):
        if not ours / SAME_FAN <= 2 * abs(half_angle) <= ours * SAME_FAN:
            rival = reach / math.tan(math.radians(half_angle)) if half_angle else None
            ratios[half_angle] = twins.ratio(twins.squares(center, rival), given)
    best = min(ratios, key=ratios.__getitem__)
    return 2 * abs(float(best)) if ratios[best] < CLEARLY**2 else None


def fan_angle(bins: int, source: float | None) -> float:
    """In degrees, across the detector."""
    return 2 * float(ray_angles(np.array(bins / 2), source))


def turns_backwards(x: Tensor, degrees: np.ndarray, source: float) -> bool:
    """Whether a fan's sinograms (slices, views, bins) clearly fit the negated angles better."""
    if len(degrees) < FEWEST_VIEWS or is_limited(degrees, SHORT):
        return False
    given, negated = (_axis_for(x, angles, source) for angles in (degrees, -degrees))
    if np.ptp(degrees) > 180:
        twins = Twins(x.mean(0).numpy(), degrees)
        forwards, backwards = twins.squares(given, source), twins.squares(negated, -source)
        if is_full_turn(torch.from_numpy(np.radians(degrees))):
            return twins.ratio(backwards, forwards) < ALL_ROUND
        if min(ratios := (twins.ratio(backwards, forwards), twins.ratio(forwards, backwards))) < CLEARLY**2:
            return ratios[0] < ratios[1]
    sketch = sketch_for_axes(x, degrees, source)
    theirs = sketch.error(-degrees, negated)
    # The gain must come from the sense, not from its axis.
    return all(sketch.beats(theirs, sketch.error(degrees, center)) for center in {given, negated})


def _axis_for(x: Tensor, degrees: np.ndarray, source: float) -> float:
    """A quick estimate, or the detector's middle if that is within its doubt."""
    middle = (x.shape[-1] - 1) / 2
    found = estimates(x, degrees, source)
    return found[0].center if found and abs(found[0].center - middle) > found[0].doubt else middle


class Twins:
    """Of one sinogram (views, bins). Centres and sources are in its own bins."""

    def __init__(self, x: np.ndarray, degrees: np.ndarray) -> None:
        self.width = math.ceil(x.shape[1] / CELLS)
        order = np.argsort(degrees, kind="stable")
        x, degrees = in_cells(x, CELLS)[order], degrees[order]
        self.mirror = merged_place(best_mirror(opposite_errors(x, degrees)[0]), 1 / self.width)
        # Noise would hide a faint object's disagreement, so neighbouring views and cells are averaged.
        window = max(1, int(AVERAGED * len(degrees) / np.ptp(degrees)))
        x, degrees = (sliding_window_view(each, window, 0).mean(-1) for each in (x, degrees))
        x = np.pad(x, [(0, 0), (1, 1)], "edge")
        x = (x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]) / 4
        views = spread(degrees, MOST_VIEWS)
        self.turn, self.x, self.degrees = Turn(x, degrees, AVERAGED), x[views], degrees[views]
        self.floor = 1e-6 * np.mean(x**2)  # without noise, a round object agrees to rounding error in any fan

    def squares(self, center: float, source: float | None) -> np.ndarray:
        """Each ray's squared difference from its twin, or NaN if it has none."""
        center, cells = merged_place(center, self.width), np.arange(self.x.shape[1])
        later = 180 - 2 * ray_angles((cells - center) * self.width, source)
        places = 2 * center - cells
        differences = self.x - self.turn.at(self.degrees[:, None] + later, places)
        differences[:, (places < 0) | (places > cells[-1])] = np.nan
        # What a column shows all the way round is a stripe or a tilt. A shorter arc's mean is NaN.
        return (differences - np.nan_to_num(differences.mean(0))) ** 2

    def ratio(self, theirs: np.ndarray, ours: np.ndarray) -> float:
        """Of two beams' mean `squares`, on the rays that have a twin in both; 1 if that tells nothing."""
        shared = np.isfinite(theirs + ours)
        if shared.sum() < FEWEST_RAYS:
            return 1.0
        error = theirs[shared].mean()
        # Twins must agree better than two views at random, whose squared difference is twice the variance.
        if error >= self.x[:, shared.any(0)].var(0).mean():
            return 1.0
        return float((error + self.floor) / (ours[shared].mean() + self.floor))
