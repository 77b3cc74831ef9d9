"""Denoising and deblurring of grey images and volumes: parts of a user's pictures, or random shapes."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from PIL import Image, ImageDraw

from proxlab.data.base import Splits
from proxlab.data.people import split_pictures
from proxlab.data.regression import RegressionData
from proxlab.errors import is_number, require
from proxlab.io.pictures import read_stretched
from proxlab.ops.blur import Blur
from proxlab.problems.splitting import VALIDATION_EVERY
from proxlab.problems.tv import Regression
from proxlab.problems.tv2d import ImageRegression

MAX_SIZE, MAX_PIXELS = 2048, 2**26
SHAPES, SOLIDS, OVERSAMPLING = 12, 16, 4


class Images(RegressionData):
    """x = blur(u) + noise for n images u of `size` a side, within [0, 1]. Half of them test.

    `blur` and `noise` are standard deviations, in pixels and in grey levels; blur=0 is denoising.
    `dims` is 2, or 3 for volumes.
    """

    poses: ClassVar[type[Regression]] = ImageRegression

    def __init__(
        self,
        *,
        lam: float,
        lam_scale: str = "signal",
        path: str | None = None,
        n: int = 64,
        size: int = 32,
        dims: int = 2,
        blur: float = 1.0,
        noise: float = 0.02,
        seed: int = 0,
    ) -> None:
        super().__init__(lam=lam, lam_scale=lam_scale)
        for key, count in {"n": n, "size": size}.items():
            require(
                isinstance(count, int) and count >= 2, f"data.{key}={count} must be a whole number from 2"
            )
        require(size <= MAX_SIZE, f"data.size={size} is over the limit of {MAX_SIZE}")
        require(type(dims) is int and dims in (2, 3), f"data.dims={dims} must be 2, or 3 for volumes")
        require(dims == 2 or path is None, "data.path holds pictures, which need data.dims=2")
        require(
            n * size**dims <= MAX_PIXELS,
            f"data.n × data.size{'²' if dims == 2 else '³'} is over {MAX_PIXELS:,} pixels",
        )
        for key, spread in {"blur": blur, "noise": noise}.items():
            require(
                is_number(spread) and 0 <= spread <= 100,
                f"data.{key}={spread} must be 0 to 100",
            )
        self.path = None if path is None else Path(path).expanduser()
        require(self.path is None or self.path.exists(), f"data.path={path} does not exist")
        self.n, self.size, self.dims, self.blur, self.noise, self.seed = n, size, dims, blur, noise, seed
        self.private = path is not None  # type: ignore[misc]

    def load(self) -> Splits:
        random, n_train = np.random.default_rng(self.seed), self.n // 2
        if self.path is None:
            draw = random_shapes if self.dims == 2 else random_solids
            images = [draw(self.size, random) for _ in range(self.n)]
        else:
            train, val, test = split_pictures(self.path)
            # `split` takes every fifth row for validation.
            validates = [bool(val) and row % VALIDATION_EVERY == 0 for row in range(n_train)]
            for_training = self._patches(train, validates.count(False), random)
            for_validation = self._patches(val, validates.count(True), random)
            images = [(for_validation if held_out else for_training).pop(0) for held_out in validates]
            images += self._patches(test, self.n - n_train, random)
        u = torch.from_numpy(np.array(images, np.float64))
        operator = Blur.gaussian(self.blur, *u.shape[1:])
        return self.split(
            operator, operator(u) + self.noise * torch.from_numpy(random.normal(size=u.shape)), n_train, u
        )

    def _patches(self, files: list[Path], count: int, random: np.random.Generator) -> list[np.ndarray]:
        patches = []
        for place, file in enumerate(files[:count]):
            picture = read_stretched(file)[0]
            require(
                min(picture.shape) >= self.size,
                f"{file} is {picture.shape}, smaller than data.size={self.size}",
            )
            for _ in range(place, count, len(files)):
                top, left = random.integers(np.array(picture.shape) - self.size + 1)
                patches.append(picture[top : top + self.size, left : left + self.size].copy())
        return [patches[place] for place in random.permutation(count)]


def random_shapes(size: int, random: np.random.Generator) -> np.ndarray:
    """Grey rectangles and ellipses on top of each other, with smooth edges."""
    side = OVERSAMPLING * size
    canvas = Image.new("F", (side, side), random.random())
    pen = ImageDraw.Draw(canvas)
    for _ in range(SHAPES):
        centre, reach = side * random.random(2), side * random.uniform(0.05, 0.3, 2)
        draw = pen.ellipse if random.random() < 0.5 else pen.rectangle
        draw([*(centre - reach), *(centre + reach)], fill=random.random())
    return np.asarray(canvas.reduce(OVERSAMPLING))


def random_solids(size: int, random: np.random.Generator) -> np.ndarray:
    """Grey boxes and ellipsoids on top of each other, whose edges fade over about a voxel."""
    volume = np.full((size, size, size), random.random())
    for _ in range(SOLIDS):
        centre, reach = size * random.random((3, 1)), size * random.uniform(0.1, 0.35, (3, 1))
        z, y, x = np.ix_(*np.abs(np.arange(size) + 0.5 - centre) / reach)
        radius = np.sqrt(z**2 + y**2 + x**2) if random.random() < 0.5 else np.maximum(np.maximum(z, y), x)
        volume += np.clip(0.5 + (1 - radius) * reach.mean(), 0, 1) * (random.random() - volume)
    return volume
