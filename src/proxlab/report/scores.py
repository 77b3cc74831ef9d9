"""The scores by which solvers are ranked."""

from typing import NamedTuple

import pandas as pd

from proxlab.report.runs import Run
from proxlab.result_file import HIGHER_IS_BETTER


class Score(NamedTuple):
    label: str
    log: bool = False


GAP = r"$P(u) - P^*$"
SCORES = {
    "gap": Score(GAP, log=True),
    "error": Score("RMS error"),
    "mcc": Score("MCC"),
    "psnr": Score("PSNR, dB"),
    "ssim": Score("SSIM"),
}


def floor_of(runs: list[Run]) -> float:
    """The gap below which rounding error decides."""
    return max(1e-30, *(run.result.get("gap_floor") or 0 for run in runs))


def score_names(runs: list[Run], key: str) -> list[str]:
    """The scores that these runs have, with the one that judges a value of `key` first."""
    held = [name for name in SCORES if any(run.metrics.get(name) is not None for run in runs)]
    # Each lam has its own optimum, so only the error against the truth says which is best.
    return sorted(held, key=lambda name: name != "error") if key == "data.lam" else held


def over_seeds(groups: list[list[Run]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row a group: the means of the metrics over the seeds that finished, and their standard deviations."""
    metrics = {(row, run.seed): run.metrics for row, runs in enumerate(groups) for run in runs if run.done}
    seeds = pd.DataFrame(metrics.values(), [row for row, _ in metrics], dtype=float).groupby(level=0)
    return seeds.mean().reindex(range(len(groups))), seeds.std().reindex(range(len(groups)))


def is_best(means: pd.Series, score: str, groups: pd.Series, floors: pd.Series) -> pd.Series:
    """Whether each mean wins in its group, if it has a rival there. Gaps under their floor are equal."""
    means = means.clip(lower=floors) if score == "gap" else means
    rivals = means.groupby(groups)
    winner = rivals.transform("max" if HIGHER_IS_BETTER[score] else "min")
    return (means == winner) & (rivals.transform("count") > 1)
