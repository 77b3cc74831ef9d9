"""Judging without a truth: how well an image from some views predicts the others.

This picks a weight, a geometry or a constraint. It cannot judge what all views share, such as stripes,
or what none sees, such as a missing wedge.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from proxlab.problems.tomography import Tomography

FOLDS = 6
"""One view in this many is held out."""


def views_of(problem: Tomography, chosen: Tensor | slice) -> Tomography:
    radon = problem.operator
    return Tomography(replace(radon, angles=radon.angles[chosen]), problem.x[:, chosen])


class HeldOut:
    """Candidates that are compared must hold out the same views, so the split goes by their position."""

    def __init__(self, problem: Tomography, folds: int = 1) -> None:
        position = torch.arange(problem.operator.views, device=problem.x.device) % FOLDS
        # The first view is never held out: it would have to be extrapolated.
        self.splits = [
            (views_of(problem, position != fold), views_of(problem, position == fold))
            for fold in range(1, FOLDS, FOLDS // folds)
        ]

    def residuals(self, solve: Callable[[Tomography], Tensor]) -> Tensor:
        """The predictions less the measurements, (n, held-out views, bins)."""
        return torch.cat([held.operator(solve(known)) - held.x for known, held in self.splits], 1)
