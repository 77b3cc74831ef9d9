"""Whether a result.json has the shape that resuming and reports rely on."""

import hashlib
from pathlib import Path
from types import NoneType
from typing import Any

from proxlab.errors import is_number, require

FORMAT = 1
STATUSES = ("done", "diverged", "failed", "interrupted")
SPLITS = {"test": "test", "val": "validation"}
"""The values of `split`, and what messages call each."""
HIGHER_IS_BETTER = {"psnr": True, "ssim": True, "mcc": True, "gap": False, "error": False, "objective": False}
"""For each of proxlab's own scores."""
TRIALS = "study.json"
"""This file lies beside the run folders of an Optuna study."""

NUMBER = (int, float)
EVERY_RUN: dict[str, tuple[type, ...]] = {
    "error": (str, NoneType),
    "config": (dict,),
    "names": (dict,),
    "metrics": (dict,),
    "validation": (dict, NoneType),
    "split": (str, NoneType),
    "data": (dict,),
    "data.fingerprint": (str, NoneType),
    "gap_floor": (*NUMBER, NoneType),
    "training": (dict, NoneType),
    "environment": (dict, NoneType),
    "environment.gpu": (str, NoneType),
    "files": (dict, NoneType),
}
"""Each key with the types that it may have. A missing key counts as null."""
AMOUNTS = ("seconds.train", "seconds.solve", "parameters", "peak_memory", "data.n_test")
"""What a run that is done has measured."""


def check_result(result: dict[str, Any]) -> None:
    """Raise InputError, naming the first key that is wrong."""
    version, status = result.get("format"), result.get("status")
    require(is_number(version), "result.json has no format")
    require(result["format"] <= FORMAT, f"format {version} needs a newer proxlab")
    require(status in STATUSES, f"status in result.json must be one of {', '.join(STATUSES)}")
    for key, types in EVERY_RUN.items():
        require(isinstance(_at(result, key), types), f"{key} in result.json is missing or of the wrong kind")
    require(split_of(result) in SPLITS, f"split in result.json must be one of {', '.join(SPLITS)}")
    for key in ("metrics", "validation"):
        for name, value in (result.get(key) or {}).items():
            require(value is None or is_number(value), f"{key}.{name} in result.json must be a number")
    if status == "done":
        for key in AMOUNTS:
            amount = _at(result, key)
            require(is_number(amount) and amount >= 0, f"{key} in result.json must be a number from 0")
        require(result["data"]["n_test"], "data.n_test in result.json must not be 0")


def split_of(result: dict[str, Any]) -> str:
    """The split that a run's curve, samples and tables describe. Release 0.1.0 knew the test split alone."""
    return result.get("split") or "test"


def scores_of(result: dict[str, Any]) -> dict[str, float]:
    """A run's final scores on that split."""
    return result.get("validation" if split_of(result) == "val" else "metrics") or {}


def checksum(path: Path) -> str | None:
    """As result.json lists it under `files`."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def _at(tree: Any, key: str) -> Any:
    for part in key.split("."):
        tree = tree.get(part) if isinstance(tree, dict) else None
    return tree
