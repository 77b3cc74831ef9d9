"""Pool training for the discs of the Helsinki challenge."""

from typing import Any

from torch import Tensor

from proxlab.ops.precision import has_bfloat16
from proxlab.solvers.imaging.fixed_point import ALL
from proxlab.training.pool import SETTLED
from proxlab.training.scanner_pool import ScannerPoolTraining
from proxlab.training.supervised import squared_error

STEP_WEIGHTS = (0.1, 0.2, 0.7)


class DiscPoolTraining(ScannerPoolTraining):
    """A visit takes three steps and scores each, since the first ones decide where the holes are.

    States are stored as they are. A leap ahead would teach the network to doubt the holes that it has found.
    """

    least_error = 5e-4  # about that of edges a tenth of a pixel off

    def loss(self, batch: Any, index: int) -> Tensor:
        slot = self.refreshed(index, batch)
        step = self.solver.step_for(slot.problem, autocast=has_bfloat16(self.device))
        u, losses = slot.u, []
        for weight in STEP_WEIGHTS:
            before, u = u, step(u, ALL)
            error = squared_error(u, slot.truth) + self.least_error
            losses.append(weight * error.log())
        slot.u = u.detach()
        move = squared_error(u, before) + SETTLED * error.detach()
        return (sum(losses) + self.data.settling * move.log()).mean()
