"""The trained models that come with the package."""

from pathlib import Path

FOLDER = Path(__file__).with_name("weights")
NAMES = ("ellipses", "chest", "ellipses_lipschitz")


def model_path(model: str | Path) -> Path:
    """The file for `model=`, which is a shipped model's name or a path."""
    return FOLDER / f"{model}.ckpt" if model in NAMES else Path(model).expanduser()
