"""Solvers whose free settings are chosen on validation data."""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from proxlab.errors import is_number, require
from proxlab.problems.imaging import Imaging
from proxlab.solvers.base import Solver

TUNING_PIXELS = 16 * 128**2


class Tunable(Solver):
    free: tuple[str, ...] = ()

    def setting(self, name: str, value: float | None, start: float) -> None:
        """Keep a positive setting in a buffer. None leaves it to `tune`, which searches from `start`."""
        require(
            value is None or (is_number(value) and value > 0), f"{name}={value} must be a positive number"
        )
        self.register_buffer(name, torch.tensor(start if value is None else value, dtype=torch.float64))
        self.free += (name,) * (value is None)

    def tune(self, problem: Imaging, truth: Tensor | None) -> dict[str, float]:
        if truth is None or len(problem) == 0:
            return {}
        rows = slice(None, None, math.ceil(len(problem) / max(2, TUNING_PIXELS // truth[0].numel())))
        for name in self.free * min(len(self.free), 2):  # settings depend on each other

            def error(value: float, name: str = name) -> float:
                self.get_buffer(name).fill_(value)
                return -float(problem.psnr(self(problem[rows]), truth[rows]).mean())

            self.get_buffer(name).fill_(minimise(error, float(self.get_buffer(name)), 1.5))
        return {name: float(self.get_buffer(name)) for name in self.free}


def minimise(error: Callable[[float], float], start: float, factor: float, reach: int = 12) -> float:
    """The best positive setting, sought from `start` in steps of `factor`."""
    return start * factor ** walk_downhill(lambda k: error(start * factor**k), reach)


def walk_downhill(error: Callable[[int], float], reach: int) -> float:
    """From 0 in whole steps, `reach` of them at most, to the vertex of a parabola through the last three."""
    at = cache(error)
    way = 1 if at(1) < at(0) else -1
    k = 0
    while at(k + way) < at(k):
        k += way
        if abs(k) == reach:
            return k
    curvature = at(k - 1) - 2 * at(k) + at(k + 1)
    return k + ((at(k - 1) - at(k + 1)) / (2 * curvature) if curvature > 0 else 0)
