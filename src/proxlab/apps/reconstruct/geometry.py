"""The projector for a user's scan."""

from dataclasses import replace

from proxlab.ops.radon import Radon


def binned(radon: Radon) -> tuple[Radon, int]:
    """The detector with its bins merged to nearly a pixel's width, and how many make one."""
    factor = max(1, int(1 / radon.bin_width + 1e-9))
    center = (radon.center + 0.5) / factor - 0.5
    merged = replace(radon, bins=radon.bins // factor, bin_width=radon.bin_width * factor, center=center)
    return (merged if factor > 1 else radon), factor
