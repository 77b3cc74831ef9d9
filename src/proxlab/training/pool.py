"""Fixed-point training from a pool of half-solved images, so that no batch is solved from scratch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from proxlab.ops.device import send
from proxlab.ops.precision import has_bfloat16
from proxlab.problems.imaging import Imaging
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.fixed_point import ALL
from proxlab.training.optimisers import muon_and_adam
from proxlab.training.supervised import VARIATIONS, Supervised, squared_error

REPLACED_EVERY = 5
"""A visit replaces one sample in this many, rounded up."""

LEAP = 6
"""A state is stored up to this many moves ahead, which exposes slow drift within a few visits."""

SETTLED = 3e-4
"""A squared move under this share of the squared error is as good as none, and earns no more."""


@dataclass
class Slot:
    problem: Imaging
    truth: Tensor
    u: Tensor


class PoolTraining(Supervised):
    """A visit to a batch replaces some of its samples, takes one step without gradients and two with."""

    solver: FFPN

    least_error = 0.0
    """A squared error that is as good as none."""

    def __init__(
        self, solver: FFPN, *, epochs: int, steps: int, batch_size: int = 4, lr: float = 2e-3
    ) -> None:
        super().__init__(solver, epochs=epochs, steps=steps, batch_size=batch_size, lr=lr)

    def configure_optimizers(self) -> list[Optimizer]:
        """The U-Net keeps its kernels as matrices. Those of other regularisers train with Adam."""
        return muon_and_adam(self.solver.parameters(), self.lr, lambda weights: weights.ndim == 2)

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        # Each epoch fills a new pool, so a checkpoint need not hold one.
        self.pool: dict[Any, Slot] = {}

    def loss(self, batch: Any, index: int) -> Tensor:
        slot = self.refreshed(index, batch)
        step = self.solver.step_for(slot.problem, autocast=has_bfloat16(self.device))
        with torch.no_grad():
            u = step(slot.u, ALL)
        first = step(u, ALL)
        second = step(first, ALL)
        slot.u = (second + LEAP * self.rng.random() * (second - first)).detach()
        error = squared_error(second, slot.truth) + self.least_error
        move = (second - first).square().flatten(1).mean(1) + SETTLED * error.detach()
        return (error.log() + self.data.settling * move.log()).mean()

    def refreshed(self, index: int, batch: Any) -> Slot:
        """The pool's batch for this step, with some of its samples replaced by the first of `batch`."""
        place, batch = index % len(VARIATIONS), self.data.batch_on_cpu
        factor, slot = VARIATIONS[place], self.pool.get(place)
        count = math.ceil(len(batch) / REPLACED_EVERY) if slot else len(batch)
        rows = self.rng.permutation(len(batch))[:count]
        fresh = batch[:count] if factor is None else self.data.varied(batch[:count], factor, self.rng)
        fresh = fresh.to(self.device)
        if slot:
            return self.renewed(slot, rows, fresh)
        slot = self.pool[place] = Slot(fresh.problem, fresh.truth, self.solver.first(fresh.problem))
        return slot

    def renewed(self, slot: Slot, rows: np.ndarray, fresh: Any) -> Slot:
        places = send(torch.from_numpy(rows), self.device)
        slot.problem.x[places], slot.truth[places] = fresh.problem.x, fresh.truth
        slot.u[places] = self.solver.first(fresh.problem)
        return slot
