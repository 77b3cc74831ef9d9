"""The orthonormal cosine transform (DCT-II) over the last `dims` axes. It diagonalises DᵀD."""

import math
from functools import lru_cache, partial, reduce

import torch
from torch import Tensor

from proxlab.ops.linear import Product

LONGEST_BY_PRODUCTS = 48
"""On a CPU, an FFT is quicker than matrix products for a longer side than this."""


def frequencies(n: int) -> Tensor:
    return torch.arange(n, dtype=torch.float64) * (math.pi / n)


def laplacian_gains(*shape: int) -> Tensor:
    """The eigenvalues of DᵀD."""
    return reduce(lambda total, last: total[..., None] + last, (2 - 2 * frequencies(n).cos() for n in shape))


def to_cosines(images: Tensor, dims: int) -> Tensor:
    return _quickest(images, dims, inverse=False)


def from_cosines(spectra: Tensor, dims: int) -> Tensor:
    return _quickest(spectra, dims, inverse=True)


def _quickest(values: Tensor, dims: int, inverse: bool) -> Tensor:
    if values.is_cpu and values.numel() and max(values.shape[-dims:]) > LONGEST_BY_PRODUCTS:
        return Product.apply(values, partial(_by_fft, dims), inverse)  # the inverse is the transpose
    return by_products(values, dims, inverse)


def by_products(values: Tensor, dims: int, inverse: bool) -> Tensor:
    for axis in range(-dims, 0):
        waves = _waves(values.shape[axis], values.device, values.dtype)
        waves = waves.T if inverse else waves
        values = values @ waves.T if axis == -1 else (waves @ values.flatten(axis + 1)).reshape(values.shape)
    return values


@lru_cache(maxsize=16)
def _waves(n: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """One frequency a row."""
    waves = torch.outer(frequencies(n), torch.arange(n, dtype=torch.float64) + 0.5).cos()
    return torch.nn.functional.normalize(waves).to(device, dtype)


def _by_fft(dims: int, values: Tensor, inverse: bool) -> Tensor:
    from scipy.fft import dctn, idctn  # slow to import, and small images never need it

    transform = idctn if inverse else dctn
    options = {"axes": range(-dims, 0), "norm": "ortho", "workers": torch.get_num_threads()}
    return torch.from_numpy(transform(values.numpy(), **options))
