"""Random acrylic discs with holes. Lengths are in mm.

A disc is built as a depth: how far each point lies inside the acrylic, negative in air.
"""

import math

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import interpolate

from proxlab.data.imaging.draws import log_uniform
from proxlab.data.imaging.hole_outlines import OUTLINES, turned
from proxlab.ops.jit import jit
from proxlab.problems.discs import PIXEL, RADIUS, SIZE

GRID = 160
"""Depths are nearly linear across an edge, so this coarse grid places edges finely."""
SPACING = SIZE * PIXEL / GRID
AXIS = ((np.arange(GRID) - (GRID - 1) / 2) * SPACING).astype(np.float32)
FARTHEST_CENTRE = 2.6
THINNEST_WALL = 1.2
CELLS_SHARE = 0.33
TRIES, SHRINKING = 150, 0.994
"""A hole is tried in so many places, a little smaller each time."""


def images_of(depths: Tensor) -> Tensor:
    """(n, SIZE, SIZE), 1 in acrylic."""
    return interpolate(depths[:, None], SIZE, mode="bilinear")[:, 0].div_(PIXEL).add_(0.5).clamp_(0, 1)


def random_depth(rng: Generator) -> np.ndarray:
    centre = rng.normal(0, 1, 2)
    centre *= min(1, FARTHEST_CENTRE / np.hypot(*centre))
    x, y = np.meshgrid(AXIS - np.float32(centre[0]), AXIS - np.float32(centre[1]), indexing="ij")
    disc = np.float32(RADIUS + rng.normal(0, 0.08)) - np.hypot(x, y)
    inside_rim = disc - np.float32(log_uniform(rng, 1.8, 7))
    if rng.random() < CELLS_SHARE:
        holes = _cells(x, y, inside_rim, rng)
        if rng.random() < 0.2:
            _scatter(holes, inside_rim, int(rng.integers(1, 5)), rng)
    else:
        holes = np.full_like(disc, RADIUS)
        count = rng.choice(
            [rng.integers(1, 6), rng.integers(5, 15), rng.integers(15, 30)], p=[0.17, 0.71, 0.12]
        )
        _scatter(holes, inside_rim, count, rng)
    return np.minimum(disc, holes)


def _cells(x: np.ndarray, y: np.ndarray, inside_rim: np.ndarray, rng: Generator) -> np.ndarray:
    """The depth around holes that tile the disc, with walls between them."""
    if rng.random() < 0.45:  # curved walls
        x, y = x + _waves(x, y, rng), y + _waves(x, y, rng)
    cell, to_walls = (_between_seeds if rng.random() < 0.75 else _between_lines)(x, y, rng)
    wall = log_uniform(rng, 1.5 * THINNEST_WALL, 8)
    half_walls = wall / 2 * (1 + rng.choice([0, 1]) * rng.random(cell.max() + 1))
    half_walls[rng.random(len(half_walls)) < rng.choice([0, 0, 0.15, 0.4])] = 2 * RADIUS  # left solid
    to_edges = np.concatenate([to_walls - half_walls.astype(np.float32)[cell], inside_rim[None]])
    rounding = np.float32(log_uniform(rng, 0.1, 2.2))
    nearest = to_edges.min(0)
    # A soft minimum rounds the corners.
    return rounding * np.log(np.exp(((nearest - to_edges) / rounding).clip(min=-20)).sum(0)) - nearest


def _between_seeds(x: np.ndarray, y: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each point's Voronoi cell, and its distance to the border with each other cell."""
    count, choices = round(log_uniform(rng, 4, 22)), rng.choice([1, 3, 10])
    places = _in_circle(rng, (count, choices), RADIUS - 4)
    seeds = places[:, 0].copy()
    for k in range(1, count):  # more choices spread the seeds more evenly
        seeds[k] = places[k, np.abs(places[k, :, None] - seeds[:k]).min(1).argmax()]
    across, along = (part.astype(np.float32)[:, None, None] for part in (seeds.real, seeds.imag))
    squares = (x - across) ** 2 + (y - along) ** 2
    cell = squares.argmin(0)
    apart = (2 * np.abs(seeds[:, None] - seeds) + np.eye(count)).astype(np.float32)
    own = 2 * RADIUS * np.eye(count, dtype=np.float32)
    return cell, (squares - squares.min(0)) / apart[:, cell] + own[:, cell]


def _between_lines(x: np.ndarray, y: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The same for the pieces between straight cuts, which may be parallel or at right angles."""
    count = rng.integers(2, 7)
    angles = rng.uniform(0, 2 * math.pi) + rng.choice([0, 1, 1, 2 / 3, 0.77]) * math.pi / 2 * np.arange(count)
    angles += rng.choice([0, 0.15, 1]) * rng.normal(size=count)
    offsets = (rng.permutation(count) + rng.uniform(0.2, 0.8, count) - count / 2) * 1.6 * RADIUS / count
    cos, sin, offsets = np.array([np.cos(angles), np.sin(angles), offsets], np.float32)[..., None, None]
    beyond = x * cos + y * sin - offsets
    return np.tensordot(2 ** np.arange(count), beyond > 0, 1), np.abs(beyond)


def _waves(x: np.ndarray, y: np.ndarray, rng: Generator) -> np.ndarray:
    """A smooth displacement, too gentle to fold the plane."""
    shift = np.zeros_like(x)
    for _ in range(3):
        wave = np.exp(2j * math.pi * rng.random()) * log_uniform(rng, 0.06, 0.4)
        phase = float(wave.real) * x + float(wave.imag) * y + rng.uniform(0, 2 * math.pi)
        shift += float(rng.uniform(0.05, 0.25) / abs(wave)) * np.sin(phase)
    return shift


def _scatter(holes: np.ndarray, inside_rim: np.ndarray, count: int, rng: Generator) -> None:
    """Adds up to `count` holes to the depth `holes`. Those of one disc often share a shape or a direction."""
    kinds = rng.choice(len(OUTLINES), rng.choice([1, 1, 2, 8]))
    wall, rounding = log_uniform(rng, THINNEST_WALL, 5), rng.choice([0, rng.uniform(0, 2)])
    radius = RADIUS * math.sqrt(rng.uniform(0.1, 0.65) / max(count, 2))
    radii = np.sort(radius * rng.lognormal(0, rng.choice([0.05, 0.25, 0.5]), count).clip(0.35, 2.2))[::-1]
    alike, direction, spread = rng.random() < 0.15, rng.uniform(0, 2 * math.pi), rng.choice([0.15, 9, 9, 9])
    outline = OUTLINES[kinds[0]](rng)
    for radius in radii:
        outline = outline if alike else OUTLINES[rng.choice(kinds)](rng)
        rounded = float(min(rounding, 0.3 * radius))
        corners = turned(outline, direction + spread * rng.normal(), radius - rounded)
        _place(holes, inside_rim, corners, _in_circle(rng, (TRIES,), RADIUS - 4), rounded, wall)


@jit(nogil=True)
def _place(
    holes: np.ndarray,
    inside_rim: np.ndarray,
    corners: np.ndarray,
    places: np.ndarray,
    grown: float,
    wall: float,
) -> None:
    """Cuts the polygon, grown by `grown`, at the first place where it keeps clear. Points are complex."""
    for k, place in enumerate(places):
        polygon = place + corners * SHRINKING**k
        if _is_clear(holes, polygon, grown + wall) and _is_clear(inside_rim, polygon, grown):
            _cut(holes, polygon, grown)
            return


@jit(nogil=True)
def _is_clear(depth: np.ndarray, polygon: np.ndarray, least: float) -> bool:
    for k in range(len(polygon)):
        side = polygon[k - 1] - polygon[k]
        points = int(abs(side) / SPACING) + 1
        for step in range(points):
            point = (polygon[k] + side * step / points) / SPACING
            i, j = math.floor(point.real + GRID / 2), math.floor(point.imag + GRID / 2)
            if min(i, j) < 0 or max(i, j) >= GRID or depth[i, j] < least:
                return False
    return True


@jit(nogil=True, fastmath=True)
def _cut(holes: np.ndarray, polygon: np.ndarray, grown: float) -> None:
    """Only near the polygon: as far as the thickest wall and the next hole's rounding."""
    reach = grown + 7.5
    top, bottom = np.searchsorted(AXIS, np.array([polygon.real.min() - reach, polygon.real.max() + reach]))
    left, right = np.searchsorted(AXIS, np.array([polygon.imag.min() - reach, polygon.imag.max() + reach]))
    for i in range(top, bottom):
        nearest, sign = np.full(right - left, 1e9), np.ones(right - left)
        for k in range(len(polygon)):
            side = polygon[k - 1] - polygon[k]
            x, inverse = AXIS[i] - polygon[k].real, 1 / (abs(side) ** 2 + 1e-12)
            crosses = (polygon[k].real > AXIS[i]) != (polygon[k - 1].real > AXIS[i])
            crossing = x * side.imag / side.real if crosses else -1e9
            for j, y in enumerate(AXIS[left:right] - polygon[k].imag):
                along = min(max((x * side.real + y * side.imag) * inverse, 0.0), 1.0)
                nearest[j] = min(nearest[j], (x - along * side.real) ** 2 + (y - along * side.imag) ** 2)
                sign[j] *= -1 if y < crossing else 1
        holes[i, left:right] = np.minimum(holes[i, left:right], sign * np.sqrt(nearest) - grown)


def _in_circle(rng: Generator, shape: tuple[int, ...], radius: float) -> np.ndarray:
    return radius * np.sqrt(rng.random(shape)) * np.exp(2j * math.pi * rng.random(shape))
