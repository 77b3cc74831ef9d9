"""Which validation score a study optimises, and in which direction."""

import math
from dataclasses import dataclass

from proxlab.errors import is_number, require, require_choice
from proxlab.result_file import HIGHER_IS_BETTER
from proxlab.runner.spec import Outcome

DEFAULTS = ("psnr", "gap", "error")
"""The first of these that the trials have, and can be compared by."""
OF_ONE_LAM = ("gap", "objective")
"""Each lam poses another problem, so these say nothing about which lam is better."""


@dataclass
class Goal:
    """What the user has left open is settled by the first trial that has scores."""

    metric: str | None
    direction: str | None
    lam_varies: bool

    def __post_init__(self) -> None:
        if self.direction is not None:
            require_choice("hydra.sweeper.direction", self.direction, ("minimize", "maximize"))
        if self.metric is not None:
            self._settle(str(self.metric))

    def loss(self, outcome: Outcome) -> float:
        """Lower is better. A trial without a score is the worst, which steers the search away from it."""
        if outcome.status != "done":
            return math.inf
        if self.metric is None:
            usable = [name for name in DEFAULTS if name in outcome.metrics and self._comparable(name)]
            why = "lams cannot be compared by their gaps, and " * self.lam_varies
            require(
                usable, f"{why}these data have no truth to score against: nothing says which trial is best"
            )
            self._settle(usable[0])
        require_choice("hydra.sweeper.metric", self.metric, outcome.metrics)
        score = outcome.metrics[str(self.metric)]
        if not is_number(score):
            return math.inf
        return -score if self.direction == "maximize" else score

    def _comparable(self, metric: str) -> bool:
        return not (self.lam_varies and metric in OF_ONE_LAM)

    def _settle(self, metric: str) -> None:
        require(self._comparable(metric), f"lams cannot be compared by their {metric}: use the error")
        direction = "maximize" if HIGHER_IS_BETTER.get(metric, self.direction == "maximize") else "minimize"
        require(
            self.direction in (None, direction),
            f"hydra.sweeper.direction={self.direction} would find the worst {metric}: leave it out",
        )
        self.metric, self.direction = metric, direction
