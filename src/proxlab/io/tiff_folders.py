"""Which files of a folder make one scan, in what order, and what their names say."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import numpy as np

from proxlab.errors import InputError, first_few, require
from proxlab.io.recording import FULL_TURN, fields_named, squeezed

TIFF, PNG = (".tif", ".tiff"), (".png",)
NUMBER = re.compile(r"([-+]?)(\d+(?:[.p]\d+)?)([ _]?(?:deg|°))?", re.IGNORECASE)
"""With its sign and its unit. Some programs write 12.5 as 12p5."""
POINT = re.compile("[.pP]")
ANGLE_FILE = re.compile(
    r"(.*?)(?:(?:angle|theta|tilt)s?[ _-]?(?:deg|rad|list)?\.(?:txt|csv|dat)|\.(?:raw)?tlt)", re.IGNORECASE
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
        others = [file for file in files if file not in named]
        if not others and (inner := _subfolders(path, given)):
            require(len(inner) == 1, f"{path} has frames in {_some(inner)}: give one of those as {key}=")
            return frame_files(key, inner[0], fields)
        files = others or files
    else:
        files = _not_of_other_field(key, files)
    require(files, f"{key}={path} holds no TIFF or PNG file")
    is_chosen = is_pattern(path) and path.stem != "*"
    if not is_chosen and not all(key in fields_named(file.stem) for file in files):
        _require_one_series(key, files)
    numbers = _numbers(files)
    return sorted(files, key=lambda file: (_series(file), numbers[file], file.name))


def field_files(role: str, given: Path, frames: list[Path]) -> list[Path]:
    """The files of the flat or the dark field, from the nearest place that has any.

    `given` is the scan's folder, pattern or one file. A name that may be another scan's, such as s2_flat,
    counts only among the frames, and only if no other does.
    """
    own = {*frames, frames[0].parent.resolve()}
    among = {} if given.is_file() else _fields_among(_pictures(given))

    def is_field(entry: Path) -> bool:
        rest = fields_named(entry.stem).get(role)
        return entry not in own and rest is not None and _belongs(rest, frames[0])

    for folder in _places(given, frames):
        files = [
            file
            for entry in filter(is_field, _entries(folder))
            for file in (_not_of_other_field(role, _pictures(entry)) if entry.is_dir() else [entry])
        ]
        found = [file for file in files if _same_kind(file, frames[0])]
        if found := found or [file for file, roles in among.items() if roles == {role}]:
            return found
    return []


def angle_files(given: Path, frames: list[Path]) -> list[Path]:
    """Such as angles.txt, from the nearest place that has any. That of a single file must bear its name."""

    def is_own(file: Path) -> bool:
        match = ANGLE_FILE.fullmatch(file.name)
        return bool(match and (match[1] or not given.is_file()) and _belongs(squeezed(match[1]), frames[0]))

    found = (list(filter(is_own, _entries(folder))) for folder in _places(given, frames))
    return next(filter(None, found), [])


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


def _subfolders(path: Path, given: Collection[Path]) -> list[Path]:
    """Those that hold frames, and no field."""
    inner = [each for each in _entries(path) if each.is_dir() and each.resolve() not in given]
    return [each for each in inner if not fields_named(each.name) and _pictures(each)]


def _same_kind(file: Path, frame: Path) -> bool:
    return file.suffix.lower() in (TIFF if frame.suffix.lower() in TIFF else PNG)


def _places(given: Path, frames: list[Path]) -> list[Path]:
    folder = frames[0].parent
    return [folder] if given.is_file() else [folder, folder.resolve().parent]


def _belongs(rest: str, frame: Path) -> bool:
    """Whether the rest of a name is empty, or part of this frame's or its folder's. s1 is no part of s11."""
    names = (re.sub(r"[\W_]\d+$", "", frame.stem), frame.parent.resolve().name)
    part = (r"(?<!\d)" if rest[:1].isdigit() else "") + rest + (r"(?!\d)" if rest[-1:].isdigit() else "")
    return any(re.search(part, squeezed(name)) for name in names)


def _fields_among(files: list[Path]) -> dict[Path, set[str]]:
    """The roles of each field. Words that all the names share are the sample's, as in white_oak_007."""
    parts = {file: re.split(r"[\W_]", file.stem) for file in files}
    shared = set.intersection(*map(set, parts.values())) if len(files) > 2 else set()
    names = {file: "_".join(part for part in own if part not in shared) for file, own in parts.items()}
    return {file: set(roles) for file, name in names.items() if (roles := fields_named(name))}


def _not_of_other_field(role: str, files: list[Path]) -> list[Path]:
    """The flat and the dark frames may share a folder."""
    return [file for file in files if role in (fields_named(file.stem) or [role])] or files


def _require_one_series(key: str, files: list[Path]) -> None:
    folder = files[0].parent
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
    return first_few([file.name for file in files], 3)


def _series(file: Path) -> str:
    """What the frames of one scan share: tomo_# for tomo_0017.tif."""
    return NUMBER.sub(r"#\3", file.stem).lower()


def _numbers(files: list[Path]) -> dict[Path, list[float]]:
    """The numbers in each name, as they are meant.

    A dash that joins a number to a word in all of them is no minus sign. And a number whose whole part never
    changes is a counter behind a scan's number: scan2.10 follows scan2.9.
    """
    found = {file: list(NUMBER.finditer(file.stem)) for file in files}
    signed = {
        place
        for file, numbers in found.items()
        for place, number in enumerate(numbers)
        if number[1] != "-" or not file.stem[: number.start()][-1:].isalnum()
    }
    whole_parts = defaultdict(set)
    for numbers in found.values():
        for place, number in enumerate(numbers):
            whole_parts[place].add(number[1] + POINT.split(number[2])[0])

    def value(place: int, number: re.Match[str]) -> float:
        parts = POINT.split(number[2])
        digits = parts[-1] if len(whole_parts[place]) == 1 else ".".join(parts)
        return float((number[1] if place in signed else "") + digits)

    return {file: [value(*each) for each in enumerate(numbers)] for file, numbers in found.items()}
