"""BIDS and fMRIPrep file names: entities, inherited sidecars, and the files that go with a scan.

An entity is a key-value pair in a name, such as task-rest. A sidecar is a JSON file that describes every scan
whose name has all of its entities.
"""

import json
import os
import re
from collections.abc import Iterator
from itertools import takewhile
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
SUFFIXES = ("bold", "preproc", "dseg", "probseg")
"""Words that say what an image holds, and not whose it is."""
CONFOUNDS = ("desc-confounds_timeseries.tsv", "desc-confounds_regressors.tsv", "_bold_confounds.tsv")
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
    return _applying(path, path.parent, "desc-brain_mask.nii", "desc-brain_mask.nii.gz")


def mask_of(path: Path) -> Path | None:
    """The most specific of `masks_of` whose name puts it on the scan's grid."""

    def grid(file: Path) -> dict[str, str]:
        return {key: value for key, value in _labels(file.name) if key in GRID_ENTITIES}

    return next((mask for mask in masks_of(path) if grid(mask) == grid(path)), None)


def confounds_of(path: Path) -> Path | None:
    """fMRIPrep's table beside the scan. It is never inherited, since it describes one recording."""
    for ending in CONFOUNDS:
        for table in _applying(path, path.parent, ending):
            lacking = _labels(path.name) - _labels(table.name, ending)
            if all(key in VERSION_KEYS for key, _ in lacking):
                return table
    return None


def events_of(path: Path) -> Path | None:
    """The task's timings: beside the scan, inherited, or in the raw data set that the scan derives from."""
    levels = _levels(path)
    places = [level.relative_to(levels[-1]) for level in levels]
    folders = (tree / place for tree in _trees(levels[-1]) for place in places)
    return next((table for folder in folders for table in _applying(path, folder, "events.tsv")), None)


def region_names_of(atlas: Path) -> Path | None:
    """The table beside an atlas that names its regions: its namesake, or a `dseg.tsv` that applies to it."""
    suffix = entities(atlas.name)["suffix"]
    namesakes = [t for t in _applying(atlas, atlas.parent, ".tsv") if entities(t.name)["suffix"] == suffix]
    return next(iter(namesakes + _applying(atlas, atlas.parent, "dseg.tsv")), None)


def dataset_of(path: Path) -> Path:
    """The top of the BIDS tree that holds a file; outside such a tree, its folder."""
    return _levels(path)[-1]


def space_of(path: Path) -> str | None:
    """As far as its name tells. An atlas may name its template instead."""
    pairs = entities(path.name)
    return pairs.get("space", pairs.get("tpl"))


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


def _applying(path: Path, folder: Path, *endings: str) -> list[Path]:
    """The files with one of `endings` and, before it, only labels of `path`; the most specific first."""
    own = _labels(path.name)
    files = {file: _labels(file.name, end) for end in endings for file in folder.glob(f"*{end}")}
    applying = [file for file, labels in files.items() if labels <= own and file.name[0] != "."]
    return sorted(applying, key=lambda file: (-len(files[file]), file.name))


def _labels(name: str, ending: str = "") -> set[tuple[str, str]]:
    """The entities before `ending`. Outside BIDS, the words before a suffix, such as `ann_2`, count as one.

    Numbers lose their leading zeros, since fMRIPrep writes `run-01` as `run-1`.
    """
    pairs = entities(stem(name).removesuffix(stem(ending)))
    words = takewhile(lambda word: word not in SUFFIXES, pairs.pop("suffix").split("_"))
    if own_name := "_".join(filter(None, words)):
        pairs["name"] = own_name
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
