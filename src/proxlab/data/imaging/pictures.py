"""The true images of an imaging data set: generated, or cut from a user's pictures or arrays."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from proxlab.data.imaging.base import TEST, TRAIN, VAL
from proxlab.data.imaging.dead_leaves import dead_leaves
from proxlab.data.people import split_pictures
from proxlab.errors import require
from proxlab.io.files import reading
from proxlab.io.pictures import read_stretched
from proxlab.ops.record import fingerprint

MOST_VALUES = 2**30
"""A user's images are kept in memory, in float32."""
SHARES = {TEST: 0.2, VAL: 0.16}
"""Of the rows of an array, from its end. The rest train."""


class Generated:
    signed = is_complex = False

    def __init__(self, channels: int, size: int) -> None:
        self.channels, self.size = channels, size

    def draw(self, part: int, n: int, rng: np.random.Generator) -> Tensor:
        """n images (n, channels, size, size) of the training, validation or test part."""
        return dead_leaves(n, self.channels, self.size, rng)

    def fingerprint(self) -> str:
        return ""


class Stored:
    """Patches of a user's images. No image gives patches to two parts."""

    def __init__(self, path: Path, channels: int, size: int, reads_test: bool = True) -> None:
        self.size, self.signed = size, False
        if path.suffix.lower() == ".npy":
            self.parts = _rows_of(path, channels, size)
        else:
            self.parts = _pictures_in(path, channels, size, reads_test)
        for image in (image for part in self.parts.values() for image in part):
            self.is_complex = image.is_complex()
            self.signed = self.signed or self.is_complex or bool(image.min() < 0)

    def draw(self, part: int, n: int, rng: np.random.Generator) -> Tensor:
        images = self.parts[part]
        # Training picks at random. The other parts go through their images evenly.
        picks = rng.integers(len(images), size=n) if part == TRAIN else np.arange(n) * len(images) // n
        return torch.stack([self._patch(images[pick], part == TRAIN, rng) for pick in picks])

    def fingerprint(self) -> str:
        return fingerprint(*self.parts[TRAIN])

    def _patch(self, image: Tensor, vary: bool, rng: np.random.Generator) -> Tensor:
        top, left = rng.integers(np.array(image.shape[1:]) - self.size + 1)
        patch = image[:, top : top + self.size, left : left + self.size]
        if vary:
            patch = patch.rot90(int(rng.integers(4)), (1, 2))
            patch = patch.flip(2) if rng.random() < 0.5 else patch
        return patch


def _require_fit(file: Path, image: Tensor, channels: int, size: int) -> None:
    count, height, width = image.shape
    require(count == channels, f"{file} has images of {count} channels, but data.channels={channels}")
    require(min(height, width) >= size, f"{file} has {height}×{width} pixels, too few for data.size={size}")


def _pictures_in(folder: Path, channels: int, size: int, reads_test: bool) -> dict[int, list[Tensor]]:
    require(channels in (1, 3), f"data.channels={channels} must be 1 (grey) or 3 (colour) for pictures")
    train, val, test = split_pictures(folder)
    if not val:
        require(
            len(train) >= 2, f"data.path={folder} needs the pictures of four people or more, or four files"
        )
        train, val = train[:-1], train[-1:]
    parts: dict[int, list[Tensor]] = {TRAIN: [], VAL: [], TEST: []}
    values = 0
    for part, files in zip(parts.values(), (train, val, test if reads_test else []), strict=True):
        for file in files:
            part.append(torch.from_numpy(read_stretched(file, colour=channels == 3)))
            _require_fit(file, part[-1], channels, size)
            values += part[-1].numel()
            require(
                values <= MOST_VALUES, f"{folder} holds over 4 GB of pixels: point data.path at a part of it"
            )
    return parts


def _rows_of(file: Path, channels: int, size: int) -> dict[int, list[Tensor]]:
    with reading(file):
        array = np.lib.format.open_memmap(file, mode="r")
    require(
        array.ndim in (3, 4) and len(array) >= 3 and array.dtype.kind in "fiuc",
        f"{file} must hold three images or more as (n, h, w) or (n, c, h, w), not {array.dtype}{array.shape}",
    )
    require(array.size <= MOST_VALUES, f"{file} holds over 4 GB of pixels")
    images = torch.from_numpy(np.array(array, np.complex64 if array.dtype.kind == "c" else np.float32))
    require(images.isfinite().all(), f"{file} holds NaN or infinity")
    if array.dtype.kind in "iu":  # levels, as in a picture file
        images /= images.abs().max().clamp(min=1)
    if images.ndim == 4 and images.shape[1] != channels == images.shape[3]:
        images = images.movedim(3, 1)
    peak = float(images.abs().max())
    require(0 < peak <= 2, f"{file} reaches {peak:g}: scale it to a peak near 1, the range of PSNR and SSIM")
    rows = list(images.reshape(len(images), -1, *images.shape[-2:]))
    _require_fit(file, rows[0], channels, size)
    tests, validates = (max(1, round(share * len(rows))) for share in SHARES.values())
    return {TRAIN: rows[: -tests - validates], VAL: rows[-tests - validates : -tests], TEST: rows[-tests:]}
