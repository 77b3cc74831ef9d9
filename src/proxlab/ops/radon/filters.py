"""Filtered back-projection and its parts."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from proxlab.ops.radon import Radon

WINDOWS: dict[str, Callable[[Tensor], Tensor]] = {
    "ramp": torch.ones_like,
    "shepp_logan": torch.sinc,
    "cosine": lambda f: torch.cos(math.pi * f),
    "hann": lambda f: torch.cos(math.pi * f) ** 2,
}
"""Each is a function of the frequency in cycles a bin, up to ½."""
FULL_TURN_GAP = math.radians(30)
"""Views that leave no wider gap around the circle make a full turn."""


def filtered_back_projection(radon: Radon, x: Tensor, window: str = "hann", cutoff: float = 1.0) -> Tensor:
    """The window ends at `cutoff` times the detector's Nyquist frequency."""
    radon, weights, margins = _weighting(radon)
    x = pad(x * weights.to(x), margins)
    length = 2 ** math.ceil(math.log2(2 * radon.bins))
    # Sampling the ramp in space, not in frequency, keeps the mean value right.
    lag = torch.fft.fftfreq(length, 1 / length, dtype=x.dtype, device=x.device).round()
    kernel = torch.where(lag == 0, 0.25, -(lag % 2) / (math.pi * lag) ** 2)
    f = torch.fft.rfftfreq(length, dtype=x.dtype, device=x.device) / cutoff
    response = torch.fft.rfft(kernel).real * WINDOWS[window](f) * (f <= 0.5)
    if x.numel():  # the FFT refuses an empty batch
        x = torch.fft.irfft(torch.fft.rfft(x, length) * response, length)[..., : radon.bins]
    # The ramp needs 1/bin_width, which the adjoint's entries already hold.
    return radon.adjoint(x)


def streak_free_image(radon: Radon, x: Tensor) -> Tensor:
    """FBP with only the frequencies that this many views sample without streaks."""
    return filtered_back_projection(radon, x, cutoff=min(1.0, 2 * radon.views / radon.size))


@lru_cache(maxsize=4)
def _weighting(radon: Radon) -> tuple[Radon, Tensor, tuple[int, int]]:
    """The detector to filter on, each ray's weight, and the bins that the detector gains at its two ends.

    A full turn about an offset axis measures the lines near the axis twice, and the others once. Two rays
    on one line share a weight of 1, and hand it over smoothly before the detector's near end cuts one off.
    On any arc the filter spreads values past that end, so the detector is extended to reach as far on both
    sides.
    """
    offset = radon.center - (radon.bins - 1) / 2
    overlap = radon.bins / 2 - abs(offset)
    if abs(offset) < 1 or overlap <= 0:
        return radon, view_spans(radon.angles)[:, None], (0, 0)
    added = math.ceil(2 * abs(offset))
    margins = (0, added) if offset > 0 else (added, 0)
    extended = replace(radon, bins=radon.bins + added, center=radon.center + margins[0])
    if not is_full_turn(radon.angles):
        return extended, view_spans(radon.angles)[:, None], margins
    from_axis = torch.arange(radon.bins, device=radon.angles.device) - radon.center
    towards_near_end = from_axis * math.copysign(1, offset)
    handover = min(overlap, 2 * abs(offset))
    handed = ((towards_near_end.abs() - overlap + handover) / handover).clamp(0, 1)
    shares = (1 - towards_near_end.sign() * torch.sin(handed * math.pi / 2)) / 2
    gaps, order = view_gaps(radon.angles, 2 * math.pi)
    spans = ((gaps + gaps.roll(1)) / 2)[order.argsort()]
    return extended, spans[:, None] * shares, margins


def is_full_turn(angles: Tensor) -> bool:
    return bool(view_gaps(angles, 2 * math.pi)[0].max() <= FULL_TURN_GAP)


def view_gaps(angles: Tensor, period: float = math.pi) -> tuple[Tensor, Tensor]:
    """The gap from each direction to the next around `period`, and the views in that order."""
    directions, order = (angles % period).sort(stable=True)
    return directions.diff(append=directions[:1] + period), order


def view_spans(angles: Tensor) -> Tensor:
    """The part of the half circle that each view stands for; opposite and repeated views share theirs."""
    gaps, order = view_gaps(angles)
    spans = (gaps + gaps.roll(1)) / 2
    # The views beside a missing wedge must not stand for all of it.
    spans = spans.clamp(max=4 * math.pi / len(angles))
    return (spans * math.pi / spans.sum())[order.argsort()]
