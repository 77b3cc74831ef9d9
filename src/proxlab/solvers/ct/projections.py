"""The published moves towards the hyperplanes Cᵢ = {u : ⟨aⁱ, u⟩ = xᵢ}."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from proxlab.errors import require
from proxlab.ops.radon import Radon
from proxlab.ops.radon.block import Block
from proxlab.problems.imaging import Step


def inverse(values: Tensor) -> Tensor:
    """1/values, and 0 for rays that miss the image or pixels that no ray meets."""
    return torch.where(values > 0, 1 / values, 0)


class Drop:
    """u − 1.99·S·Mᵀ(Mu − x′): all rays at once, at unit norm, averaged over those that cross each pixel."""

    period = 1

    def __init__(self, radon: Radon, x: Tensor) -> None:
        self.radon, self.x = radon, x
        self.by_ray, self.by_pixel = (inverse(values).to(x) for values in radon.sparsity)

    def __call__(self, u: Tensor, rows: Tensor | slice, k: int) -> Tensor:
        return u - 1.99 * self.by_pixel * self.radon.adjoint(self.by_ray * (self.radon(u) - self.x[rows]))


class CyclicViews:
    """One view a step: the exact projection onto each of its hyperplanes in turn (Kaczmarz)."""

    def __init__(self, radon: Radon, x: Tensor) -> None:
        require(
            radon.stored, "this geometry is too large for a cyclic projection: set solver.projection=drop"
        )
        self.x, self.views = x, _views(radon)
        self.period = radon.views

    def __call__(self, u: Tensor, rows: Tensor | slice, k: int) -> Tensor:
        view, lower = self.views[k % len(self.views)]
        residual = view(u)[:, 0] - self.x[rows, k % len(self.views)]
        # Projecting in turn is forward substitution in the rays' Gram matrix.
        moves = torch.linalg.solve_triangular(lower.to(u), residual.T, upper=False).T
        return u - view.adjoint(moves[:, None])


class CyclicSweeps(CyclicViews):
    """Every hyperplane in turn, on each step."""

    def __init__(self, radon: Radon, x: Tensor) -> None:
        super().__init__(radon, x)
        self.period = 1

    def __call__(self, u: Tensor, rows: Tensor | slice, k: int) -> Tensor:
        for view in range(len(self.views)):
            u = super().__call__(u, rows, view)
        return u


class Cyclic(CyclicViews):
    """One hyperplane a step: the paper's Algorithm 2."""

    def __init__(self, radon: Radon, x: Tensor) -> None:
        super().__init__(radon, x)
        self.rays = radon.sparsity[0].nonzero().tolist()
        self.period = len(self.rays)

    def __call__(self, u: Tensor, rows: Tensor | slice, k: int) -> Tensor:
        view, bin_ = self.rays[k % self.period]
        pick = u.new_zeros(1, 1, self.x.shape[-1])
        pick[..., bin_] = 1
        a = self.views[view][0].adjoint(pick)
        return u - a * (((a * u).sum((1, 2)) - self.x[rows, view, bin_]) / a.square().sum())[:, None, None]


@lru_cache(maxsize=2)
def _views(radon: Radon) -> list[tuple[Radon, Tensor]]:
    """Each view as an operator, with the lower triangle of its rays' Gram matrix."""
    views = []
    for angle in radon.angles:
        view = replace(radon, angles=angle[None])
        gram = view(view.adjoint(torch.eye(radon.bins, device=angle.device)[:, None]))[:, 0]
        views.append((view, gram.tril() + (gram.diagonal() == 0).diag()))
    return views


def _block(radon: Radon, x: Tensor) -> Block:
    """With ε = ½ for rays at unit norm."""
    return Block(radon, x, 0.5 * radon.sparsity[0].to(x))


PROJECTIONS: dict[str, Callable[[Radon, Tensor], Step]] = {
    "drop": Drop,
    "block": _block,
    "cyclic": Cyclic,
    "cyclic_views": CyclicViews,
    "cyclic_sweeps": CyclicSweeps,
}
