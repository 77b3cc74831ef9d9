"""The keys that runs were swept over: choosing runs by them, and finding those that make an axis."""

import math
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from statistics import fmean
from typing import Any

from proxlab.errors import is_number, require
from proxlab.report.grouping import by, differing, spelt, studies, without
from proxlab.report.runs import Run
from proxlab.report.scores import score_names
from proxlab.result_file import HIGHER_IS_BETTER

ALIASES = {"lam": "data.lam", "solver.depth": "depth"}
LEAST_VALUES = 3
"""A key with this many numbers gets a figure unasked."""


def value_of(run: Run, key: str) -> Any:
    """Ellipsis if the run has no such key."""
    return {"depth": run.depth, "status": run.result["status"]}.get(key, run.settings.get(key, ...))


def values_of(runs: list[Run], key: str) -> list[Any]:
    """Each value once: the numbers in order, then the rest."""
    values = {spelt(value): value for run in runs if (value := value_of(run, key)) is not ...}
    return sorted(values.values(), key=lambda value: (0, value) if is_number(value) else (1, spelt(value)))


def select(runs: list[Run], only: Mapping[str, Sequence[Any]]) -> list[Run]:
    """The runs that have one of the values of each key. As in a sweep, a key that a run lacks is ignored."""
    kept = runs
    for given, wanted in only.items():
        key = ALIASES.get(given, given)
        held = [spelt(value) for value in values_of(runs, key)]
        close = get_close_matches(key, {key for run in runs for key in run.settings}, n=1) if not held else []
        require(held, f"no run has the key {given}" + "".join(f": did you mean {name}?" for name in close))
        for value in map(spelt, wanted):
            require(value in held, f"no run has {given}={value}: they have {', '.join(held[:20])}")
        allowed = {*map(spelt, wanted), spelt(...)}
        kept = [run for run in kept if spelt(value_of(run, key)) in allowed]
    require(kept, f"no run has these values of {' and '.join(only)} together")
    return kept


def axis_key(runs: list[Run], given: str) -> str:
    """`given` as the runs spell it. It must have been swept."""
    keys = {"solver", "depth", "seed", "data.seed"} | differing(runs)
    within = studies(runs).values()
    swept = {key for key in keys if any(len(values_of(same, key)) > 1 for same in within)}
    swept |= {"data"} if len(values_of(runs, "data")) > 1 else set()
    key = ALIASES.get(given, given)
    require(
        key in swept,
        f"x={given} is not swept in these runs; swept keys: {', '.join(sorted(swept)) or 'none'}",
    )
    return key


def numeric_keys(runs: list[Run]) -> list[str]:
    """The keys that are worth an axis: one solver has LEAST_VALUES numbers, or two lams and their errors."""
    keys = set()
    for same in by(runs, lambda run: run.name("solver")).values():
        for key in differing(same):
            least = 2 if key == "data.lam" and "error" in score_names(same, key) else LEAST_VALUES
            if sum(map(is_number, values_of(same, key))) >= least:
                keys.add(key)
    return sorted(keys)


def scattered_keys(runs: list[Run]) -> list[str]:
    """The keys of one solver's runs that vary together, as a search draws them, rather than on a grid."""
    keys = numeric_keys(runs) if runs[0].split != "test" else []  # a search never sees the test split
    tried = by(runs, lambda run: tuple(spelt(value_of(run, key)) for key in keys))
    on_grid = 2 * len(tried) > math.prod(len(values_of(runs, key)) for key in keys)
    return [] if on_grid else keys


def keys_of_data_set(runs: list[Run]) -> Callable[[Run], set[str]]:
    """For each run, the keys whose values follow from its choice of data set."""
    swept = {name: differing(same) for name, same in by(runs, lambda run: run.name("data")).items()}

    def keys(run: Run) -> set[str]:
        own = {key for key in run.config if key.startswith("data.")} - {"data.seed", "data.lam"}
        return {"data"} | own - swept[run.name("data")]

    return keys


def best_trials(runs: list[Run]) -> list[Run]:
    """Of runs that tune a solver on validation data, those at its best values. Test runs are never picked."""
    if runs[0].split == "test":
        return runs
    # Values of the data that a user typed are settings to compare in. Those that a search drew are trials.
    searches = [same for search, same in by(runs, lambda run: run.search).items() if search]
    drawn = set().union(*map(differing, searches))
    keys = [key for key in numeric_keys(runs) if key.startswith("solver.") or key in drawn]
    if not keys:
        return runs
    original = dict(zip(without(runs, lambda _: keys), runs, strict=True))
    kept = []
    for rivals in by(original, lambda run: (run.panel, run.label)).values():
        for score in score_names(rivals, "data.lam" if "data.lam" in keys else keys[0])[:1]:
            scored = [run for run in rivals if run.metrics.get(score) is not None]
            trials = by(scored, lambda run: tuple(spelt(value_of(run, key)) for key in keys)).values()
            sign = 1 if HIGHER_IS_BETTER[score] else -1
            # A value that diverged on a hard seed must not win by its mean over the easy ones.
            merits = {
                (len({run.seed for run in trial}), sign * fmean(run.metrics[score] for run in trial)): trial
                for trial in trials
            }
            kept += merits[max(merits)]
    return [original[run] for run in kept] or runs
