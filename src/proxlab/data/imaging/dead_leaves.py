"""Dead-leaves images: shapes of every size that cover each other, with the edges and scales of photographs.

Each leaf is shaded, and some are striped, so the images are not piecewise constant.
"""

import math

import numpy as np
import torch
from torch import Tensor

from proxlab.ops.jit import jit

LEAVES = 250
RADII = (0.02, 0.35)
"""Of the image's side. Between them a radius r has the density 1/r², so the small leaves are many."""
SHADING = 0.25
"""The standard deviation of a leaf's change in brightness from its centre to its rim."""
STRIPED_SHARE, STRIPE_CONTRAST, STRIPE_PERIODS = 0.3, (0.03, 0.15), (4.0, 16.0)
"""Periods are in pixels."""
SATURATION = 0.12
"""The standard deviation of a channel about the leaf's grey. As in photographs, channels are alike."""


def dead_leaves(n: int, channels: int, size: int, rng: np.random.Generator) -> Tensor:
    """(n, channels, size, size), within [0, 1]."""
    images = np.empty((n, channels, size, size), np.float32)
    for image in images:
        image[:] = rng.random()
        radii = size / rng.uniform(1 / RADII[1], 1 / RADII[0], LEAVES)
        contrast = rng.uniform(*STRIPE_CONTRAST, LEAVES) * (rng.random(LEAVES) < STRIPED_SHARE)
        leaves = np.c_[
            size * rng.random((LEAVES, 2)),
            radii[:, None] * np.exp(rng.normal(0, 0.3, (LEAVES, 2))),
            rng.uniform(0, math.pi, LEAVES),
            rng.normal(0, SHADING / 2, (LEAVES, 2)) / radii[:, None],
            contrast,
            2 * math.pi / rng.uniform(*STRIPE_PERIODS, LEAVES),
        ]
        tints = rng.normal(0, SATURATION, (LEAVES, channels)) * (channels > 1)
        paint(image, leaves, rng.random(LEAVES) < 0.5, rng.uniform(0.1, 0.9, (LEAVES, 1)) + tints)
    return torch.from_numpy(images).clamp_(0, 1)


@jit(nogil=True)
def paint(image: np.ndarray, leaves: np.ndarray, is_round: np.ndarray, colours: np.ndarray) -> None:
    """Cover `image` (channels, size, size) with each leaf in turn: an ellipse or a rectangle."""
    size = image.shape[1]
    for leaf in range(len(leaves)):
        x, y, a, b, turn, shade_along, shade_across, contrast, frequency = leaves[leaf]
        cos, sin, reach = math.cos(turn), math.sin(turn), math.hypot(a, b) + 1
        for i in range(max(int(x - reach), 0), min(int(x + reach) + 1, size)):
            for j in range(max(int(y - reach), 0), min(int(y + reach) + 1, size)):
                along, across = (i - x) * cos + (j - y) * sin, (j - y) * cos - (i - x) * sin
                if is_round[leaf]:
                    depth = (1 - math.sqrt((along / a) ** 2 + (across / b) ** 2)) * min(a, b)
                else:
                    depth = min(a - abs(along), b - abs(across))
                cover = min(depth + 0.5, 1.0)  # an edge covers a part of its pixels
                if cover > 0:
                    light = shade_along * along + shade_across * across
                    if contrast > 0:
                        light += contrast * math.sin(frequency * along)
                    for channel in range(len(image)):
                        image[channel, i, j] += cover * (
                            colours[leaf, channel] + light - image[channel, i, j]
                        )
