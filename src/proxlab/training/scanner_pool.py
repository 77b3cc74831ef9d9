"""Pool training on a data set of many scanners, whose batches each come from another."""

from dataclasses import replace
from typing import Any

import torch

from proxlab.training.pool import REPLACED_EVERY, PoolTraining, Slot


class ScannerPoolTraining(PoolTraining):
    """The pool keeps five batches of each scanner, which train together. A new batch replaces one's worth."""

    keeps_latest = True  # the validation split has one scanner, which cannot speak for the others
    least_error = 2e-6  # 57 dB. Without it, the cleanest scans would have nearly all of the gradient

    def refreshed(self, index: int, batch: Any) -> Slot:
        if slot := self.pool.get(batch.problem.operator):
            return self.renewed(slot, self.rng.permutation(len(slot.u))[: len(batch)], batch)
        problem = replace(batch.problem, x=torch.cat([batch.problem.x] * REPLACED_EVERY))
        slot = Slot(problem, torch.cat([batch.truth] * REPLACED_EVERY), self.solver.first(problem))
        self.pool[problem.operator] = slot
        return slot
