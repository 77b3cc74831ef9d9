"""The trained models that come with the package."""

from pathlib import Path

FOLDER = Path(__file__).with_name("weights")
FOR_ONE_SCANNER = ("ellipses", "chest", "ellipses_lipschitz")
"""These serve 128² images from evenly spread views."""
NAMES = ("general", "htc", *FOR_ONE_SCANNER)


def model_path(model: str | Path) -> Path:
    """The file for `model=`, which is a shipped model's name or a path."""
    return FOLDER / f"{model}.ckpt" if model in NAMES else Path(model).expanduser()
