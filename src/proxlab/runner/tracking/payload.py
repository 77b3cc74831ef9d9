"""Everything that may go to wandb, and under which names."""

import csv
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proxlab.files import plain
from proxlab.runner.folder import CURVE, SAMPLES
from proxlab.runner.spec import Job
from proxlab.settings import flatten

AXES = {"by_depth": "depth", "by_seconds": "seconds", "train": "step"}
"""The sections of a run's history, and what each is plotted against."""
IMAGES = "images"
POINTS = 120


def describe(job: Job, sweep: Path, private: bool) -> dict[str, Any]:
    """The run's name, group and flat config. For patient data: no free text, and nothing of `data`."""
    config, group, name = job.settings, sweep.name, job.label
    if private:
        config = {
            key: value
            for key, value in config.items()
            if isinstance(value, int | float) and not key.startswith("data.")
        }
        # The folder's name may be a patient's. With its inode, the hash is hard to match by guessing.
        group = hashlib.sha256(f"{sweep}{sweep.stat().st_ino}".encode()).hexdigest()[:8]
        name = " ".join(
            f"{key}={(config | job.names).get(key)}" for key in ("solver", "lam", "depth", "seed")
        )
    return {
        "name": name,
        "group": job.config["logger"].get("group") or group,
        "job_type": job.names["solver"],
        "config": plain(config | job.names, str),
    }


def curve_rows(folder: Path) -> Iterator[dict[str, float]]:
    """Each rung at its own depth, or else every step; long curves are thinned on a log scale."""
    with (folder / CURVE).open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    if rows and rows[0][0] != rows[-1][0]:
        # Several depths, so a network. Column 0 is the depth and column 1 the step.
        rows = [row for row in rows if row[0] == row[1]]
    spaced = {round(len(rows) ** (point / (POINTS - 1))) - 1 for point in range(POINTS)}
    for index in sorted(spaced) if len(rows) > POINTS else range(len(rows)):
        _, step, seconds, *scores = map(float, rows[index])
        named = dict(zip(header[3:], scores, strict=True))
        yield flatten(
            {"by_depth": {"depth": step, **named}, "by_seconds": {"seconds": seconds, **named}}, joint="/"
        )


def summary(result: dict[str, Any]) -> dict[str, Any]:
    """The run's final figures. The error is left out, as its text may name a file."""
    keys = ("status", "split", "validation", "seconds", "parameters", "peak_memory")
    kept = {key: result[key] for key in keys if key in result}
    return flatten(kept | result.get("metrics", {}), joint="/")


def pictures(folder: Path) -> Iterator[tuple[Any, str]]:
    """For each saved image, the truth beside the estimate on one grey scale, and a caption."""
    import numpy as np

    from proxlab.pixels import as_picture

    with np.load(folder / SAMPLES) as samples:
        names = [name for name in ("truth", "estimate") if name in samples and samples[name].ndim > 2]
        for images in zip(*(map(as_picture, samples[name]) for name in names), strict=True):
            low, high = images[0].min(), images[0].max()
            row = np.hstack(images)
            yield (
                (255 * np.clip((row - low) / (high - low or 1), 0, 1)).round().astype("uint8"),
                " | ".join(names),
            )
