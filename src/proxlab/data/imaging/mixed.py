"""A wide mix of objects, scanners and faults: what the shipped model `general` learns from.

The odds and ranges in the draws below are not tuned. They only spread the mix widely.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import avg_pool2d

from proxlab.data.base import Split, Splits
from proxlab.data.imaging.base import TEST, VAL, require_counts, require_views
from proxlab.data.imaging.ct_images import CTImages
from proxlab.data.imaging.ct_resampling import augmented, resized
from proxlab.data.imaging.draws import log_uniform
from proxlab.data.imaging.materials import FAMILIES, random_field
from proxlab.data.imaging.scan_faults import with_faults
from proxlab.data.imaging.scanners import FINER, SCANNERS, ManyScanners, line_integrals
from proxlab.data.imaging.tomography import simulate
from proxlab.errors import require
from proxlab.ops.radon import BandLimited, Radon, even_angles
from proxlab.ops.record import fingerprint
from proxlab.problems.tomography import Tomography

SCANS = (
    (0.5, 24, 40), (1, 40, 90), (0.75, 150, 600), (1.5, 15, 50),
    (0.5, 15, 60), (2, 60, 130), (1, 15, 40), (0.375, 15, 300),
    (1, 90, 250), (0.5, 27, 33), (1.5, 90, 240), (0.75, 15, 90),
    (1, 250, 900), (1, 30, 120), (0.5, 45, 200), (1.5, 45, 120),
)  # fmt: skip
"""For each turn: the image's side as a multiple of `data.size`, and the fewest and the most views."""
USUAL_SIZE = 256
"""Those views are for this `data.size`, and grow with its square root."""
assert len(SCANS) == SCANNERS
FAN_SHARE, ARC_SHARE, UNEVEN_SHARE, OTHER_BINS_SHARE, NARROW_SHARE = 0.2, 0.13, 0.13, 0.12, 0.07
"""Of the scanners."""
ANATOMY_SHARE = 0.42
"""Of the objects, where there is a `data.path`."""
FAMILY_ODDS = {"foam": 2, "grains": 3, "fibres": 2, "parts": 5, "dead_leaves": 3, "ellipses": 5}
PIXELATED_SHARE = 0.5
"""These objects are constant within each pixel, as in most simulations that users will try."""


class Mixed(ManyScanners):
    """Training draws sizes from 3/8 to 2 times `size`. `views` and `noise` are those of the scored splits."""

    def __init__(
        self,
        *,
        path: str | None = None,
        exclude: list[str] | None = None,
        families: list[str] | None = None,
        size: int = USUAL_SIZE,
        views: int = 60,
        noise: float = 0.015,
        n_val: int = 16,
        n_test: int = 16,
        seed: int = 0,
    ) -> None:
        super().__init__(size=size, noise=noise, seed=seed)
        require_counts(n_val, n_test, size**2)
        self.families = list(FAMILIES) if families is None else families
        require(
            isinstance(self.families, list) and self.families and set(self.families) <= set(FAMILIES),
            f"data.families={families} must list some of {', '.join(FAMILIES)}",
        )
        require_views(views)
        self.operator, self.n_val, self.n_test = Radon.standard(size, views), n_val, n_test
        self.anatomy = None
        if path is not None:
            self.anatomy = CTImages(
                path=path, exclude=exclude, size=size, views=1, val_share=0.1, test_share=0.03, seed=seed
            )

    private = property(lambda self: self.anatomy is not None)

    def load(self) -> Splits:
        if self.anatomy is not None:
            self.anatomy.reads_test = self.reads_test
        val = self._scored("val", self.n_val, VAL)
        return Splits(None, val, self._scored("test", self.n_test, TEST) if self.reads_test else val)

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), self.anatomy and self.anatomy.fingerprint())

    def scanner(self, turn: int, rng: Generator) -> Radon:
        factor, fewest, most = SCANS[turn]
        size = max(round(factor * self.operator.size), 8)
        views = max(round(log_uniform(rng, fewest, most) * math.sqrt(self.operator.size / USUAL_SIZE)), 2)
        source = size * math.exp(rng.uniform(0, 1.6)) if rng.random() < FAN_SHARE else None
        half_turns = rng.choice([1.25, 2, 2]) if source else rng.choice([1, 2], p=[0.9, 0.1])
        if rng.random() < ARC_SHARE:
            half_turns = rng.uniform(0.35, 0.95)
        angles = even_angles(views)
        if rng.random() < UNEVEN_SHARE:
            angles = angles + torch.from_numpy(rng.normal(0, rng.uniform(0.1, 1.5), views)) * math.pi / views
        # Most scans start along an axis of the image, or half a step from it.
        start = rng.choice([0, -math.pi / 2 / views * half_turns, rng.uniform(0, 2 * math.pi)])
        width = math.exp(rng.uniform(-0.8, 0.7)) if rng.random() < OTHER_BINS_SHARE else rng.choice([1, 0.99])
        span = rng.uniform(0.55, 0.85) if rng.random() < NARROW_SHARE else rng.choice([1, math.sqrt(2)])
        bins = math.ceil(size * span / width)
        center = (bins - 1) / 2 + rng.choice([0, rng.uniform(-0.5, 0.5), rng.normal(0, 0.015 * bins)])
        kind = Radon if source else BandLimited  # on a CPU that is quicker at any size, and builds no matrix
        return kind(size, angles * half_turns + start, bins, float(width), float(center), source)

    def objects(self, scanner: Radon, n: int, rng: Generator) -> Tensor:
        """n is for `data.size`. Smaller images come in greater numbers."""
        count = max(round(n * (self.operator.size / scanner.size) ** 1.5), 1)
        return torch.stack([self._object(scanner, rng) for _ in range(count)])

    def measure(self, scanner: Radon, fine: Tensor, random: torch.Generator) -> Split:
        return Split(Tomography(scanner, with_faults(line_integrals(scanner, fine), random)), _pixels(fine))

    def _scored(self, split: str, n: int, stream: int) -> Split:
        rng = self.random(stream)
        slices = [] if self.anatomy is None else list(getattr(self.anatomy.splits, split).truth[: n // 2])
        made = [self._generated(FINER * self.operator.size, rng) for _ in range(n - len(slices))]
        images = torch.stack([*slices, *_pixels(torch.stack(made))])
        return Split(simulate(self.operator, images, self.noise, rng), images)

    def _object(self, scanner: Radon, rng: Generator) -> Tensor:
        side = FINER * scanner.size
        is_anatomy = self.anatomy is not None and rng.random() < ANATOMY_SHARE
        fine = self._slice(side, rng) if is_anatomy else self._generated(side, rng)
        # A detector that does not span the diagonal sees a disc from every side. Most objects stay in it,
        # but one that is narrower than the image stands for an object that is wider than the detector.
        seen = (min(scanner.center, scanner.bins - 1 - scanner.center) + 0.5) * scanner.bin_width
        if seen < 0.65 * scanner.size and rng.random() < 0.93:
            radius = seen if seen > 0.43 * scanner.size else scanner.size / 2
            fine = fine * torch.from_numpy(_disc(side, FINER * radius * rng.uniform(0.9, 1)))
        if rng.random() < PIXELATED_SHARE:
            pixels = (
                fine[::FINER, ::FINER] if not is_anatomy and rng.random() < 0.6 else _pixels(fine[None])[0]
            )
            fine = pixels.repeat_interleave(FINER, 0).repeat_interleave(FINER, 1)
        return fine / fine.max().clamp(min=1e-6)

    def _slice(self, side: int, rng: Generator) -> Tensor:
        """A whole slice or a part of one, and now and then with other tissues, as elsewhere in a body."""
        assert self.anatomy is not None
        image = self.anatomy.images[
            self.anatomy.training_rows[rng.choice(len(odds := self.anatomy.odds), p=odds)]
        ]
        if rng.random() < 0.3:
            part = round(len(image) * rng.uniform(0.4, 0.8))
            top, left = np.round((len(image) - part) * rng.beta(2, 2, 2)).astype(int)
            image = image[top : top + part, left : left + part]
        fine = resized(augmented(image, min(side // FINER, len(image)), rng)[None], side)[0]
        if rng.random() < 0.3:
            heights = np.cumsum(np.r_[0, rng.lognormal(0, 0.8, 6)])
            fine = torch.from_numpy(np.interp(fine, np.linspace(0, 1, 7), heights).astype(np.float32))
        return fine

    def _generated(self, side: int, rng: Generator) -> Tensor:
        odds = np.array([FAMILY_ODDS[family] for family in self.families])
        family = rng.choice(self.families, p=odds / odds.sum())
        image = FAMILIES[family](side, rng)
        plain = family in ("parts", "ellipses") and rng.random() < 0.7
        if not plain and rng.random() < 0.3:  # a faint structure in a solid
            image = image + np.float32(math.exp(rng.uniform(-1.5, 2)))
        if not plain and rng.random() < 0.5:
            texture = random_field(side, rng, math.exp(rng.uniform(1.5, 5.5)), rng.uniform(0.8, 2.5))
            image = image * np.exp(np.float32(math.exp(rng.uniform(-5, -1.8))) * texture)
        if family not in ("parts", "ellipses") and rng.random() < 0.75:
            image = _in_a_holder(image, rng)
        if not plain and rng.random() < 0.5:
            image = gaussian_filter(image, FINER * math.exp(rng.uniform(-1.2, 0.6)), truncate=3)
        return torch.from_numpy(image / max(image.max(), 1e-6)).clamp(min=0)


def _in_a_holder(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Cut to a cylinder, which may stand in a tube."""
    side = len(image)
    radius = side * rng.uniform(0.3, 0.49)
    if rng.random() < 0.6:
        return image * _disc(side, radius)
    inside = _disc(side, radius - side * rng.uniform(0.005, 0.05))
    return image * inside + np.float32(rng.uniform(0.2, 1.3) * image.max()) * (_disc(side, radius) - inside)


def _disc(side: int, radius: float) -> np.ndarray:
    squares = (np.arange(side, dtype=np.float32) - np.float32((side - 1) / 2)) ** 2
    return (np.float32(radius + 0.5) - np.sqrt(squares[:, None] + squares)).clip(0, 1)


def _pixels(fine: Tensor) -> Tensor:
    return avg_pool2d(fine[:, None], FINER)[:, 0]
