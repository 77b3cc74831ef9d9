"""Our feasibility-based fixed-point network."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from proxlab.errors import require, require_choice
from proxlab.ops.radon import Radon
from proxlab.ops.radon.block import BANDS, Block
from proxlab.ops.radon.filters import typical_value, view_gaps
from proxlab.ops.radon.noise import noise_variance
from proxlab.problems.tomography import Tomography
from proxlab.solvers.imaging.fixed_point import FixedPoint
from proxlab.solvers.imaging.lipschitz import Lipschitz
from proxlab.solvers.imaging.unet import UNet

REGULARISERS = {"unet": UNet, "lipschitz": Lipschitz}
VIEW_RANGE = (1 / 2, 3)
"""Training covers this many times the views of its data."""
BRIGHTEST = 1000.0
"""In units of the image's typical value. A bounded clamp guarantees that a fixed point exists."""


class FFPN(FixedPoint):
    """u ← R(P(u)), with P the block projection, damped on each ray by its estimated noise.

    This is the published iteration read half a step later: the output lacks the noise that P lets in.
    """

    def __init__(
        self, *, depth: int, tol: float = 3e-4, anderson: int = 5, regulariser: str = "unet"
    ) -> None:
        super().__init__(depth=depth, tol=tol, anderson=anderson)
        require_choice("solver.regulariser", regulariser, REGULARISERS)
        self.regulariser = REGULARISERS[regulariser]()
        self.damping = nn.Parameter(torch.zeros(BANDS))

    def require_trained_for(self, problem: Tomography, trained_on: Tomography) -> None:
        """Training varies the number of views and the noise, but not the size, the detector or the arc."""
        here, there = problem.operator, trained_on.operator
        if here.equals(there):
            return
        fewest, most = (max(round(factor * there.views), 1) for factor in VIEW_RANGE)
        # Twice the even spacing of these views, and little more than that of the fewest in training.
        allowed_gap = min(2 / here.views, 1.1 / fewest) * math.pi
        gap = _widest_gap(here)
        spread = gap <= allowed_gap
        views_needed = f"evenly spread views, but these leave a gap of {math.degrees(gap):.0f}°"
        if _widest_gap(there) > 2 * math.pi / there.views:  # it was trained with a missing wedge
            missed = _farthest(there.angles, here.angles)
            spread = missed <= allowed_gap / 2
            views_needed = (
                f"the directions of its training, but these miss one by {math.degrees(missed):.0f}°"
            )
        needs = {
            f"size={there.size}, not {here.size}": here.size == there.size,
            f"bins about {there.bin_width:.2g} pixels wide, not {here.bin_width:.2g}": (
                abs(here.bin_width / there.bin_width - 1) < 0.1
            ),
            "a detector that spans the image's width about the axis": (
                _reach(here) >= 0.9 * min(here.size / 2, _reach(there))
            ),
            f"{fewest} to {most} views, not {here.views}": fewest <= here.views <= most,
            views_needed: spread,
        }
        unmet = [need for need, met in needs.items() if not met]
        require(not unmet, f"the model needs {'; '.join(unmet)}: check size= and detector=, or use solver=tv")

    def step_for(self, problem: Tomography, autocast: bool = False) -> "_Step":
        return _Step(self, problem, autocast)


def _widest_gap(radon: Radon) -> float:
    return float(view_gaps(radon.angles)[0].max())


def _farthest(wanted: Tensor, given: Tensor) -> float:
    """The largest angle from a wanted direction to the nearest given one. Opposite views count as one."""
    apart = (wanted.cpu()[:, None] - given.cpu()) % math.pi
    return float(torch.minimum(apart, math.pi - apart).amin(1).max())


def _reach(radon: Radon) -> float:
    """From the axis to the nearer end of the detector, in pixels."""
    return (min(radon.center, radon.bins - 1 - radon.center) + 0.5) * radon.bin_width


class _Step:
    """Noise and scale come from each sinogram alone, so scaling a sinogram scales its image."""

    period = 1

    def __init__(self, network: FFPN, problem: Tomography, autocast: bool) -> None:
        radon, x = problem.operator, problem.x
        self.autocast = autocast
        self.regulariser: Callable[..., Tensor] = network.regulariser
        if isinstance(network.regulariser, Lipschitz):  # bounding its kernels is slow, and waits for a GPU
            self.regulariser = partial(network.regulariser, kernels=network.regulariser.kernels())
        self.margin = -radon.size % 4
        self.typical = typical_value(radon, x)
        self.scale = self.typical.clamp(min=1e-30)
        variance = noise_variance(x / self.scale)
        damping = 40 * (5 * network.damping).exp()[:, None, None] * variance[:, None]
        self.project = Block(radon, x, damping)
        precision = radon.adjoint(1 / (variance + 0.05)).clamp(min=1e-2)
        noise = -0.5 * avg_pool2d(self._padded(precision / 10), 2).log()
        density = torch.full_like(noise, math.log(4 * radon.views / radon.size))
        self.guides = torch.cat([noise, density, torch.ones_like(noise)], 1)

    def __call__(self, u: Tensor, rows: Tensor | slice, k: int = 0) -> Tensor:
        size, scale = u.shape[-1], self.scale[rows]
        feasible = self.project(u, rows)
        feasible, move = self._padded(feasible / scale), self._padded((feasible - u) / scale)
        with torch.autocast(u.device.type, torch.bfloat16, enabled=self.autocast):
            regular = self.regulariser(feasible, move, self.guides[rows])
        return regular[:, 0, :size, :size].clamp(0, BRIGHTEST) * self.typical[rows]

    def _padded(self, images: Tensor) -> Tensor:
        return pad(images[:, None], (0, self.margin, 0, self.margin), mode="replicate")
