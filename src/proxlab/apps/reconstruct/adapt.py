"""Fine-tuning a network on the user's own scan, with no truth: it learns to predict held-out views."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import trange

from proxlab.apps.reconstruct.held_out import SHORTEST_ARC, arc_of, image_error
from proxlab.errors import require
from proxlab.problems.tomography import Tomography
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.fixed_point import ALL

FOLDS, JUDGE = 8, 1
"""The second of these parts of the views judges the result, and training never sees it."""
FEWEST_VIEWS = 2 * FOLDS
STEPS = 84
POSES = 8
"""Of a square. In one pose the network learns the scan's noise by heart, which no other view can show."""
LEARNING_RATE = 6e-5
SETTLING = 0.005
"""The weight of the last move in the loss, which keeps the iteration convergent."""
MARGIN = 0.2
"""In dB. A smaller gain on the judging views may be a loss in the image."""


class Adaptation(NamedTuple):
    steps: int
    """0 if the given weights were kept."""
    gain_db: float
    """By the `Fold.error` of the views that training never saw."""


class Fold:
    """Images from the known views: the `first`, by the given weights, and the `latest` in training."""

    def __init__(self, solver: FFPN, scan: Tomography, known: Tensor, held: Tensor) -> None:
        self.known, self.held = scan.from_views(known), scan.from_views(held)
        self.unit = scan.per_measurement(scan.scale().clamp(min=1e-30))
        # Images that have seen the held-out views would teach the network to keep whatever it is given.
        self.first = self.latest = solver(self.known)

    def error(self, u: Tensor) -> Tensor:
        """Its logarithm. A change that the known views see counts as an error too.

        Each view measures one line of the image's spectrum. Held-out views are blind to the known ones'
        lines, so training would be free to spoil those, and the judge would not notice.
        """
        missed = image_error((self.held.operator(u) - self.held.x) / self.unit)
        changed = image_error(self.known.operator(u - self.first) / self.unit)
        return (missed + changed + 1e-12).log().mean()


def adapt(solver: FFPN, scan: Tomography, progress: bool) -> Adaptation:
    """Change the solver's weights in place, if that gains enough."""
    views = scan.operator.views
    require(views >= FEWEST_VIEWS, f"adapt=true needs at least {FEWEST_VIEWS} views, not {views}")
    arc = arc_of(scan.operator.angles)
    require(arc >= SHORTEST_ARC, f"adapt=true needs an arc of {SHORTEST_ARC}°, not {arc:.0f}°")
    part = scan.operator.angles.argsort().argsort() % FOLDS
    seen, given = part != JUDGE, copy.deepcopy(solver.state_dict())
    judge = Fold(solver, scan, seen, ~seen)
    _train(solver, [Fold(solver, scan, seen & (part != k), part == k) for k in part[seen].unique()], progress)
    gain = 10 * float(judge.error(judge.first) - judge.error(solver(judge.known))) / math.log(10)
    if gain >= MARGIN and solver.converged.all():
        return Adaptation(STEPS, round(gain, 3))
    solver.load_state_dict(given)
    return Adaptation(0, 0.0)


def _train(solver: FFPN, folds: list[Fold], progress: bool) -> None:
    """The folds take turns. Each carries its images on from its last turn, so that none is solved afresh."""
    optimiser = torch.optim.Adam(solver.requires_grad_().parameters())
    for done in trange(1, STEPS + 1, desc="adapting", disable=not progress, leave=False):
        fold = folds[done % len(folds)]
        with torch.enable_grad():
            step = solver.step_for(fold.known)
            step.regulariser = partial(_in_another_pose, step.regulariser, done % POSES)
            with torch.no_grad():
                u = step(fold.latest, ALL)
            before = step(u, ALL)
            u = step(before, ALL)
            move = ((u - before) / fold.unit).square().mean() + 1e-8
            optimiser.zero_grad()
            (fold.error(u) + SETTLING * move.log()).backward()
        # The rate rises over the first round, and falls to a tenth over the second half.
        rising, falling = done / len(folds), 2 * (1 - done / STEPS) + 0.1
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(rising, 1, falling)
        optimiser.step()
        fold.latest = u.detach()
    solver.requires_grad_(False)


def _in_another_pose(regulariser: Callable[..., Tensor], pose: int, *images: Tensor) -> Tensor:
    """The regulariser's result for images that are turned and perhaps mirrored, brought back."""
    mirrored, turns = divmod(pose, 4)
    result = regulariser(*((each.mT if mirrored else each).rot90(turns, (2, 3)) for each in images))
    result = result.rot90(-turns, (2, 3))
    return result.mT if mirrored else result
