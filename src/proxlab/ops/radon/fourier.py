"""The parallel-beam projector by the Fourier slice theorem, for large problems on the CPU.

A view's spectrum is a line through the image's. finufft interpolates those lines from a grid, and torch does
the FFTs: it has real ones, which are five times as fast as finufft's own. The result is the strip
projector's, less what is too fine for the detector to sample. So faint ripples lie beside a sharp edge.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import finufft
import torch
from torch import Tensor

from proxlab.ops.arrays import fast_length
from proxlab.ops.radon.strips import Strips

TOLERANCE, OVERSAMPLING = 1e-3, 1.25
"""Of the interpolation and its grid. Any tighter, and the gain is lost among the ripples."""
MARGIN = 8
"""Grid cells, more than the interpolation's kernel reaches on each side."""
MOST_THREADS = 8
"""Each spreads onto a slab of the grid. While no three slabs overlap, the sum is the same in every run."""
POINTS_A_THREAD = 10_000
"""Fewer are not worth waking a thread for."""
BATCH_VALUES = 2**18
"""Small images go through torch together, with this many values in all: enough to hide its overhead."""


def project(radon: Strips, u: Tensor) -> Tensor:
    lines = _lines(radon, u.dtype, torch.get_num_threads())
    return torch.cat([lines.project(images) for images in u.split(lines.batch_size)])


def back_project(radon: Strips, r: Tensor) -> Tensor:
    lines = _lines(radon, r.dtype, torch.get_num_threads())
    return torch.cat([lines.back_project(sinograms) for sinograms in r.split(lines.batch_size)])


class _Lines:
    """The views' lines in the half of an image's spectrum that a real FFT gives."""

    def __init__(self, radon: Strips, dtype: torch.dtype, threads: int) -> None:
        self.size, self.bins = radon.size, radon.bins
        self.side = fast_length(max(OVERSAMPLING * radon.size, 4 * MARGIN))
        # A view repeats with this period, so the image's shadow must end before the detector begins again.
        far_end = max(radon.center, radon.bins - 1 - radon.center)
        shadow = radon.size / math.sqrt(2) / radon.bin_width
        self.length = fast_length(max(far_end + shadow + MARGIN, radon.bins))

        along = torch.fft.rfftfreq(self.length, dtype=torch.float64)  # cycles a bin
        directions = torch.stack([radon.angles.cos(), radon.angles.sin()])[..., None] / radon.bin_width
        frequencies = directions.to(dtype) * along.to(dtype)  # cycles a pixel, along x and along y
        # The FFT counts from pixel size // 2, which is half a pixel off the centre of an even image.
        off_centre = (radon.size // 2 - (radon.size - 1) / 2) * frequencies.sum(0)
        pixel = torch.polar(frequencies.sinc().prod(0), -2 * math.pi * off_centre)
        detector = torch.polar(along.sinc() / radon.bin_width, -2 * math.pi * radon.center * along)
        self.response = pixel.mul_(detector.to(pixel))

        # A point in the missing half of the spectrum is the conjugate of the opposite one.
        frequencies -= frequencies.round()
        self.signs = torch.ones((), dtype=dtype).copysign(frequencies[1])
        rows, columns = frequencies.mul_(self.signs * self.side).flatten(1)
        self.padded_shape = self.side, self.side // 2 + 1 + 2 * MARGIN
        self.plan = _interpolation(self.padded_shape, rows, columns + MARGIN, threads)
        self.taper = 1 / _kernel_spectrum((torch.arange(self.size) - self.size // 2) / self.side, dtype)
        self.batch_size = max(1, BATCH_VALUES // (self.side**2 + radon.views * self.length))

    def project(self, images: Tensor) -> Tensor:
        tapered = (images * self.taper).mul_(self.taper[:, None])
        grid = images.new_zeros(len(images), self.side, self.side)
        for in_image, in_grid in self._quadrants():
            grid[:, *in_grid] = tapered[:, *in_image]
        half = torch.fft.rfft2(grid)
        before, after = (self._mirrored(half[..., edge]) for edge in _EDGES)
        lines = _each(self.plan.execute, torch.cat([before, half, after], 2), (self.response.numel(),))
        lines = lines.view(-1, *self.response.shape)
        lines.imag.mul_(self.signs)
        return torch.fft.irfft(lines.mul_(self.response), self.length)[..., : self.bins]

    def back_project(self, sinograms: Tensor) -> Tensor:
        """The adjoint of each step of `project`, in reverse. A real FFT counts its two ends half as much."""
        lines = torch.fft.rfft(sinograms, self.length, norm="forward").conj_physical_().mul_(self.response)
        _ends(lines).div_(2)
        lines.imag.mul_(self.signs).neg_()
        spread = _each(self.plan.execute_adjoint, lines.flatten(1), self.padded_shape)
        half = spread[..., MARGIN:-MARGIN]
        for edge, margin in zip(_EDGES, (spread[..., :MARGIN], spread[..., -MARGIN:]), strict=True):
            half[..., edge] += self._mirrored(margin)
        _ends(half).mul_(2)
        grid = torch.fft.irfft2(half, norm="forward")
        images = sinograms.new_empty(len(sinograms), self.size, self.size)
        for in_image, in_grid in self._quadrants():
            images[:, *in_image] = grid[:, *in_grid]
        return images.mul_(self.taper).mul_(self.taper[:, None])

    def _quadrants(self) -> list[tuple[tuple[slice, slice], tuple[slice, slice]]]:
        """Where each lies in the image and in the grid, which has the image's centre in its first corner."""
        middle = self.size // 2
        halves = (
            (slice(middle), slice(self.side - middle, None)),
            (slice(middle, None), slice(self.size - middle)),
        )
        return [((i, j), (k, m)) for i, k in halves for j, m in halves]

    def _mirrored(self, columns: Tensor) -> Tensor:
        return columns.flip(1, 2).roll(1, 1).conj_physical_()


_EDGES = slice(1, MARGIN + 1), slice(-MARGIN - 1, -1)
"""The columns of a half spectrum whose mirror images continue it, before its first and after its last."""

_lines = lru_cache(maxsize=4)(_Lines)
"""Each is four times as large as a sinogram, so only the last few are kept."""


def _each(execute: Callable[..., object], values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A plan takes one sample at a time, and gives this shape."""
    results = values.new_empty(len(values), *shape)
    for sample, result in zip(values.contiguous().numpy(), results.numpy(), strict=True):
        execute(sample, out=result)
    return results


def _ends(spectra: Tensor) -> Tensor:
    """A view of the first frequency and the last."""
    return spectra[..., :: spectra.shape[-1] - 1]


def _interpolation(shape: tuple[int, int], rows: Tensor, columns: Tensor, threads: int) -> finufft.Plan:
    """From a periodic grid to points, which are given in its cells."""
    plan = finufft.Plan(
        2,
        shape,
        eps=TOLERANCE,
        dtype=rows.new_empty(0, dtype=rows.dtype.to_complex()).numpy().dtype,
        spreadinterponly=1,
        upsampfac=OVERSAMPLING,
        nthreads=max(1, min(threads, MOST_THREADS, len(rows) // POINTS_A_THREAD)),
        spread_max_sp_size=len(rows),  # one slab a thread
        showwarn=0,
    )
    points = (
        (cells / count % 1 - 0.5) * 2 * math.pi for cells, count in zip((rows, columns), shape, strict=True)
    )
    plan.setpts(*(each.numpy() for each in points))
    return plan


def _kernel_spectrum(frequencies: Tensor, dtype: torch.dtype) -> Tensor:
    """How much the interpolation dims each pixel, along one axis. Its kernel is its response to one cell."""
    step = 1 / 16
    offsets = torch.arange(-MARGIN, MARGIN, step, dtype=dtype)
    cell = torch.zeros(4 * MARGIN, 4 * MARGIN, dtype=dtype.to_complex())
    cell[0, 0] = 1
    plan = _interpolation((4 * MARGIN, 4 * MARGIN), offsets, torch.zeros_like(offsets), threads=1)
    profile = torch.from_numpy(plan.execute(cell.numpy())).real
    kernel = profile / profile.max().sqrt()  # the other axis adds a factor of the kernel's peak
    return torch.cos(2 * math.pi * frequencies.to(dtype)[:, None] * offsets) @ kernel * step
