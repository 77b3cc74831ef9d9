"""BIDS and fMRIPrep file names: entities, inherited sidecars and the matching brain mask.

An entity is a key-value pair in a name, such as task-rest. A sidecar is a JSON file that describes every scan
whose name has all of its entities.
"""

import json
import re
from pathlib import Path
from typing import Any

from proxlab.errors import InputError, require

ENDING = re.compile(r"(\.dtseries)?\.(nii|json|tsv|csv|txt|1d)(\.gz)?$", re.IGNORECASE)
NIFTI = re.compile(r"^[^.].*\.nii(\.gz)?$", re.IGNORECASE)
GRID_ENTITIES = ("space", "cohort", "res")
"""Files that differ in one of these have different voxels."""
INDEXES = ("run", "echo", "res")
"""Entities whose values are numbers."""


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
            merged |= _read_json(file)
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


def _comparable(pairs: dict[str, str]) -> set[tuple[str, str]]:
    """With numbers stripped of leading zeros, since fMRIPrep writes `run-01` as `run-1`."""
    return {(key, value.lstrip("0") if key in INDEXES else value) for key, value in pairs.items()}


def _levels(path: Path) -> list[Path]:
    """The file's folder and, inside a BIDS tree, those above it up to the one that holds the subjects."""
    folders = list(path.absolute().parents)[:4]  # at most func, ses-*, sub-* and the tree's root
    subject = f"sub-{entities(path.name).get('sub')}"
    for up, folder in enumerate(folders):
        if folder.name == subject:
            return folders[: up + 2]
    return folders[:1]


def _read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"the sidecar {file} cannot be read as JSON: {error}") from error
    require(isinstance(content, dict), f"the sidecar {file} does not hold a JSON object")
    return content
