"""Three problems beside CT: deblurring, inpainting, and MRI from a part of the frequencies."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from proxlab.data.imaging.linear import LinearImaging
from proxlab.errors import is_number, require
from proxlab.ops.blur import Blur
from proxlab.ops.sampling import Mask, MaskedFourier

MASK_SEED = 0
"""The mask is part of the physics, so `seed` leaves it alone and a model serves every seed's data."""
CENTRAL_SHARE = 1 / 3
"""Of the lines that MRI keeps, this share are the lowest frequencies, as in the fastMRI challenge."""


class Deblurring(LinearImaging):
    def __init__(self, *, blur: float = 1.5, **images: Any) -> None:
        super().__init__(**images)
        require(is_number(blur) and 0 <= blur <= 100, f"data.blur={blur} must be from 0 to 100 pixels")
        self.blur = blur

    def build_operator(self) -> Blur:
        return Blur(Blur.gaussian(self.blur, self.size, self.size).gains.float())


class Inpainting(LinearImaging):
    def __init__(self, *, missing: float = 0.5, **images: Any) -> None:
        super().__init__(**images)
        require(is_number(missing) and 0 <= missing <= 0.99, f"data.missing={missing} must be from 0 to 0.99")
        self.missing = missing

    def build_operator(self) -> Mask:
        order = np.random.default_rng(MASK_SEED).permutation(self.size**2).reshape(self.size, self.size)
        return Mask(torch.from_numpy(order < round((1 - self.missing) * self.size**2 + 0.499)).float())

    def observed(self, noise: Tensor) -> Tensor:
        return self.operator(noise)


class MRI(LinearImaging):
    """One coil, and one in `acceleration` of the rows of the image's Fourier transform."""

    operator: MaskedFourier

    def __init__(self, *, acceleration: float = 4, **images: Any) -> None:
        super().__init__(complex=True, channels=1, **images)
        require(
            is_number(acceleration) and 1 <= acceleration <= self.size,
            f"data.acceleration={acceleration} must be from 1 to data.size",
        )
        self.lines = round(self.size / acceleration)

    def build_operator(self) -> MaskedFourier:
        by_frequency = np.abs(np.fft.fftfreq(self.size)).argsort(kind="stable")
        central, others = np.split(by_frequency, [max(1, round(CENTRAL_SHARE * self.lines))])
        drawn = np.random.default_rng(MASK_SEED).choice(others, self.lines - len(central), replace=False)
        kept = torch.zeros(self.size, self.size)
        kept[np.r_[central, drawn]] = 1
        return MaskedFourier(kept)

    def observed(self, noise: Tensor) -> Tensor:
        return noise * self.operator.kept[..., None]
