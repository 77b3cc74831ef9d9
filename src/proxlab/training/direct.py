"""Training of the baselines from deepinv, with the aids that `ffpn` has: its loss and its optimiser."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from proxlab.data.base import Split
from proxlab.errors import require_choice
from proxlab.ops.sampling import as_channels
from proxlab.problems.imaging import mean_of_mass
from proxlab.solvers.base import Solver
from proxlab.solvers.deepinv.pnp import FIRST_SIGMA, PlugAndPlay
from proxlab.solvers.imaging.own_regulariser import TYPICAL
from proxlab.training.optimisers import muon_and_adam
from proxlab.training.supervised import VARIATIONS, Supervised, squared_error

LEAST_SIGMA = 0.005
"""A denoiser is trained from this noise up to that of its first step, evenly on a logarithmic scale."""


class DirectTraining(Supervised):
    """Backpropagation through the whole solver. `vary` adds the scans that `ffpn` trains on."""

    def __init__(self, solver: Solver, *, optimiser: str = "muon", vary: bool = False, **budget: Any) -> None:
        super().__init__(solver, **budget)
        require_choice("solver.training.optimiser", optimiser, ("muon", "adam"))
        self.with_muon, self.vary = optimiser == "muon", vary

    def configure_optimizers(self) -> list[Optimizer]:
        return muon_and_adam(self.solver.parameters(), self.lr, lambda p: self.with_muon and p.ndim >= 2)

    def loss(self, batch: Split, index: int) -> Tensor:
        if self.vary and (factor := VARIATIONS[index % len(VARIATIONS)]):
            batch = self.data.varied(self.data.batch_on_cpu, factor, self.rng).to(self.device)
        return squared_error(self.solver(batch.problem), batch.truth).log().mean()


class DenoiserTraining(DirectTraining):
    """The denoiser alone learns, on true images with Gaussian noise. Validation still runs the solver."""

    solver: PlugAndPlay

    keeps_latest = True  # the settings are not tuned yet, and may happen to suit an early denoiser best

    def loss(self, batch: Split, index: int) -> Tensor:
        assert batch.truth is not None
        images = as_channels(batch.truth)
        images = TYPICAL * images / mean_of_mass(images).clamp(min=1e-30)
        levels = self.rng.uniform(math.log(LEAST_SIGMA), math.log(FIRST_SIGMA), (len(images), 1, 1, 1))
        sigma = torch.from_numpy(levels).exp().to(images)
        noisy = images + sigma * torch.from_numpy(self.rng.standard_normal(images.shape)).to(images)
        return squared_error(self.solver.denoised(noisy, sigma), images).log().mean()
