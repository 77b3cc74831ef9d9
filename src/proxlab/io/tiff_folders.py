"""Which files of a folder make one scan, in what order, and what their names say."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import numpy as np

from proxlab.errors import InputError, require
from proxlab.io.recording import FULL_TURN, field_named, squeezed

TIFF, PNG = (".tif", ".tiff"), (".png",)
NUMBER = re.compile(r"([-+]?)(\d+(?:[.p]\d+)?)([ _]?(?:deg|°))?", re.IGNORECASE)
"""With its sign and its unit. Some programs write 12.5 as 12p5."""
ANGLE_FILE = re.compile(
    r"(.*?)(?:(?:angle|theta|tilt)s?[ _-]?(?:deg|list)?\.(?:txt|csv|dat)|\.(?:raw)?tlt)", re.IGNORECASE
)
REGULAR = 0.9
"""Files are numbered in steps of one size if this share of the steps have it."""


def is_pattern(path: Path) -> bool:
    return not path.exists() and any(sign in path.name for sign in "*?[")


def frame_files(key: str, path: Path, fields: Collection[Path] = ()) -> list[Path]:
    """The frames of a folder, or those that match a pattern. `fields` are files given as flat or dark.

    A scan's leave out what is named as a field. If nothing remains, they are in its only other subfolder.
    """
    given = {field.resolve() for field in fields}
    files = [file for file in _pictures(path) if file.resolve() not in given]
    if key == "sinogram":
        named = _fields_among(files)
        files = [file for file in files if file not in named]
        if not files and path.is_dir():
            inner = [each for each in _entries(path) if each.is_dir() and not field_named(each.name)]
            inner = [each for each in inner if each.resolve() not in given and _pictures(each)]
            require(len(inner) < 2, f"{path} has frames in {_some(inner)}: give one of those as {key}=")
            if inner:
                return frame_files(key, inner[0], fields)
        require(files or not named, f"{path} holds only flat and dark fields, by their names: give a pattern")
    require(files, f"{key}={path} holds no TIFF or PNG file")
    if not is_pattern(path) and not all(_role(file.stem) == key for file in files):
        _require_one_series(key, path, files)
    numbers = _numbers(files)
    return sorted(files, key=lambda file: (_series(file), numbers[file], file.name))


def fields_beside(given: Path, frames: list[Path]) -> dict[str, list[Path]]:
    """The files of the flat and the dark field, from the nearest place that has any.

    `given` is the scan's folder, pattern or one file. Outside it, a name must not be that of another scan.
    """
    own = set(frames)
    among = _fields_among(_pictures(given)) if not given.is_file() else {}
    found: dict[str, list[Path]] = {}
    for folder in _places(given, frames):
        here: dict[str, list[Path]] = {}
        for entry in _entries(folder):
            named = None if entry in own or entry == frames[0].parent else field_named(entry.stem)
            if named and (entry in among or _belongs(named[1], frames[0])):
                files = _pictures(entry) if entry.is_dir() else [entry]
                here.setdefault(among.get(entry, named[0]), []).extend(
                    f for f in files if _same_kind(f, frames[0])
                )
        found = {role: files for role, files in here.items() if files} | found
    return found


def angle_files(given: Path, frames: list[Path]) -> list[Path]:
    """Such as angles.txt, from the nearest place that has any. One file's must bear its name."""
    for folder in _places(given, frames):
        named = {
            file: squeezed(match[1])
            for file in _entries(folder)
            if (match := ANGLE_FILE.fullmatch(file.name))
        }
        if found := [
            f for f, rest in named.items() if _belongs(rest, frames[0]) and (rest or not given.is_file())
        ]:
            return found
    return []


def angles_in_names(files: list[Path], insist: bool) -> np.ndarray | None:
    """The one number that changes from name to name, apart from a counter; or the one marked as degrees.

    Unless the user insists, it must look like an angle: be so marked, or have a sign or decimals.
    """
    if len({_series(file) for file in files}) > 1:
        return None
    columns = np.array(list(_numbers(files).values())).T
    marked = [
        column for column, (*_, unit) in zip(columns, NUMBER.findall(files[0].stem), strict=True) if unit
    ]
    changing = [column for column in marked or columns if np.ptp(column)]
    if len(changing) > 1:
        changing = [column for column in changing if (np.diff(column) != 1).any()]
    if len(changing) != 1:
        return None
    angles = changing[0]
    is_no_count = (angles < 0).any() or (angles % 1).any()
    return angles if insist or marked or (is_no_count and FULL_TURN < np.ptp(angles) <= 360) else None


def missing_after(files: list[Path]) -> Path | None:
    """The first file after which a regular numbering skips or strays."""
    if len({_series(file) for file in files}) > 1:
        return None
    steps = [
        tuple(round(b - a, 6) for a, b in zip(one, following, strict=True))
        for one, following in pairwise(_numbers(files).values())
    ]
    for usual, count in Counter(steps).most_common(1):
        if count >= REGULAR * len(steps):
            return next((file for file, step in zip(files, steps, strict=False) if step != usual), None)
    return None


def _entries(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(entry for entry in folder.glob(pattern) if entry.name[0] != ".")


def _pictures(path: Path) -> list[Path]:
    """A PNG file among TIFF files is a preview."""
    found = _entries(path.parent, path.name) if is_pattern(path) else _entries(path)
    tiff, png = ([file for file in found if file.suffix.lower() in kind] for kind in (TIFF, PNG))
    return tiff or png


def _same_kind(file: Path, frame: Path) -> bool:
    return file.suffix.lower() in (TIFF if frame.suffix.lower() in TIFF else PNG)


def _places(given: Path, frames: list[Path]) -> list[Path]:
    folder = frames[0].parent
    return [folder] if given.is_file() else [folder, folder.absolute().parent]


def _belongs(rest: str, frame: Path) -> bool:
    """Whether the rest of a name is empty, or is part of the name of this frame or of its folder."""
    names = (squeezed(name) for name in (re.sub(r"[\W_]\d+$", "", frame.stem), frame.absolute().parent.name))
    return not rest or any(
        re.search(rf"{rest}(?!\d)" if rest[-1].isdigit() else rest, name) for name in names
    )


def _fields_among(files: list[Path]) -> dict[Path, str]:
    """The role of each field. Words that all the names share are the sample's, as in white_oak_007."""
    parts = {file: re.split(r"[\W_]", file.stem) for file in files}
    shared = set.intersection(*map(set, parts.values())) if len(files) > 2 else set()
    roles = {file: _role("_".join(part for part in own if part not in shared)) for file, own in parts.items()}
    return {file: role for file, role in roles.items() if role}


def _role(name: str) -> str | None:
    return (field_named(name) or [None])[0]


def _require_one_series(key: str, folder: Path, files: list[Path]) -> None:
    series, count = Counter(map(_series, files)).most_common(1)[0]
    strays = [file for file in files if _series(file) != series]
    if strays and count > 1:
        sample = min(file for file in files if _series(file) == series)
        pattern = NUMBER.sub(r"*[0-9]\3", sample.stem) + sample.suffix
        raise InputError(
            f"{folder} holds {count} frames like {sample.name}, and stray files: {_some(strays)}. "
            f"Move those, or say which are meant, as in {key}='{folder / pattern}'"
        )


def _some(files: list[Path]) -> str:
    return ", ".join(file.name for file in files[:3]) + (
        f" and {len(files) - 3} more" if len(files) > 3 else ""
    )


def _series(file: Path) -> str:
    """What the frames of one scan share: tomo_# for tomo_0017.tif."""
    return NUMBER.sub(r"#\3", file.stem).lower()


def _numbers(files: list[Path]) -> dict[Path, list[float]]:
    """The numbers in each name. A dash that all of them have before a number is no minus sign."""
    found = {file: NUMBER.findall(file.stem) for file in files}
    signed = {place for numbers in found.values() for place, (sign, *_) in enumerate(numbers) if sign != "-"}
    return {
        file: [
            float((sign if place in signed else "") + digits.lower().replace("p", "."))
            for place, (sign, digits, _) in enumerate(numbers)
        ]
        for file, numbers in found.items()
    }
