"""BIDS and fMRIPrep file names: entities, inherited sidecars, and the files that go with a scan.

An entity is a key-value pair in a name, such as task-rest. A sidecar is a JSON file that describes every scan
whose name has all of its entities.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proxlab.errors import InputError, require

ENDING = re.compile(
    r"((\.([dp]tseries|dlabel))?\.(nii|json|tsv|csv|txt|1d)|(\.(func|time|label))?\.gii"
    r"|(\+(orig|acpc|tlrc))?\.(head|brik))(\.gz)?$",
    re.IGNORECASE,
)
NIFTI = re.compile(r"^[^.].*\.nii(\.gz)?$", re.IGNORECASE)
GRID_ENTITIES = ("space", "cohort", "res")
"""Files that differ in one of these have different voxels."""
INDEXES = ("run", "echo", "res")
"""Entities whose values are numbers."""
VERSION_KEYS = ("space", "res", "den", "cohort", "desc", "variant", "proc", "echo", "part", "rec", "hemi")
"""The entities that tell the files of one recording apart."""
CONFOUNDS = ("*desc-confounds_timeseries.tsv", "*desc-confounds_regressors.tsv", "*_bold_confounds.tsv")
"""fMRIPrep's names for its table, the newest first."""


def stem(name: str) -> str:
    return ENDING.sub("", name)


def entities(name: str) -> dict[str, str]:
    """`sub-01_task-rest_bold.nii` gives {"sub": "01", "task": "rest", "suffix": "bold"}."""
    parts = [part.partition("-") for part in stem(name).split("_")]
    suffix = "_".join(key for key, dash, _ in parts if not dash)
    return {key: value for key, dash, value in parts if dash} | {"suffix": suffix}


def sidecar_of(path: Path) -> dict[str, Any]:
    """The JSON files that apply to `path`, merged so that the nearest and most specific wins."""
    own = entities(path.name).items()
    merged: dict[str, Any] = {}
    for folder in reversed(_levels(path)):
        applying = [file for file in folder.glob("*.json") if entities(file.name).items() <= own]
        for file in sorted(applying, key=lambda file: (len(entities(file.name)), file.name)):
            merged |= read_json(file)
    return merged


def masks_of(path: Path) -> list[Path]:
    """Each `desc-brain_mask` beside `path` that has only entities of `path`, the most specific first."""
    own = _comparable(entities(path.name) | {"desc": "brain", "suffix": "mask"})
    masks = [mask for mask in path.parent.glob("*desc-brain_mask.nii*") if NIFTI.match(mask.name)]
    applying = [mask for mask in masks if _comparable(entities(mask.name)) <= own]
    return sorted(applying, key=lambda mask: (-len(entities(mask.name)), mask.name))


def mask_of(path: Path) -> Path | None:
    """The most specific of `masks_of` whose name puts it on the scan's grid."""

    def grid(file: Path) -> set[tuple[str, str]]:
        return {(key, value) for key, value in _comparable(entities(file.name)) if key in GRID_ENTITIES}

    return next((mask for mask in masks_of(path) if grid(mask) == grid(path)), None)


def confounds_of(path: Path) -> Path | None:
    """fMRIPrep's table beside the scan. It is never inherited, since it describes one recording."""
    own = _labels(path)
    tables = (table for pattern in CONFOUNDS for table in _applying(path.parent, pattern, own))
    return next((t for t in tables if all(key in VERSION_KEYS for key, _ in own - _labels(t))), None)


def events_of(path: Path) -> Path | None:
    """The task's timings: beside the scan, inherited, or in the raw data set that the scan derives from."""
    levels, name = _levels(path), stem(path.name)
    beside = (path.with_name(f"{start}_events.tsv") for start in (name, name.removesuffix("_bold")))
    if found := next(filter(Path.is_file, beside), None):
        return found
    places = [level.relative_to(levels[-1]) for level in levels]
    folders = (tree / place for tree in _trees(levels[-1]) for place in places)
    tables = (table for folder in folders for table in _applying(folder, "*events.tsv", _labels(path)))
    return next((table for table in tables if entities(table.name)["suffix"] == "events"), None)


def region_names_of(atlas: Path) -> Path | None:
    """The table beside an atlas that names its regions: its namesake, or a `dseg.tsv` that applies to it."""
    suffixes = (entities(atlas.name)["suffix"], "dseg")
    tables = _applying(atlas.parent, "*.tsv", _labels(atlas))
    return next((t for suffix in suffixes for t in tables if entities(t.name)["suffix"] == suffix), None)


def dataset_of(path: Path) -> Path:
    """The top of the BIDS tree that holds a file; outside such a tree, its folder."""
    return _levels(path)[-1]


def whole_path(path: Path) -> Path:
    """Absolute and without `..`. `Path.resolve` would also follow DataLad's links out of the tree."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _trees(dataset: Path) -> Iterator[Path]:
    """A data set, and then the places where the one that it derives from may be."""
    yield dataset
    yield from (dataset / "sourcedata", *sorted(dataset.glob("sourcedata/*/")))
    for folder in (dataset, *dataset.parents):
        if folder.name in ("derivatives", "sourcedata"):
            project = folder.parent
            yield from (project, project / "rawdata", project / "sourcedata")
            yield from sorted(project.glob("sourcedata/*/"))


def _applying(folder: Path, pattern: str, labels: set[tuple[str, str]]) -> list[Path]:
    """The files whose entities are all among `labels`, the most specific first."""
    files = [file for file in folder.glob(pattern) if file.name[0] != "." and _labels(file) <= labels]
    return sorted(files, key=lambda file: (-len(_labels(file)), file.name))


def _labels(file: Path) -> set[tuple[str, str]]:
    """The entities that say what a file belongs to, without those that say what it holds."""
    pairs = _comparable(entities(file.name))
    return {(key, value) for key, value in pairs if key != "suffix" and (key, value) != ("desc", "confounds")}


def _comparable(pairs: dict[str, str]) -> set[tuple[str, str]]:
    """With numbers stripped of leading zeros, since fMRIPrep writes `run-01` as `run-1`."""
    return {(key, value.lstrip("0") if key in INDEXES else value) for key, value in pairs.items()}


def _levels(path: Path) -> list[Path]:
    """The file's folder and, inside a BIDS tree, those above it up to the one that holds the subjects."""
    folders = list(whole_path(path).parents)[:4]  # at most func, ses-*, sub-* and the tree's root
    subject = f"sub-{entities(path.name).get('sub')}"
    for up, folder in enumerate(folders):
        if folder.name == subject:
            return folders[: up + 2]
    return folders[:1]


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as JSON: {error}") from error
    require(isinstance(content, dict), f"{file} does not hold a JSON object")
    return content
