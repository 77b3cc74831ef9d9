"""A network that repeats one learned step until each image stops moving."""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from proxlab.errors import DivergedError, require
from proxlab.problems.tomography import Tomography
from proxlab.solvers.base import Solver
from proxlab.solvers.ct.anderson import Anderson

ALL = slice(None)
CHUNK_PIXELS = 4 * 128**2
"""Images are stepped a few at a time: features then stay in the cache, and memory stays flat."""


class Step(Protocol):
    """The k-th step, for the images `u` of the problem's samples `rows`."""

    period: int
    """After this many steps the same maps recur."""

    def __call__(self, u: Tensor, rows: Tensor | slice, k: int) -> Tensor: ...


class Stopping(Solver):
    """A solver for tomography whose images each stop once their relative change is at most `tol`."""

    serves = (Tomography,)

    converged: Tensor
    """For each image of the last problem, whether it stopped by its tolerance."""

    def __init__(self, *, depth: int, tol: float) -> None:
        super().__init__(depth=depth)
        require(0 <= tol < 1, f"solver.tol={tol} must be at least 0 and below 1")
        self.tol = tol

    def settled(self, new: Tensor, old: Tensor) -> Tensor:
        change = (new - old).detach().flatten(1).norm(dim=1)
        if not change.isfinite().all():
            raise DivergedError("the iteration produced NaN or infinity")
        return (change <= self.tol * new.detach().flatten(1).norm(dim=1)) & (self.tol > 0)

    def summary(self) -> dict[str, float]:
        return {"converged": float(self.converged.float().mean())}


class FixedPoint(Stopping):
    def __init__(self, *, depth: int, tol: float, anderson: int = 0) -> None:
        super().__init__(depth=depth, tol=tol)
        require(anderson in (0, *range(2, 33)), f"solver.anderson={anderson} must be 0 (off) or from 2 to 32")
        self.anderson = anderson

    def step_for(self, problem: Tomography) -> Step:
        raise NotImplementedError

    def iterates(self, problem: Tomography) -> Iterator[Tensor]:
        step = self.step_for(problem)
        estimate = u = anchor = problem.blank()
        rows = torch.arange(len(u), device=u.device)
        mixer = Anderson(self.anderson, u) if self.anderson else None
        chunk = max(1, CHUNK_PIXELS // problem.operator.size**2) if u.is_cpu else len(u)
        self.converged = torch.zeros_like(rows, dtype=torch.bool)
        for k in range(self.depth):
            u = torch.cat([step(*part, k) for part in zip(u.split(chunk), rows.split(chunk), strict=True)])
            estimate = estimate.index_copy(0, rows, u)
            done = self.settled(u, anchor)
            if (k + 1) % step.period == 0:
                self.converged[rows] = done
                if mixer and k >= step.period:  # the leap from 0 says nothing about the fixed point
                    u = mixer(anchor, u)
                if done.any():
                    rows, u = rows[~done], u[~done]
                    if mixer:
                        mixer.keep(~done)
                anchor = u
            if k + 1 == self.depth or len(rows) == 0:
                self._last = problem[:4], estimate[:4].detach()
                yield estimate
                return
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
        return v / length.clamp(min=1e-30)[:, None, None], length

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
