"""F-FPN for the discs of the Helsinki challenge: the network of the shipped model `htc`."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from proxlab.errors import require
from proxlab.ops.radon.filters import filtered_back_projection
from proxlab.problems.disc_frame import resampled
from proxlab.problems.discs import (
    ATTENUATION,
    PIXEL,
    SIZE,
    DiscScan,
    as_disc_scan,
    pixel_size,
    without_hardening,
)
from proxlab.problems.imaging import Rows
from proxlab.solvers.ct.disc_checks import require_disc_scan
from proxlab.solvers.ct.disc_fit import depth_in_disc, framed_with_its_disc
from proxlab.solvers.imaging.ffpn import Anchor
from proxlab.solvers.imaging.fixed_point import FixedPoint
from proxlab.solvers.imaging.multiscale import Multiscale

GUIDES, X_GUIDE = 8, 4
"""The image and the second data step's move; the disc and its rim; x and y; the arc, and a constant."""
ANCHOR = Anchor(step=20, strength=0.2)
MARGIN = 1.5
"""Pixels this far outside the fitted disc are air."""
STEEPNESS = 5.0
"""Of the sigmoid that keeps an image between air and acrylic."""
DENSER = 0.1
"""The measured discs attenuate up to 7% more than the one that calibrated the model."""
FAINT = 0.02
"""The size of a second move that the regulariser sees as 1. It sees larger ones compressed."""


class DiscFFPN(FixedPoint):
    """u ← R(P(P(u))), from a solid disc. P adds the FBP of the residual, inside the disc.

    `first` and `step_for` take a scan in the frame of `disc_frame`, as training gives it.
    """

    serves = (DiscScan,)
    free_options = (*FixedPoint.free_options, "mirror")

    def __init__(
        self, *, depth: int, tol: float = 5e-4, anderson: int = 0, mirror: bool = True, widths: Sequence[int]
    ) -> None:
        super().__init__(depth=depth, tol=tol, anderson=anderson)
        require(isinstance(mirror, bool), f"solver.mirror={mirror} must be true or false")
        self.regulariser, self.mirror = Multiscale(widths, GUIDES), mirror
        self.register_state_dict_post_hook(_in_half_precision)

    def require_trained_for(self, problem: Any, trained_on: Any) -> None:
        require_disc_scan(problem)

    def first(self, problem: Any) -> Tensor:
        return (depth_in_disc(problem) + 0.5).clamp(0, 1)

    def step_for(self, problem: Any, autocast: bool = False) -> "_Iteration":
        regulariser = self._symmetric if self.mirror and not self.training else self.regulariser
        return _Iteration(regulariser, problem, autocast)

    def iterates(self, problem: Any) -> Iterator[Tensor]:
        """It also takes a user's scan, as `as_disc_scan` does, and then gives attenuations per mm."""
        radon, acrylic = problem.operator, 1.0 if isinstance(problem, DiscScan) else ATTENUATION
        scan, middle = framed_with_its_disc(as_disc_scan(problem))
        field = radon.size * pixel_size(radon) / (SIZE * PIXEL)
        for images in super().iterates(scan):
            yield acrylic * resampled(images, middle, radon.size, field)

    def claim(self, problem: Any, u: Tensor) -> tuple[Any, Tensor]:
        """It draws a shape, with one value for all acrylic. So the fit may scale that value a little."""
        straight = without_hardening(problem)
        seen = straight.operator(u)
        gain = (seen * straight.x).sum((1, 2)) / seen.square().sum((1, 2))
        return straight, u * straight.per_image(gain.clamp(1 - DENSER, 1 + DENSER))

    def _symmetric(self, u: Tensor, move: Tensor, guides: Tensor) -> Tensor:
        """The regulariser's mean over an image and its mirror image, which the arc measures alike."""
        mirrored = guides.flip(2)
        mirrored[:, X_GUIDE] = guides[:, X_GUIDE]
        other = self.regulariser(u.flip(2), move.flip(2), mirrored).flip(2)
        return (self.regulariser(u, move, guides) + other) / 2


def _in_half_precision(module: DiscFFPN, weights: dict[str, Tensor], prefix: str, metadata: Any) -> None:
    """This halves a model's file. The weights train in bfloat16, which is coarser."""
    weights |= {name: value.half() for name, value in weights.items() if name.startswith(prefix)}


class _Iteration:
    period = 1

    def __init__(self, regulariser: Callable[..., Tensor], scan: DiscScan, autocast: bool) -> None:
        self.regulariser, self.scan, self.autocast = regulariser, scan, autocast
        depth = depth_in_disc(scan)
        self.support, self.held = (depth + MARGIN).clamp(0, 1), scan.blank()
        depth = avg_pool2d(depth, 2)
        axis = torch.linspace(-1, 1, depth.shape[-1], device=depth.device)
        angles = scan.operator.angles
        arc = (angles[-1] - angles[0]).clamp(max=math.pi).to(depth)
        self.gain = self.support * arc / math.pi  # FBP lets any arc stand for half a turn
        arc = (arc / math.radians(50)).log()
        guides = (depth / 2).clamp(-1, 1), (-depth.abs() / 6).exp(), axis[:, None], axis, 2 * arc, arc**0
        self.guides = torch.stack(torch.broadcast_tensors(*guides), 1)

    def __call__(self, u: Tensor, rows: Rows, k: int = 0) -> Tensor:
        u = ANCHOR.pulled(u, self.held, rows, k)
        # The first move settles what the arc measures well, so the second shows what it barely measures.
        first = self._move(u, rows)
        second = self._move(u + first, rows)
        move = (first + second)[:, None]
        news = avg_pool2d(torch.stack([2 * u - 1, (second / FAINT).asinh()], 1), 2)
        with torch.autocast(u.device.type, torch.bfloat16, enabled=self.autocast):
            regular = self.regulariser(u[:, None] + move, move, torch.cat([news, self.guides[rows]], 1))
        return (STEEPNESS * (regular[:, 0] - 0.5)).sigmoid() * self.support[rows]

    def _move(self, u: Tensor, rows: Rows) -> Tensor:
        radon = self.scan.operator
        return self.gain[rows] * filtered_back_projection(radon, self.scan.x[rows] - radon(u), "cosine")
