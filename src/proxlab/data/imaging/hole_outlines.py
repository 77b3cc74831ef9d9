"""Random outlines of holes: polygons about the origin, whose corners are complex numbers."""

import math

import numpy as np
from numpy.random import Generator

AROUND = np.linspace(0, 2 * math.pi, 48, endpoint=False)


def turned(outline: np.ndarray, angle: float, radius: float) -> np.ndarray:
    """Scaled too, to the area of a circle of this radius."""
    area = abs((outline.conj() * np.roll(outline, 1)).imag.sum()) / 2
    return outline * np.exp(1j * angle) * radius * math.sqrt(math.pi / max(area, 1e-3))


def oval(rng: Generator) -> np.ndarray:
    """From a circle or an ellipse to a rounded rectangle."""
    power = rng.choice([2, rng.uniform(2, 4)])
    radii = (np.abs(np.cos(AROUND)) ** power + np.abs(np.sin(AROUND)) ** power) ** (-1 / power)
    return _stretched(radii * np.exp(1j * AROUND), rng, 2.5)


def pebble(rng: Generator) -> np.ndarray:
    return _wavy(rng, 4, rng.uniform(0.05, 0.4))


def blob(rng: Generator) -> np.ndarray:
    return _wavy(rng, int(rng.integers(3, 9)), rng.uniform(0.3, 0.7))


def polygon(rng: Generator) -> np.ndarray:
    """Regular, uneven or with dents."""
    count, disorder = rng.integers(3, 9), rng.choice([0, 0.5, 1, 1])
    angles = (np.arange(count) + disorder * rng.uniform(-0.35, 0.35, count)) * 2 * math.pi / count
    radii = 1 - disorder * rng.choice([0.2, 0.7]) * rng.random(count)
    return _stretched(radii * np.exp(1j * angles), rng, 2)


def rectangle(rng: Generator) -> np.ndarray:
    corners = _stretched(np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]), rng, 5)
    return corners + rng.choice([0, 0, rng.normal(0, 0.5)]) * corners.imag


def cross(rng: Generator) -> np.ndarray:
    """Three to five arms, or a star. With short arms it is a T or an L."""
    if rng.random() < 0.2:
        points = 2 * rng.integers(3, 8)
        return np.resize([1, rng.uniform(0.4, 0.75)], points) * np.exp(
            2j * math.pi * np.arange(points) / points
        )
    arms, half_width = rng.choice([3, 4, 4, 4, 4, 5]), rng.uniform(0.15, 0.42)
    root = half_width / math.tan(math.pi / arms)
    lengths = 1 - rng.choice([0, 0, 0.5, 2]) * rng.random(arms) * (np.arange(arms) > 1)
    tips = np.maximum(lengths, root)[:, None] + np.array([-1j, 1j]) * half_width
    arm = np.c_[tips, np.full(arms, root + 1j * half_width)]
    return (arm * np.exp(2j * math.pi * np.arange(arms) / arms)[:, None]).ravel()


def slot(rng: Generator) -> np.ndarray:
    """A straight, bent or winding band with round ends."""
    along = np.linspace(-1, 1, 16)
    bend, winding = rng.choice([0, 1, 1], 2) * rng.uniform(-1, 1, 2)
    heading = np.exp(1j * (1.5 * bend * along + 0.8 * winding * np.cos(math.pi * along)))
    middle = np.cumsum(heading) - heading / 2
    half_width = rng.uniform(0.8, 2.6) * (1 + rng.choice([0, 0.4]) * along * rng.random())
    side, cap = 1j * heading * half_width, np.exp(-1j * math.pi * np.arange(1, 6) / 6)
    outline = np.r_[
        middle + side, middle[-1] + side[-1] * cap, (middle - side)[::-1], middle[0] - side[0] * cap
    ]
    return outline - middle.mean()


def _wavy(rng: Generator, lobes: int, roughness: float) -> np.ndarray:
    orders = np.arange(2, lobes + 1)[:, None]
    waves = rng.normal(size=orders.shape) / orders * np.cos(orders * AROUND + rng.uniform(0, 7, orders.shape))
    return _stretched(np.exp(roughness * waves.sum(0) + 1j * AROUND), rng, 1.8)


def _stretched(outline: np.ndarray, rng: Generator, most: float) -> np.ndarray:
    return outline.real * most ** max(rng.uniform(-0.3, 1), 0) + 1j * outline.imag


OUTLINES = (oval, pebble, pebble, blob, blob, polygon, polygon, rectangle, cross, slot)
"""Those that are named twice are drawn twice as often."""
