"""Shrinking CT slices, and varying them for training."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate


def resized(images: Tensor, size: int, mode: str = "bicubic") -> Tensor:
    return interpolate(images[:, None], size, mode=mode, antialias=True)[:, 0].clamp(min=0)


def shrunk(images: Tensor, size: int, mode: str = "bicubic") -> Tensor:
    """Resized, and each scaled to a peak of 1."""
    small = resized(images, size, mode)
    return small / small.amax((1, 2), keepdim=True).clamp(min=1e-12)


def augmented(image: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    """One slice turned, mirrored, zoomed, warped and changed in contrast, then shrunk."""
    # Most patients lie on their backs, which is worth learning.
    turn = rng.uniform(0, 2 * math.pi) if rng.random() < 0.3 else rng.normal(0, 0.12)
    rotation = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
    stretch = np.exp(rng.uniform(-0.3, 0.15) + rng.normal(0, 0.07, 2)) * [1, rng.choice([-1, 1])]
    affine = torch.tensor(np.c_[rotation * stretch, rng.normal(0, 0.08, 2)], dtype=torch.float32)
    # The warp: a coarse grid of points, each moved a little at random, and interpolated at twice the size.
    knots = affine_grid(affine[None], [1, 1, 7, 7], align_corners=True).permute(0, 3, 1, 2)
    knots = knots + torch.from_numpy(rng.normal(0, 0.02, knots.shape)).float()
    grid = interpolate(knots, 2 * size, mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
    warped = grid_sample(image[None, None].float(), grid, padding_mode="reflection", align_corners=True)
    small = shrunk(warped[0], size, "bicubic" if rng.random() < 0.7 else "bilinear")[0]
    return small ** math.exp(rng.normal(0, 0.08))
