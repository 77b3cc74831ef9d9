"""A network that repeats one learned step until each image stops moving."""

from collections.abc import Iterator

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.precision import in_full_precision
from proxlab.problems.imaging import Imaging, Step
from proxlab.solvers.imaging.anderson import Anderson
from proxlab.solvers.imaging.stopping import Move, State, Stopping

ALL = slice(None)
CHUNK_PIXELS = 4 * 128**2
"""Images are stepped a few at a time: features then stay in the cache, and memory stays flat."""
DEVICE_CHUNK_PIXELS = 256 * 128**2
"""A GPU needs many images to be busy. At this many, a layer of 44 float32 channels takes 0.7 GB."""
DIAGNOSED_IMAGES = 4


class FixedPoint(Stopping):
    def __init__(self, *, depth: int, tol: float, anderson: int = 0) -> None:
        super().__init__(depth=depth, tol=tol)
        require(anderson in (0, *range(2, 33)), f"solver.anderson={anderson} must be 0 (off) or from 2 to 32")
        self.anderson = anderson

    def step_for(self, problem: Imaging) -> Step:
        raise NotImplementedError

    def first(self, problem: Imaging) -> Tensor:
        """Where the iteration starts."""
        return problem.blank()

    def iterates(self, problem: Imaging) -> Iterator[Tensor]:
        return in_full_precision(self._iterates(problem))

    def _iterates(self, problem: Imaging) -> Iterator[Tensor]:
        step, first = self.step_for(problem), self.first(problem)
        chunk = max(1, (CHUNK_PIXELS if first.is_cpu else DEVICE_CHUNK_PIXELS) // first.shape[-2:].numel())

        def advance(state: State, rows: Tensor, k: int) -> Move:
            """`began` is where the present cycle of steps began."""
            u, began, mixer = state
            u = torch.cat([step(*part, k) for part in zip(u.split(chunk), rows.split(chunk), strict=True)])
            if (k + 1) % step.period:
                return Move(u, None, (u, began, mixer))
            # The first leap says nothing about the fixed point.
            start = mixer(began, u) if self.anderson and k >= step.period else u
            return Move(u, began, (start, start, mixer))

        diagnosed = problem[:DIAGNOSED_IMAGES]
        for estimate in self.until_settled(advance, (first, first, Anderson(self.anderson, first))):
            self._last = diagnosed, estimate[:DIAGNOSED_IMAGES].detach()
            yield estimate

    def diagnosis(self) -> dict[str, float]:
        problem, u = self._last
        norms, radii = jacobian_norms(self.step_for(problem), u)
        return {
            "jacobian_norm": float(norms.max()),
            "jacobian_radius": float(radii.max()),
        }


def jacobian_norms(step: Step, u: Tensor, steps: int = 12) -> tuple[Tensor, Tensor]:
    """‖J‖ and the spectral radius of the step's Jacobian at each image of u, by power iteration."""

    def unit(v: Tensor) -> tuple[Tensor, Tensor]:
        length = v.flatten(1).norm(dim=1)
        return v / length.clamp(min=1e-30).reshape(-1, *[1] * (v.ndim - 1)), length

    with torch.enable_grad():
        u = u.clone().requires_grad_()
        stepped = step(u, ALL, 0)
        # Jᵀw is linear in w, so its own gradient gives Jv.
        w = torch.zeros_like(stepped, requires_grad=True)
        (pulled,) = torch.autograd.grad(stepped, u, w, create_graph=True)
    v = z = torch.randn(u.shape[1:], generator=torch.Generator().manual_seed(0)).to(u).expand_as(u)
    growth = []
    for _ in range(steps):
        pushed, _ = unit(torch.autograd.grad(pulled, w, v, retain_graph=True)[0])
        v, norm = unit(torch.autograd.grad(stepped, u, pushed, retain_graph=True)[0])
        z, factor = unit(torch.autograd.grad(stepped, u, z, retain_graph=True)[0])
        growth.append(factor)
    return norm, torch.stack(growth[steps // 2 :]).log().mean(0).exp()
