"""Which TIFF files of a folder make one scan, and in what order."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from proxlab.errors import InputError, require

TIFF = (".tif", ".tiff")
NUMBER = re.compile(r"\d+(?:\.\d+)?")
REGULAR = 0.9
"""Files are numbered in steps of one size if this share of the steps have it."""


def is_pattern(path: Path) -> bool:
    return not path.exists() and any(sign in path.name for sign in "*?[")


def frame_files(key: str, path: Path, fields: Collection[Path]) -> list[Path]:
    """The TIFF files of a folder, or those that match a pattern. `fields` are files given as flat or dark."""
    found = path.parent.glob(path.name) if is_pattern(path) else path.iterdir()
    fields = {field.resolve() for field in fields}
    files = [f for f in found if f.suffix.lower() in TIFF and f.name[0] != "." and f.resolve() not in fields]
    require(files, f"{key}={path} holds no TIFF file")
    if not is_pattern(path):
        _require_one_series(key, path, files)
    # Names may hold angles, so numbers are read with their decimals: 0.25 comes before 0.5.
    return sorted(files, key=lambda file: (_series(file), _numbers(file), file.name))


def missing_after(files: list[Path]) -> Path | None:
    """The first file after which a regular numbering skips or strays."""
    if len({_series(file) for file in files}) > 1:
        return None
    steps = [
        tuple(round(b - a, 6) for a, b in zip(_numbers(one), _numbers(following), strict=True))
        for one, following in pairwise(files)
    ]
    for usual, count in Counter(steps).most_common(1):
        if count >= REGULAR * len(steps):
            return next((file for file, step in zip(files, steps, strict=False) if step != usual), None)
    return None


def _require_one_series(key: str, folder: Path, files: list[Path]) -> None:
    series, count = Counter(map(_series, files)).most_common(1)[0]
    strays = sorted(file.name for file in files if _series(file) != series)
    if strays and count > 1:
        sample = min(file for file in files if _series(file) == series)
        pattern = NUMBER.sub("*[0-9]", sample.stem) + sample.suffix
        named = ", ".join(strays[:3]) + (f" and {len(strays) - 3} more" if len(strays) > 3 else "")
        raise InputError(
            f"{folder} holds {count} frames like {sample.name}, and stray files: {named}. "
            f"Move those, or say which are meant, as in {key}='{folder / pattern}'"
        )


def _series(file: Path) -> str:
    """What the frames of one scan share: tomo_# for tomo_0017.tif."""
    return NUMBER.sub("#", file.stem).lower()


def _numbers(file: Path) -> list[float]:
    return [float(number) for number in NUMBER.findall(file.stem)]
