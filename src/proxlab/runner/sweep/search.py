"""Optuna's part in a study: it proposes trials, and hears how good they were.

Hydra's plugin gives the sweeper's config, but its loop is not used: that counts `n_trials` anew at each
launch, and leaves the trials of a killed one unfinished. Optuna's study lives in memory alone, and a resume
builds it again from the trials' parameters, so nothing is unpickled.
"""

import warnings
from typing import Any

import optuna
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig

from proxlab.errors import InputError, require
from proxlab.runner.sweep.space import Choice, Interval

SAMPLERS = ("optuna.samplers.TPESampler", "optuna.samplers.RandomSampler")
"""Those that need nothing but the earlier trials. CMA-ES, for one, keeps a pickle of its state."""
SEED_STRIDE = 1_000_003
"""Keeps the trials of one seed apart from those of the next."""


class Search:
    def __init__(self, axes: list[Interval | Choice], sampler: DictConfig, seed: int) -> None:
        require(
            sampler._target_ in SAMPLERS,
            "hydra/sweeper/sampler must be tpe or random; for a grid, sweep with split=val and no Optuna",
        )
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.axes = axes
        self.sampler = sampler
        self.seed = seed if sampler.seed is None else sampler.seed
        self.trials: list[optuna.Trial] = []
        self.study = optuna.create_study(direction="minimize", sampler=self._next_sampler())

    def ask(self, known: dict[str, Any] | None = None) -> list[str]:
        """The overrides of the next trial. `known` holds its parameters, if an earlier launch drew them."""
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            if known:
                self.study.enqueue_trial(known)
            self.study.sampler = self._next_sampler()
        self.trials.append(self.study.ask())
        return [axis.suggest(self.trials[-1]) for axis in self.axes]

    def tell(self, number: int, loss: float) -> None:
        self.study.tell(self.trials[number], loss)

    def _next_sampler(self) -> optuna.samplers.BaseSampler:
        """Seeded for each trial, so that a resumed study goes on as an unbroken one does."""
        try:
            return instantiate(self.sampler, seed=(self.seed * SEED_STRIDE + len(self.trials)) % 2**32)
        except InstantiationException as error:
            raise InputError(f"hydra.sweeper.sampler: {error.__cause__}") from error
