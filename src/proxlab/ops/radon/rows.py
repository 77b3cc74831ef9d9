"""The strip projector's entries in torch, for any device: stored, or computed on each use.

Simulated data are known by a hash of their values, so rounding a parallel beam anew strands saved runs.
"""

import warnings
from collections.abc import Iterator

import torch
from torch import Tensor

from proxlab.ops.arrays import in_parts
from proxlab.ops.radon.strips import Strips

CPU_BLOCK_BYTES, DEVICE_BLOCK_BYTES = 2**24, 2**30
"""The working memory for one block of views. A GPU needs large blocks, or it waits for Python."""
BYTES_AN_ENTRY = 64
"""About what `footprints` holds at its peak for each entry that it returns."""


def footprints(radon: Strips, views: slice) -> tuple[Tensor, Tensor]:
    """For each pixel, the rays of `views` that it may touch and its entries there: (pixels, views·taps)."""
    angles = radon.angles[views]
    middle, across, along, gains = _shadows(radon, angles)
    wide, narrow = torch.maximum(across, along), torch.minimum(across, along)
    # A pixel's shadow is a trapezoid that starts at `left`; bin k spans [k, k + 1].
    left = middle + radon.center + (1 - wide - narrow) / 2
    first = left.floor()
    taps = torch.arange(radon.taps + 1, device=angles.device)
    edges = (first - left).float()[..., None] + taps
    shares = _share_before(edges, wide.float()[..., None], narrow.float()[..., None]).diff()
    bins = first.long()[..., None] + taps[:-1]
    entries = shares.clamp(min=0) * ((bins >= 0) & (bins < radon.bins)) * gains / radon.bin_width
    rays = bins.clamp(0, radon.bins - 1) + radon.bins * torch.arange(len(angles), device=bins.device)[:, None]
    return rays.flatten(1), entries.flatten(1)


def _shadows(radon: Strips, angles: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor | float]:
    """By pixel and view: a shadow's middle and two widths in bins, and its gain over a parallel beam's."""
    cos, sin = angles.cos() / radon.bin_width, angles.sin() / radon.bin_width
    axis = torch.arange(radon.size, device=angles.device)[:, None] - (radon.size - 1) / 2
    s = ((axis * cos)[:, None] + axis * sin).flatten(0, 1)
    if radon.source_distance is None:
        return s, cos.abs(), sin.abs(), 1
    per_bin = radon.bin_width * radon.vergence
    magnification = 1 / (1 + per_bin * (axis * cos - (axis * sin)[:, None]).flatten(0, 1))
    middle = s * magnification
    slope = middle * per_bin
    across, along = (cos + slope * sin).abs() * magnification, (sin - slope * cos).abs() * magnification
    gains = (1 + slope**2).sqrt() * magnification ** (1 + radon.depth_weighted)
    return middle, across, along, gains.float()[..., None]


def _share_before(t: Tensor, wide: Tensor, narrow: Tensor) -> Tensor:
    """The share of a trapezoid on [0, wide + narrow], with ramps `narrow` long, that lies before t."""
    rising, falling = t.clamp(min=0).minimum(narrow), (t - wide).clamp(min=0).minimum(narrow)
    level = (t - narrow).clamp(min=0).minimum(wide - narrow)
    return ((rising**2 - falling**2) / (2 * narrow).clamp(min=1e-12) + level + falling) / wide


def sparse_matrices(radon: Strips, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """A and Aᵀ in compressed rows."""
    rays, entries = footprints(radon, slice(None))
    kept = entries > 0
    rays, entries = rays[kept].int(), entries[kept].to(dtype)
    by_pixel = kept.sum(1)
    by_ray = rays.bincount(minlength=radon.views * radon.bins)
    order = rays.argsort(stable=True)
    pixels = torch.repeat_interleave(by_pixel)

    def compressed(lengths: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
        starts = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        with warnings.catch_warnings(action="ignore"):  # torch calls its sparse tensors a beta
            shape = len(lengths), width
            return torch.sparse_csr_tensor(starts.int(), columns.int(), values, shape, device=values.device)

    return (
        compressed(by_ray, pixels[order], entries[order], len(by_pixel)),
        compressed(by_pixel, rays, entries, len(by_ray)),
    )


def view_blocks(radon: Strips, bytes_beside: int = 0) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Blocks of views with their footprints, each leaving room for `bytes_beside` more for each entry."""
    room = CPU_BLOCK_BYTES if radon.angles.is_cpu else DEVICE_BLOCK_BYTES
    bytes_a_view = radon.size**2 * radon.taps * (BYTES_AN_ENTRY + bytes_beside)
    for views in in_parts(radon.views, room // bytes_a_view):
        yield views, *footprints(radon, views)


def project_in_blocks(radon: Strips, u: Tensor) -> Tensor:
    sinograms = u.new_zeros(len(u), radon.views, radon.bins)
    for views, rays, entries in view_blocks(radon, len(u) * u.itemsize):
        shadows = u.flatten(1)[..., None] * entries.to(u)
        sinograms[:, views].view(len(u), -1).index_add_(1, rays.flatten(), shadows.flatten(1))
    return sinograms


def back_project_in_blocks(radon: Strips, r: Tensor) -> Tensor:
    u = r.new_zeros(len(r), radon.size**2)
    for views, rays, entries in view_blocks(radon, len(r) * r.itemsize):
        u += r[:, views].flatten(1)[:, rays].mul_(entries).sum(-1)
    return u.unflatten(1, (radon.size, radon.size))
