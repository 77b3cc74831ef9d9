"""Fixed-point training from a pool of half-solved images, so that no batch is solved from scratch."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from proxlab.data.tomography import TRAIN, simulate
from proxlab.ops.radon import Radon, even_angles
from proxlab.problems.tomography import Tomography
from proxlab.solvers.ct.ffpn import FFPN
from proxlab.solvers.ct.fixed_point import ALL
from proxlab.training.supervised import Supervised

VIEW_FACTORS = (None, 2 / 3, None, 1.5, None, 1, None, 2, None, None, 1 / 2, None, 1, None, 3, None)
"""The pool's batches: the data as they come (None), or this many times their views with other noise."""

NOISE_FACTORS = (0.2, 3.0)
EVEN_NOISE_SHARE = 0.25

LEAP = 6
"""A state is stored up to this many moves ahead, which exposes slow drift within a few visits."""

SETTLE = 0.01
"""The weight of the last move in the loss. Charging for it makes the step contract faster."""


@dataclass
class _Slot:
    problem: Tomography
    truth: Tensor
    u: Tensor


class PoolTraining(Supervised):
    """A visit to a batch replaces some of its samples, takes one step without gradients and two with."""

    solver: FFPN

    def __init__(
        self, solver: FFPN, *, epochs: int, steps: int, batch_size: int = 4, lr: float = 2e-3
    ) -> None:
        super().__init__(solver, epochs=epochs, steps=steps, batch_size=batch_size, lr=lr)
        self.scanners: dict[float, Radon] = {}

    def configure_optimizers(self) -> list[Optimizer]:
        matrices = [p for p in self.solver.parameters() if p.ndim == 2]
        others = [p for p in self.solver.parameters() if p.ndim != 2]
        return [
            torch.optim.Muon(
                matrices, self.lr, weight_decay=0.02, momentum=0.9, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.Adam(others, self.lr, betas=(0.9, 0.99)),
        ]

    def on_train_epoch_start(self) -> None:
        # Each epoch fills a new pool, so a checkpoint need not hold one.
        self.pool: dict[int, _Slot] = {}
        self.rng = self.data.random(TRAIN, self.current_epoch, self.global_rank, 1)

    def loss(self, batch: Any, index: int) -> Tensor:
        slot = self._refreshed(index % len(VIEW_FACTORS), batch)
        step = self.solver.step_for(slot.problem, autocast=_has_bfloat16(self.device))
        with torch.no_grad():
            u = step(slot.u, ALL)
        first = step(u, ALL)
        second = step(first, ALL)
        slot.u = (second + LEAP * self.rng.random() * (second - first)).detach()
        error = (second - slot.truth).square().mean((1, 2)) + 1e-12
        move = (second - first).square().mean((1, 2)) + 3e-4 * error.detach()
        return (error.log() + SETTLE * move.log()).mean()

    def _refreshed(self, place: int, batch: Any) -> _Slot:
        factor, slot = VIEW_FACTORS[place], self.pool.get(place)
        rows = self.rng.permutation(len(batch))[: -(-len(batch) // 5) if slot else None]
        truth, problem = batch.truth[: len(rows)], batch.problem[: len(rows)]
        if factor is not None:
            noise = self.data.noise * np.exp(self.rng.uniform(*np.log(NOISE_FACTORS)))
            even = self.rng.random() < EVEN_NOISE_SHARE
            problem = simulate(self._scanner(problem.operator, factor), truth, noise, self.rng, even)
        if slot is None:
            slot = self.pool[place] = _Slot(problem, truth, problem.blank())
        else:
            slot.problem.x[rows], slot.truth[rows], slot.u[rows] = problem.x, truth, 0
        return slot

    def _scanner(self, radon: Radon, factor: float) -> Radon:
        if factor not in self.scanners:
            angles = even_angles(max(1, round(factor * radon.views))).to(self.device)
            self.scanners[factor] = replace(radon, angles=angles)
        return self.scanners[factor]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
