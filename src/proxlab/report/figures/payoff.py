"""Is learning worth it? The time to each accuracy, and the number of signals that repays training."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from proxlab.report.grouping import curves, panels, rungs
from proxlab.report.items import Item, Table
from proxlab.report.names import renamed
from proxlab.report.runs import Run

ACCURACIES = (1e-2, 1e-3, 1e-4, 1e-6, 1e-9)


class Arrival(NamedTuple):
    """When a solver first reaches an accuracy."""

    depth: int
    seconds_a_signal: float
    training: float | None
    """None for an algorithm."""
    one_step: bool


def draw(study: str, runs: list[Run]) -> Iterator[Item]:
    times, payoffs = [], []
    for panel, shown in panels(run for run in runs if run.done and "gap" in run.curve).items():
        arrivals = {label: _arrivals(same) for label, same in curves(shown).items()}
        for label, reached in arrivals.items():
            cells = {
                f"{a:.0e}": 1e6 * reached[a].seconds_a_signal if a in reached else "not reached"
                for a in ACCURACIES
            }
            times.append({"setting": panel, "solver": label, **cells})
            for accuracy, ours in reached.items():
                if ours.training is None:
                    continue
                rivals = {
                    renamed(name, runs[0].display_names): theirs[accuracy]
                    for name, theirs in arrivals.items()
                    if accuracy in theirs and theirs[accuracy].training is None
                }
                iterative = {name: rival for name, rival in rivals.items() if not rival.one_step}
                payoffs.append(
                    {"setting": panel, "network": label, "accuracy": f"{accuracy:.0e}", "depth": ours.depth}
                    | {"train s": ours.training, "speed-up": _speed_up(ours, rivals)}
                    | {"against every solver": _break_even(ours, rivals)}
                    | {"against iterative ones": _break_even(ours, iterative)}
                )
    if len(times) > len({row["setting"] for row in times}):
        caption = "Microseconds a signal until the mean gap is this share of the mean optimum."
        yield Table(f"{study} time to accuracy", caption, pd.DataFrame(times))
    if payoffs:
        caption = (
            "The number of signals from which training plus solving is quicker than the quickest untrained "
            "solver in this report, named in brackets. The speed-up is that solver's time over the "
            "network's. Training time is that of the shallowest run that holds the depth."
        )
        yield Table(f"{study} payoff", caption, pd.DataFrame(payoffs))


def _arrivals(runs: list[Run]) -> dict[float, Arrival]:
    mean = rungs(runs).groupby("depth")[["gap", "objective", "seconds"]].mean()
    mean["seconds"] = mean.seconds.cummax()  # as the figure draws it
    arrivals = {}
    for accuracy in ACCURACIES:
        reached = mean.seconds[mean.gap <= accuracy * (mean.objective - mean.gap)]
        if len(reached):
            depth, training = reached.idxmin(), None
            if runs[0].result.get("learned"):
                holders = [run for run in runs if (run.curve.depth == depth).any()]
                training = min(holders, key=lambda run: run.depth).result["seconds"]["train"]
            seconds = reached.min() / runs[0].result["data"]["n_test"]
            arrivals[accuracy] = Arrival(int(depth), seconds, training, len(mean) == 1)
    return arrivals


def _speed_up(network: Arrival, rivals: dict[str, Arrival]) -> float:
    quickest = min((rival.seconds_a_signal for rival in rivals.values()), default=math.nan)
    return quickest / network.seconds_a_signal if network.seconds_a_signal else math.nan


def _break_even(network: Arrival, rivals: dict[str, Arrival]) -> str:
    if not rivals:
        return "no rival got there"
    name = min(rivals, key=lambda name: rivals[name].seconds_a_signal)
    saved = rivals[name].seconds_a_signal - network.seconds_a_signal
    if saved <= 0:
        return f"never ({name})"
    return f"{round(network.training / saved):,} ({name})" if network.training else "trained elsewhere"
