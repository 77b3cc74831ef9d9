"""Which runs share axes, which share a curve, and what tells the others apart."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from copy import copy
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from proxlab.report.runs import Run
from proxlab.settings import old_values

Key = TypeVar("Key", bound=Hashable)

# Seeds are pooled; depth is the curves' axis; `lam` counts as `data.lam`; each split has its own study.
# The rest cannot change a result.
POOLED = {
    "seed",
    "data.seed",
    "depth",
    "solver.depth",
    "solver.default_depth",
    "solver.default_model",
    "solver.training.seed",
    "lam",
    "out",
    "overwrite",
    "split",
}
POOLED_GROUPS = ("logger", "probes", "save_estimate")


def by(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def studies(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Runs by experiment, or by data set where there is none. Each study has its own figures.

    Runs scored on validation data are a study apart.
    """

    def study(run: Run) -> str:
        name = run.name("experiment") or run.name("data") or "runs"
        return name if run.split == "test" else f"{name} {run.split}"

    return by(runs, study)


def panels(runs: Iterable[Run]) -> dict[str, list[Run]]:
    def lam(run: Run) -> float:
        value = run.config.get("data.lam")
        return value if isinstance(value, int | float) else 0

    return by(sorted(runs, key=lambda run: (lam(run), _natural(run.panel))), lambda run: run.panel)


def curves(runs: Iterable[Run]) -> dict[str, list[Run]]:
    return dict(sorted(by(runs, lambda run: run.label).items(), key=lambda item: _natural(item[0])))


def _natural(text: str) -> list[Any]:
    """A key that sorts rate=2 before rate=10."""
    parts = re.split(r"(?<==)(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def name_runs(runs: list[Run]) -> None:
    """Give each run its `panel` and `label`."""
    for study in studies(runs).values():
        _describe(study, "data", "panel", lambda key: key.startswith("data."), always={"data.lam"})
        _describe(study, "solver", "label", lambda key: not key.startswith("data."), always=set())
        for run in study:
            run.panel += "" if run.split == "test" else f", {run.split}"
        for same in by(study, lambda run: (run.panel, run.draw)).values():
            _split_by_content(same)
        for same in curves(study).values():
            _split_by_gpu(same)


def without(runs: list[Run], keys: Callable[[Run], Collection[str]]) -> list[Run]:
    """Copies that are named as if each run lacked its `keys`, so that those can be an axis.

    Their `settings` still hold every key.
    """
    copies = []
    for run in runs:
        twin, dropped = copy(run), keys(run)
        twin.settings = run.settings
        twin.config = {key: value for key, value in run.config.items() if key not in dropped}
        if any(key.startswith("data.") for key in dropped):  # then the content differs as it should
            twin.result = run.result | {"data": run.result["data"] | {"fingerprint": None}}
        if "data" in dropped:
            twin.result = twin.result | {"names": run.result["names"] | {"data": None}}
        copies.append(twin)
    name_runs(copies)
    return copies


def _describe(
    runs: list[Run], group: str, field: str, covers: Callable[[str], bool], always: set[str]
) -> None:
    """Name each run by its option of `group`, and by every covered key that differs."""
    outside = {key for key in differing(runs) if not key.startswith(f"{group}.")}
    for name, same in by(runs, lambda run: run.name(group) or group).items():
        keys = sorted(key for key in differing(same) | outside | always if covers(key))
        names = {key: key.removeprefix(f"{group}.").removesuffix("._target_") for key in keys}
        digits = {key: _digits([run.config.get(key) for run in same]) for key in keys}
        for run in same:
            values = old_values(run.config) | run.config
            if values.get("model", ...) is None:  # beside a shipped model, FBP is not "FBP, model=null"
                del values["model"]
            settings = [f"{names[key]}={spelt(values[key], digits[key])}" for key in keys if key in values]
            setattr(run, field, ", ".join([name, *settings]))


def _digits(values: list[Any]) -> int:
    """Enough to tell the values apart."""
    floats = {value for value in values if isinstance(value, float)}
    return next((n for n in range(4, 17) if len({spelt(value, n) for value in floats}) == len(floats)), 17)


def spelt(value: Any, digits: int = 17) -> str:
    """As on a command line."""
    if isinstance(value, float):
        return str(float(f"{value:.{digits}g}")).removesuffix(".0")
    return {"None": "null", "True": "true", "False": "false"}.get(repr(value), str(value))


def differing(runs: list[Run]) -> set[str]:
    keys = {key for run in runs for key in run.config} - POOLED
    keys = {key for key in keys if key.partition(".")[0] not in POOLED_GROUPS}
    first = runs[0].config
    return {key for key in keys if any(run.config.get(key, ...) != first.get(key, ...) for run in runs)}


def _split_by_content(runs: list[Run]) -> None:
    """The same settings on a changed file are different data."""
    contents = by(runs, lambda run: (run.result.get("data") or {}).get("fingerprint"))
    contents.pop(None, None)
    if len(contents) > 1:
        for fingerprint, same in contents.items():
            for run in same:
                run.panel += f", data {fingerprint!s:.8}"


def _split_by_gpu(runs: list[Run]) -> None:
    """A sweep with `trainer=default` may be finished on another machine, whose seconds are not comparable."""
    started = [run for run in runs if run.result.get("environment")]
    gpus = by(started, lambda run: run.result["environment"].get("gpu") or "CPU")
    if len(gpus) > 1:
        for gpu, same in gpus.items():
            for run in same:
                run.label += f", on {gpu}"


def seed_count(runs: list[Run]) -> str:
    """How many of the seeds finished every one of their runs, such as 2/3."""
    depths = by(runs, lambda run: (run.seed, run.depth))
    unfinished = {seed for (seed, _), same in depths.items() if not any(run.done for run in same)}
    total = len({run.seed for run in runs})
    return f"{total - len(unfinished)}/{total}"


def legend(runs: list[Run]) -> str:
    """A curve's label, with its seeds and what became of those that did not finish."""
    count = seed_count(runs)
    if count == "1/1":
        return runs[0].shown_label
    fates = sorted({run.result["status"] for run in runs if not run.done})
    seeds = [] if count == "0/1" else [f"{count} seeds"]
    return f"{runs[0].shown_label} ({', '.join(seeds + fates)})"


def stacked(tables: dict[Run, pd.DataFrame]) -> pd.DataFrame:
    """One table, whose rows name their run's `seed` and `draw`."""
    if not tables:
        return pd.DataFrame()
    lengths = [len(table) for table in tables.values()]
    seeds, draws = np.repeat([(run.seed, run.draw) for run in tables], lengths, axis=0).T
    return pd.concat(tables.values(), ignore_index=True).assign(seed=seeds, draw=draws)


def rungs(runs: list[Run]) -> pd.DataFrame:
    """The rows with step == depth, one for each seed and depth. A repeated rung is the deepest run's.

    A solver that tuned itself did so for its own depth, so there it is the shallowest run's.
    """
    tuned = any(run.result.get("tuned") for run in runs)
    done = sorted((run for run in runs if run.done), key=lambda run: run.depth if tuned else -run.depth)
    if not done:
        return pd.DataFrame()
    rows = stacked({run: run.curve for run in done})
    return rows[rows.step == rows.depth].drop_duplicates(["seed", "depth"]).sort_values("depth")


def probed(runs: list[Run], name: str) -> pd.DataFrame:
    """The probe's table from each seed's deepest run, stacked."""
    tables: dict[Run, pd.DataFrame] = {}
    for run in sorted(runs, key=lambda run: -run.depth):
        if all(run.seed != other.seed for other in tables) and (table := run.table(name)) is not None:
            tables[run] = table
    return stacked(tables)
