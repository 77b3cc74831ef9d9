"""An imaging problem in the units and the layout that deepinv's networks expect."""

from torch import Tensor

from proxlab.ops.sampling import as_channels
from proxlab.problems.imaging import Imaging
from proxlab.solvers.imaging.own_regulariser import TYPICAL


class Normalised:
    """‖A‖ = 1, images have a typical value of ½, and both images and measurements are (n, c, h, w)."""

    def __init__(self, problem: Imaging, norm: Tensor | None = None) -> None:
        """A is divided by `norm`, by default its own."""
        self.problem = problem
        self.unit = (problem.scale() / TYPICAL)[:, None, None, None]
        """One of its images times this is the user's. It is 0 for a blank one."""
        self.scale = self.unit.flatten().clamp(min=1e-30)
        self.norm = problem.operator.squared_norm**0.5 if norm is None else norm
        self.y = as_pictures(problem.x / problem.per_measurement(self.scale)) / self.norm

    def forward(self, u: Tensor) -> Tensor:
        return as_pictures(self.problem.operator(u.reshape(-1, *self.problem.image_shape))) / self.norm

    def adjoint(self, y: Tensor) -> Tensor:
        return as_channels(self.problem.operator.adjoint(self._as_measured(y))) / self.norm

    def rough_inverse(self, y: Tensor) -> Tensor:
        return as_channels(self.problem.rough_inverse(self._as_measured(y))) * self.norm

    def _as_measured(self, y: Tensor) -> Tensor:
        return (y.movedim(1, -1) if _is_complex(self.problem.x) else y).reshape(-1, *self.problem.x.shape[1:])


def _is_complex(x: Tensor) -> bool:
    """Whether its last axis holds real and imaginary parts."""
    return x.ndim > 2 and x.shape[-1] == 2


def as_pictures(x: Tensor) -> Tensor:
    """Measurements of any shape as (n, c, h, w). Real and imaginary parts become the channels."""
    if _is_complex(x):
        return x.reshape(len(x), -1, x.shape[-2], 2).movedim(-1, 1)
    return x[:, None, None] if x.ndim == 2 else x.reshape(len(x), -1, *x.shape[-2:])
