"""Splitting images into two classes, and scoring the split."""

import torch
from torch import Tensor


def otsu_threshold(images: Tensor) -> Tensor:
    """For each image, the largest value of the darker class, where the classes are the most distinct."""
    values = images.flatten(1).sort().values
    darker = torch.arange(1, values.shape[1], device=values.device, dtype=torch.float64)
    sums = (values.double() - values.double().mean(1, keepdim=True)).cumsum(1)[:, :-1]
    between = sums.square() / (darker * darker.flip(0))
    return values.gather(1, between.argmax(1, keepdim=True))[:, 0]


def matthews_correlation(found: Tensor, truth: Tensor) -> Tensor:
    """Of each pair of masks: 1 if they agree, and 0 by chance or if either has one class only."""
    first, second, both = (mask.flatten(1).double().mean(1) for mask in (found, truth, found & truth))
    spread = (first * (1 - first) * second * (1 - second)).sqrt()
    return torch.where(spread > 0, (both - first * second) / spread, 0)
