"""How the rays that measure one line share its weight in filtered back-projection.

No function here reads a tensor's value, so none waits for a GPU.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from proxlab.ops.radon.strips import Strips

TURN = 2 * math.pi
HOLE_STEPS, SMALLEST_HOLE = 3, math.radians(5)
"""A gap between views ends an arc if it is wider than so many usual steps, and than this angle."""
TAPER = math.radians(30)
"""Over this angle from an arc's end, its views hand their weight to the rays that oppose them."""
REPEAT = 0.1
"""Views nearer to each other than this share of the mean step make no step."""
SAME_DIRECTION = 1e-7
"""In radians. Such views count equally, so that every exposure lowers the noise."""


def view_gaps(angles: Tensor, period: float = math.pi) -> tuple[Tensor, Tensor]:
    """The gap from each direction to the next around `period`, and the views in that order."""
    directions, order = (angles % period).sort(stable=True)
    return directions.diff(append=directions[:1] + period), order


def view_spans(angles: Tensor) -> Tensor:
    """The part of the half circle that each view stands for; opposite and repeated views share theirs."""
    gaps, order = view_gaps(angles)
    most = 4 * math.pi / len(angles)
    # The views beside a missing wedge stand for one step, as in `ray_spans`, or they would draw streaks.
    wedges = gaps > 2 * most
    gaps = torch.where(wedges, _usual_step(gaps, math.pi), gaps)
    spans = _halves(gaps).clamp(max=most)
    return (spans * math.pi / spans.sum())[order.argsort()]


def ray_spans(radon: Strips) -> Tensor:
    """The angle that each ray stands for, (views, bins), for either beam, any arcs and any offset.

    The ray at γ in the view at θ lies on one line with the ray at −γ in the view at θ + π − 2γ. The two
    share a weight of 1, and hand it over smoothly before the end of an arc or of the detector cuts one off.
    On a short scan this does the work of Parker's weights.
    """
    spans, trust = _arcs(radon.angles)
    angles, shares = radon.angles[:, None], _detector_shares(radon)
    fan_angles = 0 if radon.source_distance is None else ray_slopes(radon).atan()
    own = trust(angles)
    weights = own * shares / (own * shares + trust(angles + math.pi - 2 * fan_angles) * (1 - shares))
    # As in `view_spans`, a limited arc stands for the whole half circle, which keeps the image's mean.
    through_axis = own / (own + trust(angles + math.pi))
    return weights * (spans * math.pi / (spans * through_axis).sum())


def ray_slopes(radon: Strips) -> Tensor:
    """For each bin, tan γ: γ is the angle from the ray through the axis."""
    return _from_axis(radon) * (radon.bin_width * radon.vergence)


def offset_and_overlap(radon: Strips) -> tuple[float, float]:
    """In bins: from the detector's middle to the axis, and from the axis to the nearer end.

    The offset is 0 if it is too small to matter, or if the axis misses the detector.
    """
    offset = radon.center - (radon.bins - 1) / 2
    overlap = radon.bins / 2 - abs(offset)
    return offset if abs(offset) >= 1 and overlap > 0 else 0, overlap


def _halves(gaps: Tensor) -> Tensor:
    """For each view in order, half of the gap on either side."""
    direction = (gaps.roll(1) > SAME_DIRECTION).cumsum(0)

    def total(values: Tensor) -> Tensor:
        return values.new_zeros(len(gaps) + 1).index_add_(0, direction, values)[direction]

    return total((gaps + gaps.roll(1)) / 2) / total(torch.ones_like(gaps))


def _usual_step(gaps: Tensor, period: float) -> Tensor:
    """The mean gap, but for the widest and those between repeated views."""
    covered = (period - gaps.max()).clamp(min=1e-6)
    return covered / ((gaps > REPEAT * covered / len(gaps)).sum() - 1).clamp(min=1)


def _from_axis(radon: Strips) -> Tensor:
    return torch.arange(radon.bins, dtype=radon.angles.dtype, device=radon.angles.device) - radon.center


def _detector_shares(radon: Strips) -> Tensor:
    """Each bin's share against its mirror image about the axis: 1 if that is off the detector."""
    offset, overlap = offset_and_overlap(radon)
    towards_near_end = _from_axis(radon) * math.copysign(1, offset)
    if not offset:
        return torch.full_like(towards_near_end, 0.5)
    handover = min(overlap, 2 * abs(offset))
    handed = ((towards_near_end.abs() - overlap + handover) / handover).clamp(0, 1)
    return (1 - towards_near_end.sign() * torch.sin(handed * math.pi / 2)) / 2


def _arcs(angles: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The angle that each view stands for, (views, 1), and a window: 1 well within an arc, 0 outside all."""
    gaps, order = view_gaps(angles, TURN)
    step = _usual_step(gaps, TURN)
    holes = gaps > (HOLE_STEPS * step).clamp(min=SMALLEST_HOLE)
    spans = _halves(torch.where(holes, step, gaps))[order.argsort()]
    # Three turns, so that an arc may run through 0. Each view gets the two ends of its arc.
    directions = torch.cat([angles[order] % TURN + turns * TURN for turns in (-1, 0, 1)])
    holes, midpoints = holes.repeat(3), directions + gaps.repeat(3) / 2
    starts = (directions - step / 2).masked_fill(~holes.roll(1), -math.inf).cummax(0).values
    ends = (directions + step / 2).masked_fill(~holes, math.inf).flip(0).cummin(0).values.flip(0)

    def trust(at: Tensor) -> Tensor:
        at = at % TURN
        nearest = torch.searchsorted(midpoints, at)
        within = torch.minimum(at - starts[nearest], ends[nearest] - at)
        return torch.sin((within / TAPER).clamp(0, 1) * (math.pi / 2)) ** 2

    return spans[:, None], trust
