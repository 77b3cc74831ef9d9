"""Where the rotation axis projects to on the detector."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from proxlab.ct.misfit import rough_misfit
from proxlab.errors import require
from proxlab.problems.tomography import Tomography

OPPOSITE = math.radians(1.5)
"""Views this close to opposite count as mirror images."""
SNAP = 0.2
"""An axis found within this many bins of the detector's middle is taken to be there."""


def find_center(problem: Tomography) -> tuple[float, str]:
    """The axis in bins, common to all the problem's slices, and how it was found."""
    radon, x = problem.operator, problem.x.mean(0).double()
    middle = (radon.bins - 1) / 2
    if not is_cut_off(x) and radon.views > 3:
        (center, doubt), method = _by_mass(x, radon.angles), "from the views' centres of mass"
    else:
        center, miss = _by_mirror(x, radon.angles)
        doubt, method = 0.5, "from opposite views"
        if miss > OPPOSITE:
            center, method = _by_misfit(problem, center), "from the smallest misfit"
    require(
        0 <= center <= radon.bins - 1 and doubt < max(2, radon.bins / 50),
        "the views agree on no rotation axis: check angles= (without it they are taken to span 180°) and "
        f"layout=, or set center= (the detector's middle is {middle:g})",
    )
    return (middle if abs(center - middle) <= min(max(SNAP, doubt), 0.5) else center), method


def is_cut_off(x: Tensor) -> bool:
    """Whether the object reaches past the detector in some view."""
    edges = x[:, [0, 1, -2, -1]].unflatten(1, (2, 2)).mean(2)
    noise = (x[:, [0, -1]] - x[:, [1, -2]]).abs().median()
    return bool(edges.abs().max() > 0.05 * x.abs().max() + 4 * noise)


def _by_mass(x: Tensor, angles: Tensor) -> tuple[float, float]:
    """Each view's centre of mass lies at center + a·cosθ + b·sinθ. Also gives three standard errors."""
    bins = torch.arange(x.shape[1], dtype=x.dtype)
    # Flat fields leave a faint background that would pull like mass, so only the object's shadow counts.
    seen = (x.mean(0) > 0.02 * x.mean(0).max()) | (x.amax(0) > 0.1 * x.max())
    margin = x.shape[1] // 50 + 2
    inside = (
        (bins >= bins[seen].min() - margin) & (bins <= bins[seen].max() + margin) if seen.any() else ~seen
    )
    x = (x - (x[:, ~inside].mean() if (~inside).any() else 0)) * inside
    design = torch.stack([torch.ones_like(angles), angles.cos(), angles.sin()], 1)
    centres, solve = (x @ bins / x.sum(1)).nan_to_num(-1, -1, -1), torch.linalg.pinv(design)
    scatter = (centres - design @ solve @ centres).norm() / math.sqrt(len(x) - 3)
    return float(solve[0] @ centres), float(3 * scatter * solve[0].norm())


def _by_mirror(x: Tensor, angles: Tensor) -> tuple[float, float]:
    """The axis about which the most nearly opposite views mirror each other, and their miss of 180°."""
    turn = (angles % (2 * math.pi)).numpy()
    order = turn.argsort()
    after = np.searchsorted(turn[order], (turn + math.pi) % (2 * math.pi))
    partner = order[np.stack([after % len(turn), after - 1])]
    miss = np.abs((turn[partner] - turn) % (2 * math.pi) - math.pi)
    side, views = np.nonzero(miss <= miss.min() + 1e-3)
    bins = x.shape[1]
    ones, errors = np.ones(bins), np.zeros(2 * bins - 1)
    for a, b in zip(x.numpy()[views[:64]], x.numpy()[partner[side, views][:64]], strict=True):
        # Entry k sums over the bins i and k − i, which mirror each other about k/2.
        errors = errors + np.convolve(a * a + b * b, ones) - 2 * np.convolve(a, b)
    errors = errors / np.convolve(ones, ones)
    k = bins // 2 + int(errors[bins // 2 : -(bins // 2)].argmin())
    left, at, right = errors[k - 1 : k + 2]
    shift = (left - right) / (2 * (left - 2 * at + right)) if at < min(left, right) else 0
    return float(k + shift) / 2, float(miss.min())


def _by_misfit(problem: Tomography, guess: float) -> float:
    from scipy.optimize import minimize_scalar

    radon = problem.operator
    factor = math.ceil(radon.bins / 128)

    def misfit(center: float) -> float:
        return float(rough_misfit(Tomography(replace(radon, center=center), problem.x)).misfit.square().sum())

    reach = radon.bins / 16
    return float(
        minimize_scalar(misfit, bounds=(guess - reach, guess + reach), options={"xatol": 0.05 * factor}).x
    )
