"""Fixed-point training from a pool of half-solved images, so that no batch is solved from scratch."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from proxlab.data.base import Split
from proxlab.data.imaging.base import TRAIN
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
class _Slot:
    problem: Imaging
    truth: Tensor
    u: Tensor


class PoolTraining(Supervised):
    """A visit to a batch replaces some of its samples, takes one step without gradients and two with."""

    solver: FFPN

    def __init__(
        self, solver: FFPN, *, epochs: int, steps: int, batch_size: int = 4, lr: float = 2e-3
    ) -> None:
        super().__init__(solver, epochs=epochs, steps=steps, batch_size=batch_size, lr=lr)

    def configure_optimizers(self) -> list[Optimizer]:
        """The U-Net keeps its kernels as matrices. Those of other regularisers train with Adam."""
        return muon_and_adam(self.solver.parameters(), self.lr, lambda weights: weights.ndim == 2)

    def on_train_epoch_start(self) -> None:
        # Each epoch fills a new pool, so a checkpoint need not hold one.
        self.pool: dict[int, _Slot] = {}
        self.rng = self.data.random(TRAIN, self.current_epoch, self.global_rank, 1)

    def loss(self, batch: Any, index: int) -> Tensor:
        slot = self._refreshed(index % len(VARIATIONS), self.data.batch_on_cpu)
        step = self.solver.step_for(slot.problem, autocast=has_bfloat16(self.device))
        with torch.no_grad():
            u = step(slot.u, ALL)
        first = step(u, ALL)
        second = step(first, ALL)
        slot.u = (second + LEAP * self.rng.random() * (second - first)).detach()
        error = squared_error(second, slot.truth)
        move = (second - first).square().flatten(1).mean(1) + SETTLED * error.detach()
        return (error.log() + self.data.settling * move.log()).mean()

    def _refreshed(self, place: int, batch: Split) -> _Slot:
        """The pool's batch at `place`, with some of its samples replaced by the first of `batch`."""
        factor, slot = VARIATIONS[place], self.pool.get(place)
        count = math.ceil(len(batch) / REPLACED_EVERY) if slot else len(batch)
        rows = send(torch.from_numpy(self.rng.permutation(len(batch))[:count]), self.device)
        fresh: Any = batch[:count] if factor is None else self.data.varied(batch[:count], factor, self.rng)
        fresh = fresh.to(self.device)
        if slot is None:
            slot = self.pool[place] = _Slot(fresh.problem, fresh.truth, fresh.problem.blank())
        else:
            slot.problem.x[rows], slot.truth[rows] = fresh.problem.x, fresh.truth
            slot.u.index_fill_(0, rows, 0)
        return slot
