"""Which runs share axes, which share a curve, and what tells the others apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import pandas as pd

from proxlab.report.runs import Run

Key = TypeVar("Key", bound=Hashable)

# Seeds are pooled; depth is the curves' axis; `lam` counts as `data.lam`; the rest cannot change a result.
POOLED = {
    "seed",
    "data.seed",
    "depth",
    "solver.depth",
    "solver.default_depth",
    "solver.training.seed",
    "lam",
    "out",
    "overwrite",
}
POOLED_GROUPS = ("logger", "probes", "save_estimate")


def by(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def studies(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Runs by experiment, or by data set where there is none. Each study has its own figures."""
    return by(runs, lambda run: run.name("experiment") or run.name("data") or "runs")


def panels(runs: Iterable[Run]) -> dict[str, list[Run]]:
    def lam(run: Run) -> float:
        value = run.config.get("data.lam")
        return value if isinstance(value, int | float) else 0

    return by(sorted(runs, key=lam), lambda run: run.panel)


def curves(runs: Iterable[Run]) -> dict[str, list[Run]]:
    return dict(sorted(by(runs, lambda run: run.label).items()))


def name_runs(runs: list[Run]) -> None:
    """Give each run its `panel` and `label`."""
    for study in studies(runs).values():
        _describe(study, "data", "panel", lambda key: key.startswith("data."), always={"data.lam"})
        _describe(study, "solver", "label", lambda key: not key.startswith("data."), always=set())
        for same in by(study, lambda run: (run.panel, run.config.get("data.seed"))).values():
            _split_by_content(same)
        for same in curves(study).values():
            _split_by_gpu(same)


def _describe(
    runs: list[Run], group: str, field: str, covers: Callable[[str], bool], always: set[str]
) -> None:
    """Name each run by its option of `group`, and by every covered key that differs."""
    outside = {key for key in _differing(runs) if not key.startswith(f"{group}.")}
    for name, same in by(runs, lambda run: run.name(group) or group).items():
        keys = sorted(key for key in _differing(same) | outside | always if covers(key))
        for run in same:
            names = {key: key.removeprefix(f"{group}.").removesuffix("._target_") for key in keys}
            settings = [f"{names[key]}={run.config[key]}" for key in keys if key in run.config]
            setattr(run, field, ", ".join([name, *settings]))


def _differing(runs: list[Run]) -> set[str]:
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
        return runs[0].label
    fates = sorted({run.result["status"] for run in runs if not run.done})
    return f"{runs[0].label} ({', '.join([f'{count} seeds', *fates])})"


def rungs(runs: list[Run]) -> pd.DataFrame:
    """The rows with step == depth, one for each seed and depth. A repeated rung is the deepest run's."""
    done = sorted((run for run in runs if run.done), key=lambda run: -run.depth)
    if not done:
        return pd.DataFrame()
    rows = pd.concat([run.curve for run in done], keys=[run.seed for run in done], names=["seed", None])
    rows = rows[rows.step == rows.depth].reset_index("seed")
    return rows.drop_duplicates(["seed", "depth"]).sort_values("depth")


def probed(runs: list[Run], name: str) -> pd.DataFrame:
    """The probe's table from each seed's deepest run, stacked."""
    tables: dict[str, Any] = {}
    for run in sorted(runs, key=lambda run: -run.depth):
        if tables.get(run.seed) is None:
            tables[run.seed] = run.table(name)
    found = [table for table in tables.values() if table is not None]
    return pd.concat(found) if found else pd.DataFrame()
