"""The projector for a parallel or a flat fan beam, which picks an implementation by size and device."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.linear import Product, largest_eigenvalue, largest_ritz_value
from proxlab.ops.radon import gpu
from proxlab.ops.radon.rows import back_project_in_blocks, project_in_blocks, sparse_matrices, view_blocks
from proxlab.ops.radon.strips import Strips

STORED_ENTRIES = 8_000_000
"""Up to this many entries the matrix is kept; beyond, they are recomputed on each use."""
SMALL = (128, 360), (362, 30)
"""Up to either size and number of views, the strip projector is used. Published weights need the second."""
POWER_STEPS, LANCZOS_STEPS = 12, 5


@dataclass(frozen=True, eq=False)
class Radon(Strips):
    """Images (n, size, size) to sinograms (n, views, bins). Lengths are in pixels.

    Pixel [i, j] lies at x = i, y = j about the image's centre, and a view at θ measures along
    s = x·cosθ + y·sinθ. An entry is the area that a pixel shares with a bin's strip, over the bin width.
    A fan's source lies at t = −D, for t = −x·sinθ + y·cosθ, and a point falls on s·D/(D + t).

    A large parallel beam on the CPU is projected by way of the Fourier transform, which leaves out what is
    too fine for the detector. It is many times faster, but it gives no exact zeros beside an object.
    """

    @classmethod
    def standard(cls, size: int, views: int, bins: int | None = None) -> "Radon":
        """Views at (i + ½)·180°/views and a centred detector across the diagonal, as in LoDoPaB."""
        bins = 2 * math.ceil(size / math.sqrt(2)) + 1 if bins is None else bins
        require(min(size, views, bins) >= 1, "size, views and bins must each be at least 1")
        return cls(size, even_angles(views), bins, size * math.sqrt(2) / bins, (bins - 1) / 2)

    def __getstate__(self) -> dict[str, Any]:
        """Another process gets the geometry without the matrix."""
        return self.contents()

    def to(self, device: torch.device | str) -> Self:
        """The same object each time, so that its matrix on that device is built once."""
        device = torch.device(device)
        if device == self.angles.device:
            return self
        if device not in self._copies:
            self._copies[device] = super().to(device)
        return self._copies[device]

    def __call__(self, u: Tensor) -> Tensor:
        return Product.apply(u, self.to(u.device)._multiply, False)

    def adjoint(self, r: Tensor) -> Tensor:
        return Product.apply(r, self.to(r.device)._multiply, True)

    def by_strips(self, u: Tensor) -> Tensor:
        """Au with the entries as defined, whatever the size: for simulations, whose air must be exactly 0."""
        return Product.apply(u, partial(self.to(u.device)._multiply, exactly=True), False)

    @property
    def is_small(self) -> bool:
        return any(self.size <= size and self.views <= views for size, views in SMALL)

    @property
    def uses_fourier(self) -> bool:
        return not self.is_small and self.source_distance is None and self.angles.is_cpu

    @cached_property
    def squared_norm(self) -> float:
        return self.weighted_squared_norm(lambda r: r, self._ones())

    def weighted_squared_norm(self, weigh: Callable[[Tensor], Tensor], start: Tensor) -> float:
        """The largest eigenvalue of AᵀWA for a symmetric W ⪰ 0. A large problem takes the quicker way."""
        estimate, steps = (
            (largest_eigenvalue, POWER_STEPS) if self.is_small else (largest_ritz_value, LANCZOS_STEPS)
        )
        return estimate(lambda u: self.adjoint(weigh(self(u))), start, steps)

    @cached_property
    def chords(self) -> Tensor:
        """Each ray's length inside the image, (views, bins)."""
        if not self.uses_fourier:
            return self(self._ones())[0]
        # The image's shadow is a trapezoid.
        cos, sin = self.angles.cos().abs().float()[:, None], self.angles.sin().abs().float()[:, None]
        from_axis = (torch.arange(self.bins) - self.center).abs() * self.bin_width
        ramps = (self.size * (cos + sin) / 2 - from_axis) / (cos * sin).clamp(min=1e-12)
        return ramps.clamp(min=0).minimum(self.size / torch.maximum(cos, sin))

    @cached_property
    def sparsity(self) -> tuple[Tensor, Tensor]:
        """Each ray's squared norm (views, bins), and how many rays cross each pixel (size, size)."""
        squares = torch.zeros(self.views, self.bins, device=self.angles.device)
        crossings = torch.zeros(self.size**2, device=self.angles.device)
        for views, rays, entries in view_blocks(self):
            squares[views].view(-1).index_add_(0, rays.flatten(), entries.flatten().square())
            crossings += entries.count_nonzero(1)
        return squares, crossings.reshape(self.size, self.size)

    @property
    def stored(self) -> bool:
        return self.size**2 * self.views * self.taps <= STORED_ENTRIES

    @cached_property
    def _matrices(self) -> dict[torch.dtype, tuple[Tensor, Tensor]]:
        return {}

    @cached_property
    def _copies(self) -> dict[torch.device, Self]:
        return {}

    def _ones(self) -> Tensor:
        return torch.ones(1, self.size, self.size, device=self.angles.device)

    def _multiply(self, values: Tensor, transposed: bool, exactly: bool = False) -> Tensor:
        image, sinogram = (self.size, self.size), (self.views, self.bins)
        given, wanted = (sinogram, image) if transposed else (image, sinogram)
        require(values.shape[1:] == given, f"expected a batch of shape {given}, not {tuple(values.shape)}")
        if len(values) == 0:
            return values.new_zeros(0, *wanted)
        if gpu.serves(self, values):
            return (gpu.back_project if transposed else gpu.project)(self, values)
        if self.uses_fourier and not exactly:
            from proxlab.ops.radon import fourier

            return (fourier.back_project if transposed else fourier.project)(self, values)
        if self.stored:
            if values.dtype not in self._matrices:
                self._matrices[values.dtype] = sparse_matrices(self, values.dtype)
            # A lone image goes as a vector, which is twice as fast as a matrix of one column.
            product = self._matrices[values.dtype][transposed] @ values.flatten(1).T.squeeze(1).contiguous()
            return product.t().contiguous().view(-1, *wanted)
        if not values.is_cpu:
            return (back_project_in_blocks if transposed else project_in_blocks)(self, values)
        # Importing numba takes longer than a small reconstruction.
        from proxlab.ops.radon.kernels import back_project, project

        return (back_project if transposed else project)(self, values)


class BandLimited(Radon):
    """Uses the Fourier transform at any size. For trials, which are over before a matrix would be built."""

    @property
    def is_small(self) -> bool:
        return False


def even_angles(views: int) -> Tensor:
    return (torch.arange(views, dtype=torch.float64) + 0.5) * math.pi / views
