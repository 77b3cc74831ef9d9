"""Filtered back-projection and its parts."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from proxlab.ops.radon import Radon

WINDOWS: dict[str, Callable[[Tensor], Tensor]] = {
    "ramp": torch.ones_like,
    "shepp_logan": torch.sinc,
    "cosine": lambda f: torch.cos(math.pi * f),
    "hann": lambda f: torch.cos(math.pi * f) ** 2,
}
"""Each is a function of the frequency in cycles a bin, up to ½."""


def filtered_back_projection(radon: Radon, x: Tensor, window: str = "hann", cutoff: float = 1.0) -> Tensor:
    """The window ends at `cutoff` times the detector's Nyquist frequency."""
    length = 2 ** math.ceil(math.log2(2 * radon.bins))
    # Sampling the ramp in space, not in frequency, keeps the mean value right.
    lag = torch.fft.fftfreq(length, 1 / length, dtype=x.dtype, device=x.device).round()
    kernel = torch.where(lag == 0, 0.25, -(lag % 2) / (math.pi * lag) ** 2)
    f = torch.fft.rfftfreq(length, dtype=x.dtype, device=x.device) / cutoff
    response = torch.fft.rfft(kernel).real * WINDOWS[window](f) * (f <= 0.5)
    # The ramp needs 1/bin_width, which the adjoint's entries already hold.
    return radon.adjoint(convolve(x, response, length) * view_spans(radon.angles).to(x)[:, None])


def convolve(x: Tensor, response: Tensor, length: int) -> Tensor:
    """Filter the last axis, padded with zeros to `length`."""
    if x.numel() == 0:
        return x
    return torch.fft.irfft(torch.fft.rfft(x, length) * response, length)[..., : x.shape[-1]]


def view_gaps(angles: Tensor) -> tuple[Tensor, Tensor]:
    """The gap from each direction to the next around the half circle, and the views in that order."""
    directions, order = (angles % math.pi).sort(stable=True)
    return directions.diff(append=directions[:1] + math.pi), order


def view_spans(angles: Tensor) -> Tensor:
    """The part of the half circle that each view stands for; opposite and repeated views share theirs."""
    gaps, order = view_gaps(angles)
    spans = (gaps + gaps.roll(1)) / 2
    # The views beside a missing wedge must not stand for all of it.
    spans = spans.clamp(max=4 * math.pi / len(angles))
    return (spans * math.pi / spans.sum())[order.argsort()]


def typical_value(radon: Radon, x: Tensor) -> Tensor:
    """The mean value of each image's mass, which the air around it does not change: (n, 1, 1)."""
    rough = filtered_back_projection(radon, x, cutoff=0.5).abs().double()
    mass = rough.sum((1, 2), keepdim=True).clamp(min=1e-300)
    return (rough.square().sum((1, 2), keepdim=True) / mass).to(x)
