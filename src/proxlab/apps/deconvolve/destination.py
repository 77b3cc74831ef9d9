"""The names of a deconvolution's files, and the guard on the folder that they go to."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from proxlab.files import check_destination

SERIES = ("activity", "innovation", "fitted")
ENDINGS = (".nii.gz", ".dtseries.nii", ".dscalar.nii", ".tsv", ".npy")
NAMES = ("result.json", "report.html", *(name + ending for name in (*SERIES, "lam") for ending in ENDINGS))


def earlier_results(out: Path, inputs: Iterable[Any], overwrite: Any) -> list[Path]:
    """The files that a new result replaces. Refuses unless that is asked for and spares the inputs."""
    return check_destination([out / name for name in NAMES], inputs, overwrite)
