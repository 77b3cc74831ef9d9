"""Run folders, read from their files alone."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from proxlab.errors import require
from proxlab.settings import comparable, flatten

FORMAT = 1
MAX_RUNS = 50_000


@dataclass(eq=False)
class Run:
    folder: Path
    result: dict[str, Any]
    curve: pd.DataFrame
    """Empty unless the run is done."""
    panel: str = ""
    """The data and lam. Only runs of one panel share axes."""
    label: str = ""
    """The solver and its settings. Runs of one panel and label differ in seed and depth alone."""
    config: dict[str, Any] = field(init=False)
    """Flat, with dotted keys."""

    def __post_init__(self) -> None:
        self.config = comparable(flatten(self.result["config"]))

    def name(self, group: str) -> str:
        """The chosen option of `data`, `solver` or `experiment`."""
        return str((self.result.get("names") or {}).get(group) or "")

    @property
    def done(self) -> bool:
        return self.result["status"] == "done"

    @property
    def metrics(self) -> dict[str, float]:
        return self.result.get("metrics") or {}

    @property
    def depth(self) -> int:
        depth = self.config.get("solver.depth", self.config.get("depth"))
        return depth if isinstance(depth, int) else 0

    @property
    def seed(self) -> str:
        return f"{self.config.get('seed')}/{self.config.get('data.seed')}"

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
    require(root.is_dir(), f"runs={root} is not a folder")
    paths = sorted(root.glob("**/result.json"))
    require(len(paths) <= MAX_RUNS, f"{root} holds over {MAX_RUNS:,} runs: report on a part of it")
    runs, unreadable = [], {}
    for path in paths:
        try:
            result = json.loads(path.read_text(encoding="utf-8"))
            if "solver" in result.get("config", {}):  # the other programs write a result.json too
                runs.append(_read(path.parent, result))
        except (ValueError, KeyError, AttributeError, TypeError, OSError) as error:
            unreadable[path.parent] = f"{type(error).__name__}: {error}"
    causes = "".join(f"; {folder}: {cause}" for folder, cause in list(unreadable.items())[:1])
    require(runs, f"no run with a readable result.json lies under {root}{causes}")
    return runs, unreadable


def _read(folder: Path, result: dict[str, Any]) -> Run:
    require(result["format"] <= FORMAT, f"format {result['format']} needs a newer proxlab")
    if result["status"] != "done":
        return Run(folder, result, pd.DataFrame())
    curve = pd.read_csv(folder / "curve.csv", dtype=float)
    whole = {"depth", "step", "seconds"} <= set(curve) and len(curve) and curve.iloc[-1].notna().all()
    require(whole, "curve.csv is incomplete")
    return Run(folder, result, curve)
