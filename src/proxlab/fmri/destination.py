"""The names of a deconvolution's files, and the guard on the folder that they go to."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from proxlab.errors import require

SERIES = ("activity", "innovation", "fitted")
ENDINGS = (".nii.gz", ".dtseries.nii", ".dscalar.nii", ".tsv", ".npy")
NAMES = ("result.json", "report.html", *(name + ending for name in (*SERIES, "lam") for ending in ENDINGS))


def earlier_results(out: Path, inputs: Iterable[Any], overwrite: Any) -> list[Path]:
    """The files that a new result replaces. Refuses unless that is asked for and spares the inputs."""
    require(isinstance(overwrite, bool), f"overwrite={overwrite} must be true or false")
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    require(nearest.is_dir(), f"out={out} must be a folder, but {nearest} is a file")
    earlier = [out / name for name in NAMES if (out / name).exists()]
    sources = [Path(source) for source in inputs if isinstance(source, str | Path) and Path(source).is_file()]
    for file in earlier:
        require(not any(map(file.samefile, sources)), f"{file} is an input; choose another out=")
    for file in earlier:
        require(overwrite, f"{out} already holds {file.name}; choose another out=, or give overwrite=true")
    return earlier
