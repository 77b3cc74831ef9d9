"""Run folders, read from their files alone."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from proxlab.errors import InputError, is_number, require
from proxlab.report.names import renamed
from proxlab.result_file import SPLITS, TRIALS, check_result, checksum, scores_of, split_of
from proxlab.settings import comparable, flatten, old_values

MAX_RUNS = 50_000
GROUPS = ("experiment", "data", "solver")

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Run:
    folder: Path
    result: dict[str, Any]
    curve: pd.DataFrame
    """Empty unless the run is done."""
    search: Path | None = None
    """The folder of the Optuna study of which it is a trial."""
    panel: str = ""
    """The data and lam. Only runs of one panel share axes."""
    label: str = ""
    """The solver and its settings. Runs of one panel and label differ in seed and depth alone."""
    display_names: Mapping[str, str] = field(default_factory=dict)
    """What the report calls each solver."""
    colour: Any = "black"
    config: dict[str, Any] = field(init=False)
    """Flat, with dotted keys."""

    def __post_init__(self) -> None:
        self.config = comparable(flatten(self.result["config"]))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The chosen options and the whole config. A key that is newer than the run has its old value."""
        return {group: self.name(group) or None for group in GROUPS} | old_values(self.config) | self.config

    def name(self, group: str) -> str:
        """The chosen option of `data`, `solver` or `experiment`."""
        return str((self.result.get("names") or {}).get(group) or "")

    @property
    def done(self) -> bool:
        return self.result["status"] == "done"

    @property
    def split(self) -> str:
        """What `curve`, `metrics` and `samples` are of."""
        return SPLITS[split_of(self.result)]

    @property
    def metrics(self) -> dict[str, float]:
        return scores_of(self.result)

    @property
    def shown_label(self) -> str:
        return renamed(self.label, self.display_names)

    @property
    def depth(self) -> int:
        depth = self.settings.get("solver.depth", self.settings.get("depth"))
        return depth if isinstance(depth, int) else 0

    @property
    def seed(self) -> str:
        return f"{self.config.get('seed')}/{self.config.get('data.seed')}"

    @property
    def draw(self) -> str:
        """Runs of one panel and draw saw the same data."""
        return str(self.config.get("data.seed"))

    def training_log(self) -> pd.DataFrame:
        """The numbers in training.jsonl. A killed job may have left half a line, which is skipped."""
        rows = []
        with suppress(OSError):
            for line in (self.folder / "training.jsonl").read_bytes().splitlines():
                with suppress(ValueError, AttributeError, RecursionError):
                    rows.append({key: value for key, value in json.loads(line).items() if is_number(value)})
        return pd.DataFrame(rows, dtype=float)

    def table(self, name: str) -> pd.DataFrame | None:
        path = self.folder / "tables" / f"{name}.csv"
        return pd.read_csv(path) if self.done and path.is_file() else None

    @cached_property
    def samples(self) -> dict[str, np.ndarray]:
        path = self.folder / "samples.npz"
        if not (self.done and path.is_file()):
            return {}
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)


def find_runs(root: Path) -> tuple[list[Run], dict[Path, str]]:
    """The runs under `root`, and the reason for each folder that cannot be read."""
    require(root.is_dir(), f"{root} is not a folder")
    paths = sorted(root.glob("**/result.json"))
    require(len(paths) <= MAX_RUNS, f"{root} holds over {MAX_RUNS:,} runs: report on a part of it")
    runs, unreadable = [], {}
    for path in paths:
        try:
            if run := _read(path):
                runs.append(run)
        except (InputError, OSError) as error:
            unreadable[path.parent] = str(error)
    causes = "".join(f"; {folder}: {cause}" for folder, cause in list(unreadable.items())[:1])
    require(runs, f"no run with a readable result.json lies under {root}{causes}")
    for folder, cause in unreadable.items():
        log.warning("%s is left out: %s", folder, cause)
    return runs, unreadable


def _read(path: Path) -> Run | None:
    """None for the result.json of another program."""
    try:
        result = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"result.json is not JSON: {error}") from error
    require(isinstance(result, dict), "result.json holds no keys")
    ours = result.keys() & {"names", "job"} or path.with_name("curve.csv").exists()
    if "program" in result or not ours:
        return None
    check_result(result)
    above = path.absolute().parent.parent
    run = Run(path.parent, result, pd.DataFrame(), above if (above / TRIALS).is_file() else None)
    if run.done:
        _require_sound_extras(path.parent, result.get("files") or {})
        run.curve = _read_curve(path.with_name("curve.csv"), run.metrics)
    return run


def _require_sound_extras(folder: Path, checksums: dict[str, Any]) -> None:
    """The figures open these later, where one damaged file would cost the whole report."""
    samples = checksum(folder / "samples.npz")
    require(samples in (None, checksums.get("samples.npz", samples)), "samples.npz is damaged")
    for table in folder.glob("tables/*.csv"):
        if f"tables/{table.name}" in checksums:
            _read_csv(table)


def _read_csv(path: Path, **options: Any) -> pd.DataFrame:
    try:
        return pd.read_csv(path, **options)
    except ValueError as error:
        raise InputError(f"{path.name} is damaged: {' '.join(str(error).split())}") from error


def _read_curve(path: Path, metrics: dict[str, Any]) -> pd.DataFrame:
    curve = _read_csv(path, dtype=float)
    needed = {"depth", "step", "seconds"}
    for score, drawn_with_it in {"gap": "objective", "psnr": "step_size"}.items():
        if score in metrics or score in curve:
            require(is_number(metrics.get(score)), f"metrics.{score} in result.json must be a number")
            needed |= {score, drawn_with_it}
    require(needed <= set(curve) and len(curve) and curve.iloc[-1].notna().all(), "curve.csv is incomplete")
    return curve
