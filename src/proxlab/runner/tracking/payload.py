"""Everything that may go to wandb, and under which names."""

import csv
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proxlab.files import plain
from proxlab.result_file import SPLITS
from proxlab.runner.folder import CURVE, SAMPLES
from proxlab.runner.spec import Job
from proxlab.settings import flatten

AXES = {"by_depth": "depth", "by_seconds": "seconds", "train": "step"}
"""The sections of a run's history, and what each is plotted against."""
IMAGES = "images"
POINTS = 120
GROUPING = ("data", "solver", "lam", "split", "variant")
"""The dashboard averages the runs that agree in these. `variant` lists the command's other overrides."""
POOLED = ("seed", "data.seed", "depth", "solver.depth", "save_estimate")
"""The overrides that make no variant."""
PLAIN_WORDS = {"solver.layers": ("adaptive", "plain"), "solver.start": ("pinv", "zero")}
"""Text that tells curves apart, and cannot name a patient."""


def describe(job: Job, sweep: Path, private: bool) -> dict[str, Any]:
    """The run's name, group and flat config. For patient data: no free text, and nothing of `data`."""
    config, group, name = job.settings, sweep.name, job.label
    if private:
        config = {
            key: value
            for key, value in config.items()
            if (isinstance(value, int | float) and not key.startswith("data."))
            or value in PLAIN_WORDS.get(key, ())
        }
        config["split"] = job.split if job.split in SPLITS else None
        # The folder's name may be a patient's. With its inode, the hash is hard to match by guessing.
        group = hashlib.sha256(f"{sweep}{sweep.stat().st_ino}".encode()).hexdigest()[:8]
        name = " ".join(
            f"{key}={(config | job.names).get(key)}" for key in ("solver", "lam", "depth", "seed")
        )
    config = config | job.names
    varied = sorted((job.typed & config.keys()) - {*GROUPING, *POOLED})
    config["variant"] = ", ".join(f"{key}={config[key]}" for key in varied)
    return {
        "name": name,
        "group": job.config["logger"].get("group") or group,
        "job_type": job.names["solver"],
        "config": plain(config, str),
    }


def curve_points(folder: Path) -> Iterator[dict[str, float]]:
    """The rows of curve.csv to plot: each rung at its own depth, or else the steps."""
    with (folder / CURVE).open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    if rows and rows[0][0] != rows[-1][0]:
        # Several depths, so a network. Column 0 is the depth and column 1 the step.
        rows = [row for row in rows if row[0] == row[1]]
    for index in thinned(len(rows)):
        yield dict(zip(header[1:], map(float, rows[index][1:]), strict=True))


def thinned(length: int) -> list[int]:
    """Which points of a curve to keep: all of a short one, and of a long one some, on a log scale."""
    if length <= POINTS:
        return list(range(length))
    return sorted({round(length ** (point / (POINTS - 1))) - 1 for point in range(POINTS)})


def curve_row(point: dict[str, float]) -> dict[str, float]:
    scores = {name: value for name, value in point.items() if name not in ("step", "seconds")}
    by_depth, by_seconds = {"depth": point["step"], **scores}, {"seconds": point["seconds"], **scores}
    return flatten({"by_depth": by_depth, "by_seconds": by_seconds}, joint="/")


def training_row(row: dict[str, float]) -> dict[str, float]:
    return {f"train/{name.removeprefix('train/')}": value for name, value in row.items()}


def summary(result: dict[str, Any]) -> dict[str, Any]:
    """The run's final figures. The error is left out, as its text may name a file."""
    keys = ("status", "split", "validation", "seconds", "parameters", "peak_memory")
    kept = {key: result[key] for key in keys if key in result}
    return flatten(kept | result.get("metrics", {}), joint="/")


def pictures(folder: Path, volumes: bool) -> Iterator[tuple[Any, str]]:
    """For each saved image, the truth beside the estimate on one grey scale, and a caption."""
    import numpy as np

    from proxlab.pixels import as_picture, middle_slice

    shown = middle_slice if volumes else as_picture
    with np.load(folder / SAMPLES) as samples:
        names = [name for name in ("truth", "estimate") if name in samples and samples[name].ndim > 2]
        for images in zip(*(map(shown, samples[name]) for name in names), strict=True):
            low, high = images[0].min(), images[0].max()
            row = np.hstack(images)
            yield (
                (255 * np.clip((row - low) / (high - low or 1), 0, 1)).round().astype("uint8"),
                " | ".join(names),
            )
