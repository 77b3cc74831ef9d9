"""Generated cross-sections of what laboratories scan. Each family gives one (size, size) image, 0 or more."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import fft

from proxlab.data.imaging.dead_leaves import dead_leaves, paint
from proxlab.data.imaging.draws import log_uniform
from proxlab.data.imaging.ellipses import random_ellipses
from proxlab.ops.jit import jit


def foam(size: int, rng: Generator) -> np.ndarray:
    """Round bubbles in a solid, or cells with thin walls."""
    if rng.random() < 0.35:
        walls = log_uniform(rng, 1.5, 8)
        return 1 - _cells(size, log_uniform(rng, 16, size / 4 + 17), walls, rng, np.ones)
    image, largest = np.ones((size, size), np.float32), log_uniform(rng, 0.02, 0.15) * size
    radii = largest / rng.uniform(1, log_uniform(rng, 1.5, 12), 1500)
    centres = size * rng.random((len(radii), 2))
    kept = _apart(centres, radii, rng.uniform(-2, 5))[: round(log_uniform(rng, 20, 800))]
    filling = rng.random(len(kept)) * 2 * (rng.random(len(kept)) < rng.choice([0, 0, 0.1, 0.7]))
    _draw(image, centres[kept], radii[kept, None] * [1, 1], 0, True, filling)
    return image


def grains(size: int, rng: Generator) -> np.ndarray:
    """Grains of a few minerals that touch or lie loose, or the pores of a rock or a bone."""
    minerals = rng.uniform(0.2, 1, rng.integers(1, 7))
    if (kind := rng.random()) < 0.35:
        gap = rng.choice([0, log_uniform(rng, 1, 10)])
        return _cells(size, log_uniform(rng, 10, size / 4 + 11), gap, rng, lambda n: rng.choice(minerals, n))
    image = np.full((size, size), rng.choice([0, rng.uniform(0, 0.6)]), np.float32)
    if kind < 0.7:
        for mineral in minerals[:3]:
            field = random_field(size, rng, log_uniform(rng, 5, size / 6 + 6), rng.uniform(1.5, 4))
            height = np.abs(field) - 0.3 if rng.random() < 0.3 else field - rng.normal(0, 0.6)
            image[height < 0] = mineral
        return image
    count = round(log_uniform(rng, 30, 700))
    axes = log_uniform(rng, 0.3, 0.8) * size / count**0.5 * np.exp(rng.normal(0, 0.35, (count, 2)))
    places, turns = size * rng.random((count, 2)), rng.uniform(0, math.pi, count)
    _draw(image, places, axes, turns, rng.random(count) < rng.random(), rng.choice(minerals, count))
    return image


def fibres(size: int, rng: Generator) -> np.ndarray:
    """In a matrix or in air: cut across or aslant, or lying in the slice."""
    image = np.full((size, size), rng.choice([0, rng.uniform(0.1, 0.8)]), np.float32)
    radius = log_uniform(rng, 1.2, 9)
    if rng.random() < 0.5:
        centres = size * rng.random((min(round(rng.uniform(0.03, 0.4) * (size / radius) ** 2) + 1, 2500), 2))
        centres = centres[_apart(centres, np.full(len(centres), radius), 0.5)]
        lengths = radius * np.exp(np.abs(rng.normal(0, rng.uniform(0, 0.6), len(centres))))
    else:
        centres = size * rng.random((round(log_uniform(rng, 15, 150)), 2))
        lengths = log_uniform(rng, 0.02, 0.12) * size * rng.uniform(0.3, 1, len(centres))
    turns = rng.uniform(0, math.pi) + rng.normal(0, log_uniform(rng, 0.05, 3), len(centres))
    _draw(image, centres, np.c_[lengths, np.full_like(lengths, radius)], turns, rng.random() < 0.6, 1.0)
    return image


def parts(size: int, rng: Generator) -> np.ndarray:
    """A housing with thin bright walls around a faint filling, with bores, slots, plates and pins."""
    image, square_on = np.zeros((size, size), np.float32), rng.choice([0, rng.uniform(0, math.pi)])
    filling, faint = rng.choice([0, *rng.uniform(0.1, 1, 3)]), log_uniform(rng, 0.02, 0.6)
    outer = size * rng.uniform(0.25, 0.48, 2)
    for part in range(round(log_uniform(rng, 4, 45))):
        centre = size / 2 + (outer.min() * rng.uniform(-0.65, 0.65, 2) if part else rng.normal(0, 2, 2))
        axes = size * log_uniform(rng, 0.008, 0.17) * np.exp(rng.normal(0, rng.choice([0, 0.6]), 2))
        axes = np.minimum(axes, size / 4) if part else outer
        turn = rng.uniform(0, math.pi) if part and rng.random() < 0.35 else square_on
        value = rng.choice([0, 1, rng.random(), *np.abs(filling + rng.normal(0, faint / 2, 3))])
        is_round = rng.random() < 0.6
        if rng.random() < (0.25 if part else 0.8):
            _draw(image, centre[None], axes[None], turn, is_round, rng.choice([1, rng.uniform(0.5, 2)]))
            axes = np.maximum(axes - log_uniform(rng, 1.5, size / 25 + 2), 0.1)
        _draw(image, centre[None], axes[None], turn, is_round, value if part else filling)
    return image


FAMILIES: dict[str, Callable[[int, Generator], np.ndarray]] = {
    "foam": foam,
    "grains": grains,
    "fibres": fibres,
    "parts": parts,
    "dead_leaves": lambda size, rng: dead_leaves(1, 1, size, rng)[0, 0].numpy(),
    "ellipses": lambda size, rng: random_ellipses(1, size, rng)[0].numpy(),
}


def random_field(size: int, rng: Generator, grain: float, slope: float) -> np.ndarray:
    """Gaussian, of variance 1. Its spectrum falls as frequency^−slope past features `grain` pixels wide."""
    across, along = fft.fftfreq(size).astype("f4")[:, None], fft.rfftfreq(size).astype("f4")
    amplitude = (1 + np.float32(grain) ** 2 * (across**2 + along**2)) ** np.float32(-slope / 2)
    amplitude[0, 0] = 0
    noise = rng.standard_normal((size, 2 * len(along)), np.float32).view(np.complex64)
    field = fft.irfft2(noise * amplitude, (size, size))
    return field / field.std()


def _draw(
    image: np.ndarray, centres: np.ndarray, axes: np.ndarray, turns: Any, is_round: Any, values: Any
) -> None:
    """Plain ellipses or rectangles. The last three arguments may hold one value for all."""
    leaves, colours = np.zeros((len(centres), 9)), np.empty((len(centres), 1))
    leaves[:, :2], leaves[:, 2:4], leaves[:, 4], colours[:, 0] = centres, axes, turns, values
    paint(image[None], leaves, np.full(len(centres), is_round, bool), colours)


@jit(nogil=True)
def _apart(centres: np.ndarray, radii: np.ndarray, gap: float) -> np.ndarray:
    """The discs that keep `gap` from every earlier one that was kept."""
    kept, count = np.empty(len(radii), np.int64), 0
    for disc in range(len(radii)):
        for other in kept[:count]:
            apart = (centres[disc, 0] - centres[other, 0]) ** 2 + (centres[disc, 1] - centres[other, 1]) ** 2
            if apart < (radii[disc] + radii[other] + gap) ** 2:
                break
        else:
            kept[count] = disc
            count += 1
    return kept[:count]


def _cells(
    size: int, pitch: float, gap: float, rng: Generator, values: Callable[[tuple[int, int]], np.ndarray]
) -> np.ndarray:
    """Voronoi cells about `pitch` pixels wide, each with one value, and 0 in a `gap` between them."""
    side = int(size / pitch) + 3
    seeds = pitch * (np.indices((side, side)) - 1 + rng.random((2, side, side)))
    return _nearest(size, pitch, float(gap), seeds, values((side, side)))


@jit(nogil=True)
def _nearest(size: int, pitch: float, gap: float, seeds: np.ndarray, values: np.ndarray) -> np.ndarray:
    image = np.empty((size, size), np.float32)
    for i in range(size):
        for j in range(size):
            first, second, value = math.inf, math.inf, 0.0
            for row in range(int(i / pitch), int(i / pitch) + 3):
                for column in range(int(j / pitch), int(j / pitch) + 3):
                    squared = (seeds[0, row, column] - i) ** 2 + (seeds[1, row, column] - j) ** 2
                    second = min(second, max(first, squared))
                    if squared < first:
                        first, value = squared, values[row, column]
            inside = math.sqrt(second) - math.sqrt(first) - gap
            image[i, j] = value * (min(max(inside + 0.5, 0.0), 1.0) if gap else 1.0)
    return image
