"""Filtered back-projection and its parts."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from proxlab.ops.arrays import fast_length
from proxlab.ops.radon import Radon
from proxlab.ops.radon.redundancy import offset_and_overlap, ray_slopes, ray_spans, view_gaps, view_spans
from proxlab.ops.record import per_record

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
    weights, margins, other = _weighting(radon.to(x.device))
    radon, x = other or radon, pad(x * weights.to(x), margins)
    length = fast_length(2 * radon.bins)
    # Sampling the ramp in space, not in frequency, keeps the mean value right.
    lag = torch.fft.fftfreq(length, 1 / length, dtype=x.dtype, device=x.device).round()
    kernel = torch.where(lag == 0, 0.25, -(lag % 2) / (math.pi * lag) ** 2)
    f = torch.fft.rfftfreq(length, dtype=x.dtype, device=x.device) / cutoff
    response = torch.fft.rfft(kernel).real * WINDOWS[window](f) * (f <= 0.5)
    if x.numel():  # the FFT refuses an empty batch
        x = torch.fft.irfft(torch.fft.rfft(x, length).mul_(response), length)[..., : radon.bins]
    if radon.source_distance is not None:
        x = x * _ray_cosines(radon).to(x)  # the adjoint's entries hold its inverse
    # The ramp needs 1/bin_width, which the adjoint's entries already hold.
    return radon.adjoint(x)


def streak_free_image(radon: Radon, x: Tensor) -> Tensor:
    """FBP with only the frequencies that this many views sample without streaks."""
    return filtered_back_projection(radon, x, cutoff=min(1.0, 2 * radon.views / radon.size))


class _FanBackProjector(Radon):
    depth_weighted = True


@per_record
def _weighting(radon: Radon) -> tuple[Tensor, tuple[int, int], Radon | None]:
    """Each ray's weight, the bins that the detector gains at its ends, and the projector if it is another.

    The filter spreads values past an offset detector's near end, so it is extended to reach as far on both
    sides of the axis.
    """
    offset, _ = offset_and_overlap(radon)
    if not offset and radon.source_distance is None:
        return view_spans(radon.angles)[:, None], (0, 0), None
    added = math.ceil(2 * abs(offset))
    margins = (0, added) if offset > 0 else (added, 0)
    extended = replace(radon, bins=radon.bins + added, center=radon.center + margins[0])
    if radon.source_distance is None:
        return ray_spans(radon), margins, extended
    return ray_spans(radon) * _ray_cosines(radon), margins, _FanBackProjector(**extended.contents())


def _ray_cosines(radon: Radon) -> Tensor:
    return ray_slopes(radon).atan().cos()


def is_full_turn(angles: Tensor) -> bool:
    return bool(view_gaps(angles, 2 * math.pi)[0].max() <= FULL_TURN_GAP)
