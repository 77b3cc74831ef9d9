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

FOLDS = 8
"""One of these parts of the views judges the weights, and training never sees it. The others take turns."""
FEWEST_VIEWS = 2 * FOLDS
STEPS, JUDGED_EVERY = 84, 21
POSES = 8
"""Of a square. In one pose the network learns the scan's noise by heart, which no other view can show."""
LEARNING_RATE = 6e-5
SETTLING = 0.005
"""The weight of the last move in the loss, which keeps the iteration convergent."""


class Adaptation(NamedTuple):
    steps: int
    """Those that led to the weights that were kept; 0 if none beat the given ones."""
    gain_db: float
    """On the views that training never saw."""


def adapt(solver: FFPN, scan: Tomography, progress: bool) -> Adaptation:
    """Change the solver's weights in place."""
    views = scan.operator.views
    require(views >= FEWEST_VIEWS, f"adapt=true needs at least {FEWEST_VIEWS} views, not {views}")
    arc = arc_of(scan.operator.angles)
    require(arc >= SHORTEST_ARC, f"adapt=true needs an arc of {SHORTEST_ARC}°, not {arc:.0f}°")
    part = scan.operator.angles.argsort().argsort() % FOLDS
    judge, seen = scan.from_views(part == 1), scan.from_views(part != 1)
    turns = [
        (scan.from_views((part != 1) & (part != fold)), scan.from_views(part == fold))
        for fold in range(FOLDS)
        if fold != 1
    ]
    unit = scan.per_measurement(scan.scale().clamp(min=1e-30))

    def error(held: Tomography, u: Tensor) -> Tensor:
        return (image_error((held.operator(u) - held.x) / unit) + 1e-12).log().mean()

    u = solver(seen)
    first = least = float(error(judge, u))
    kept, weights = 0, copy.deepcopy(solver.state_dict())
    # Images that have seen a turn's held-out views would teach the network to keep whatever it is given.
    images = [solver(known) for known, _ in turns]
    optimiser = torch.optim.Adam(solver.requires_grad_().parameters(), LEARNING_RATE)
    for done in trange(1, STEPS + 1, desc="adapting", disable=not progress, leave=False):
        known, held = turns[turn := done % len(turns)]
        with torch.enable_grad():
            step = solver.step_for(known)
            step.regulariser = partial(_in_another_pose, step.regulariser, done % POSES)
            with torch.no_grad():
                u = step(images[turn], ALL)
            before = step(u, ALL)
            u = step(before, ALL)
            move = ((u - before) / unit).square().mean() + 1e-8
            optimiser.zero_grad()
            (error(held, u) + SETTLING * move.log()).backward()
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(
            done / len(turns), 2 * (1 - done / STEPS) + 0.1, 1
        )
        optimiser.step()
        images[turn] = u.detach()
        if (
            done % JUDGED_EVERY == 0
            and (now := float(error(judge, solver(seen)))) < least
            and solver.converged.all()
        ):
            least, kept, weights = now, done, copy.deepcopy(solver.state_dict())
    solver.requires_grad_(False).load_state_dict(weights)
    return Adaptation(kept, round(10 * (first - least) / math.log(10), 3))


def _in_another_pose(regulariser: Callable[..., Tensor], pose: int, *images: Tensor) -> Tensor:
    """The regulariser's result for images that are turned and perhaps mirrored, brought back."""
    mirrored, turns = divmod(pose, 4)
    result = regulariser(*((each.mT if mirrored else each).rot90(turns, (2, 3)) for each in images))
    result = result.rot90(-turns, (2, 3))
    return result.mT if mirrored else result
