"""The loop in which each image of a batch stops on its own."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from proxlab.errors import DivergedError, is_number, require
from proxlab.problems.imaging import Imaging
from proxlab.solvers.base import Solver

State = tuple[Any, ...]
"""What an iteration carries from step to step. `part[places]` must select images, as a tensor's does."""


class Move(NamedTuple):
    """One step's outcome for the images that are still running."""

    images: Tensor
    before: Tensor | None
    """What their change is measured from; None if no image may stop at this step."""
    state: State


class Stopping(Solver):
    """A solver whose images each stop once their relative change is at most `tol`."""

    serves: ClassVar[tuple[type[Imaging], ...]] = (Imaging,)

    converged: Tensor
    """For each image of the last problem, whether it stopped by its tolerance."""

    look_every = 8
    """Off the CPU, asking which images have stopped waits for the device, so it is asked this seldom."""

    def __init__(self, *, depth: int, tol: float) -> None:
        super().__init__(depth=depth)
        require(is_number(tol) and 0 <= tol < 1, f"solver.tol={tol} must be at least 0 and below 1")
        self.tol = tol

    def until_settled(self, advance: Callable[[State, Tensor, int], Move], state: State) -> Iterator[Tensor]:
        """Yield the batch after each `advance(state, rows, k)`, where `rows` are the images still running.

        `state[0]` has the shape of the images. An image keeps the value at which it stopped, even if it
        is stepped on until the next look, so the result does not depend on `look_every`.
        """
        estimate = torch.zeros_like(state[0])
        rows = torch.arange(len(estimate), device=estimate.device)
        self.converged = torch.zeros_like(rows, dtype=torch.bool)
        stopped, finite = self.converged.clone(), rows.new_ones((), dtype=torch.bool)
        look_every = 1 if estimate.is_cpu else self.look_every
        for k in range(self.depth):
            images, before, state = advance(state, rows, k)
            if look_every > 1:
                images = torch.where(stopped.reshape(-1, *[1] * (images.ndim - 1)), estimate[rows], images)
            estimate = estimate.index_copy(0, rows, images)
            size = _norms(images)
            finite &= size.isfinite().all()
            if before is not None and self.tol > 0:
                stopped = stopped | (_norms(images - before) <= self.tol * size)
                self.converged[rows] = stopped
            if (k + 1) % look_every == 0 or k + 1 == self.depth:
                if not finite:
                    raise DivergedError("the iteration produced NaN or infinity")
                running = (~stopped).nonzero()[:, 0]
                if len(running) < len(rows):
                    rows, stopped, state = rows[running], stopped[running], tuple(s[running] for s in state)
            yield estimate
            if len(rows) == 0:
                return

    def outcomes(self) -> dict[str, list[Any]]:
        """How each image of the last problem ended, under each heading."""
        return {"converged": self.converged.tolist()} if self.tol else {}

    def summary(self) -> dict[str, float]:
        return {"converged": float(self.converged.float().mean())}


def _norms(images: Tensor) -> Tensor:
    return images.detach().flatten(1).norm(dim=1)
