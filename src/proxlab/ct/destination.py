"""Where a reconstruction's three files go. Imports nothing heavy, so that a refusal comes at once."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from proxlab.errors import require

ENDINGS = (".npy", ".tif", ".tiff", ".nii", ".nii.gz")


class Destination(NamedTuple):
    image: Path
    summary: Path
    preview: Path


def destination(out: str | Path, inputs: Iterable[Any], overwrite: bool) -> Destination:
    image = Path(out).expanduser()
    require(image.name.lower().endswith(ENDINGS), f"out={out} must end in {', '.join(ENDINGS)}")
    require(isinstance(overwrite, bool), f"overwrite={overwrite} must be true or false")
    files = Destination(image, Path(f"{image}.json"), Path(f"{image}.png"))
    sources = [Path(given).expanduser() for given in inputs if isinstance(given, str | Path)]
    for source in filter(Path.exists, sources):
        inside = source.is_dir() and image.parent.exists() and image.parent.samefile(source)
        require(not inside, f"out={out} would join the input files in {source}: choose another folder")
        require(
            not any(f.exists() and f.samefile(source) for f in files),
            f"out={out} would replace the input {source}",
        )
    for file in files:
        require(not file.is_dir(), f"{file} is a folder")
        require(overwrite or not file.exists(), f"{file} exists: set overwrite=true to replace it")
    return files
