"""Where a reconstruction's files go. Imports nothing heavy, so that a refusal comes at once."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from proxlab.errors import require
from proxlab.files import check_destination

ENDINGS = (".npy", ".tif", ".tiff", ".nii", ".nii.gz")


class Destination(NamedTuple):
    image: Path
    summary: Path
    preview: Path
    page: Path
    model: Path | None = None
    """With `adapt=true` only."""

    def paths(self) -> list[Path]:
        return [path for path in self if path]


def destination(
    out: str | Path, inputs: Iterable[Any], overwrite: bool, with_model: bool = False
) -> Destination:
    image = Path(out).expanduser()
    require(image.name.lower().endswith(ENDINGS), f"out={out} must end in {', '.join(ENDINGS)}")
    endings = ["json", "png", "html"] + ["ckpt"] * with_model
    files = Destination(image, *(Path(f"{image}.{ending}") for ending in endings))
    check_destination(files.paths(), inputs, overwrite)
    return files
