"""Our feasibility-based fixed-point network."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from proxlab.errors import require_choice
from proxlab.ops.radon.block import BANDS
from proxlab.ops.sampling import as_channels
from proxlab.problems.imaging import Imaging, Rows
from proxlab.solvers.imaging.fixed_point import FixedPoint
from proxlab.solvers.imaging.lipschitz import Lipschitz
from proxlab.solvers.imaging.own_regulariser import OwnRegulariser
from proxlab.solvers.imaging.unet import UNet

REGULARISERS = {"unet": UNet, "lipschitz": Lipschitz}
BRIGHTEST = 1000.0
"""In units of the image's typical value. A bounded clamp guarantees that a fixed point exists."""
FIRST_DAMPING = 40.0
"""The data step's damping before training, in noise variances. It is the ideal one for an estimate that is
off by 1/√40, or 16%, of the image's typical value."""
DAMPING_PACE = 5.0
"""The damping's logarithm moves this many times faster than a weight, since it may have far to go."""
ANCHOR_STEP = 20
"""By this step an image is as good as it gets, and most have stopped."""


class Anchor(NamedTuple):
    """From `step` on, an image is first moved `strength` of the way back to where it was at that step."""

    step: int
    strength: float

    def pulled(self, u: Tensor, held: Tensor, rows: Rows, k: int) -> Tensor:
        """Where step k starts from. `held` keeps the whole batch's images at the anchor's step."""
        if k == self.step:
            held[rows] = u.detach()
        return u.lerp(held[rows], self.strength) if k > self.step else u


class FFPN(FixedPoint):
    """u ← R(P(u)), with P the problem's data step, damped by the noise of each measurement.

    This is the published iteration read half a step later: the output lacks the noise that P lets in.
    """

    named_parts = ("regulariser",)

    block = 4
    """The U-Net halves its images twice, so they are padded to a multiple of this."""

    def __init__(
        self, *, depth: int, tol: float = 3e-4, anderson: int = 5, regulariser: str | dict[str, Any] = "unet"
    ) -> None:
        super().__init__(depth=depth, tol=tol, anderson=anderson)
        self.regulariser = self._regulariser_for(regulariser)
        self.damping = nn.Parameter(torch.zeros(BANDS))

    def _regulariser_for(self, option: Any) -> nn.Module:
        if isinstance(option, dict):
            return OwnRegulariser(option)
        require_choice("solver.regulariser", option, REGULARISERS)
        return REGULARISERS[option]()

    def setup(self, problem: Imaging) -> None:
        if isinstance(self.regulariser, OwnRegulariser):
            self.regulariser.require_serves(self.padded(as_channels(torch.ones(1, *problem.image_shape))))
        elif problem.channels > 1:
            self.regulariser = type(self.regulariser)(problem.channels)

    def require_trained_for(self, problem: Imaging, trained_on: Imaging) -> None:
        problem.require_like(trained_on)

    def step_for(self, problem: Imaging, autocast: bool = False) -> "_Iteration":
        return _Iteration(self, problem, autocast)

    def anchor_for(self, problem: Imaging) -> Anchor:
        return Anchor(ANCHOR_STEP, problem.anchoring)

    def guides(self, problem: Imaging, variance: Tensor) -> Tensor:
        """What the regulariser is told of the noise and the geometry, at half the resolution."""
        noise = -0.5 * avg_pool2d(self.padded(problem.precision(variance)), 2).log()
        density = torch.full_like(noise, math.log(problem.density))
        return torch.cat([noise, density, torch.ones_like(noise)], 1)

    def padded(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        if height % self.block == width % self.block == 0:
            return images
        return pad(images, (0, -width % self.block, 0, -height % self.block), mode="replicate")


class _Iteration:
    """R sees images in units of their typical value, so scaling the measurements scales the image."""

    period = 1

    def __init__(self, network: FFPN, problem: Imaging, autocast: bool) -> None:
        self.autocast, self.lowest = autocast, max(problem.lowest, -BRIGHTEST)
        self.regulariser: Callable[..., Tensor] = network.regulariser
        if isinstance(network.regulariser, Lipschitz):  # bounding its kernels is slow, and waits for a GPU
            self.regulariser = partial(network.regulariser, kernels=network.regulariser.kernels())
        self.padded, self.anchor = network.padded, network.anchor_for(problem)
        self.held = problem.blank() if self.anchor.strength else None
        self.typical = problem.scale()[:, None, None, None]
        self.scale = self.typical.clamp(min=1e-30)
        variance = problem.variance(self.scale)
        factors = FIRST_DAMPING * (DAMPING_PACE * network.damping).exp()
        self.project = problem.data_step(problem.per_measurement(factors) * variance[:, None])
        self.guides = network.guides(problem, variance)

    def __call__(self, u: Tensor, rows: Rows, k: int = 0) -> Tensor:
        if self.held is not None:
            u = self.anchor.pulled(u, self.held, rows, k)
        (height, width), scale = u.shape[-2:], self.scale[rows]
        feasible = as_channels(self.project(u, rows, k))
        move = feasible - as_channels(u)
        with torch.autocast(u.device.type, torch.bfloat16, enabled=self.autocast):
            regular = self.regulariser(
                self.padded(feasible / scale), self.padded(move / scale), self.guides[rows]
            )
        regular = regular[..., :height, :width]
        bounded = regular.clamp(self.lowest, BRIGHTEST)
        if isinstance(self.regulariser, OwnRegulariser) and self.regulariser.training:
            # A fresh network may give only negative values, from which the clamp would pass no gradient.
            bounded = regular + (bounded - regular).detach()
        return (bounded * self.typical[rows]).reshape(u.shape)
