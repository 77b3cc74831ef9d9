"""Which of a folder's files are BOLD scans, and which of them to take: each recording once, at its best."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from proxlab.errors import InputError, require
from proxlab.io import afni, bids
from proxlab.io.bold_names import acquisitions, is_named_as_bold, preference, why_not_bold
from proxlab.io.brain_images import form_of, opened_image
from proxlab.io.files import File
from proxlab.io.people import label_in, natural_order, owners, plain_label

LABELS = {"session": "ses", "task": "task", "run": "run", "space": "space"}
"""The labels beside the subject's, and their BIDS entities."""
OTHER_BIDS_FOLDERS = ("anat", "dwi", "fmap", "perf", "pet")
NOT_A_SCAN = "not a 4-D NIfTI image"
SURFACE_SERIES = re.compile(r"\.([dp]tseries\.nii|(func|time)\.gii)", re.IGNORECASE)


@dataclass
class Candidate:
    file: File
    labels: dict[str, str]
    """Its subject and `LABELS`; empty where unknown."""
    acquisition: object
    """Equal for every version of one recording."""
    skipped: str = ""
    """Why it is not used."""


Scan = TypeVar("Scan", bound=Candidate)


def files_under(root: Path) -> Iterator[Path]:
    """Through links, but for hidden folders such as .git."""
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names)


def find_scans(files: Iterable[Path], root: Path) -> list[Candidate]:
    """Those of `files`, which lie under `root`, that could be scans, with the best versions first."""
    files = sorted(filter(_may_be_scan, files), key=lambda file: preference(file.relative_to(root)))
    names = {file: file.relative_to(root) for file in files}
    by_convention = any(map(is_named_as_bold, names.values()))
    reasons = {
        file: why_not_bold(file, name, by_convention) or ("" if _has_frames(file) else NOT_A_SCAN)
        for file, name in names.items()
    }
    # Only BOLD scans are asked whose they are: a folder of templates is nobody's.
    bold = [file for file in files if not reasons[file]]
    people = owners([names[file] for file in bold])
    subjects = {file: person for file, (person, _) in zip(bold, people, strict=True)}
    recordings = acquisitions(subjects, root)

    def labels(file: Path) -> dict[str, str]:
        subject, entities = subjects.get(file, label_in(names[file])), bids.entities(file.name)
        return {"subject": subject} | {label: entities.get(key, "") for label, key in LABELS.items()}

    return [Candidate(file, labels(file), recordings.get(file), reasons[file]) for file in files]


def kept(scans: Sequence[Scan]) -> Iterator[Scan]:
    return (scan for scan in scans if not scan.skipped)


def apply_filters(scans: Sequence[Candidate], filters: dict[str, Any], prefix: str = "data.") -> None:
    """Each filter is None, a label or a list of labels. A refusal puts `prefix` before its key."""
    for key, wanted in filters.items():
        if wanted is None:
            continue
        present = sorted({scan.labels.get(key, "") for scan in kept(scans)} - {""}, key=natural_order)
        labels = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
        found = ", ".join(present[:12]) or "no such labels"
        for label in labels:
            require(
                plain_label(label) in map(plain_label, present),
                f"{prefix}{key}={label} matches no scan; found: {found}",
            )
        for scan in kept(scans):
            if plain_label(scan.labels.get(key, "")) not in map(plain_label, labels):
                scan.skipped = f"another {key}"


def keep_best_versions(scans: Sequence[Candidate], root: Path) -> None:
    """The first of each acquisition. The two hemispheres of a surface are one version."""

    def version(scan: Candidate) -> str:
        return re.sub(r"_hemi-[LR]", "", str(scan.file))

    first: dict[object, Candidate] = {}
    for scan in kept(scans):
        best = first.setdefault(scan.acquisition, scan)
        if version(best) != version(scan):
            scan.skipped = f"another version is used: {name_of(best, root)}"


def count_skipped(scans: Sequence[Candidate]) -> str:
    """The end of a sentence, such as "; skipped 3 (another task)"."""
    reasons = Counter(scan.skipped.partition(":")[0] for scan in scans if scan.skipped)
    return "".join(f"; skipped {count} ({reason})" for reason, count in reasons.items())


def plain_mask(file: Path, root: Path) -> Path | None:
    """Outside BIDS: the mask that is named after the scan, else the nearest `mask.nii` up to `root`."""
    folders = file.parents[: len(file.relative_to(root).parts)]
    names = (f"{bids.stem(file.name)}_mask", "mask", "brain_mask", "brainmask")
    beside = (f / f"{name}{end}" for f in folders for name in names for end in (".nii.gz", ".nii"))
    return next(filter(Path.is_file, beside), None)


def name_of(scan: Candidate, root: Path) -> str:
    return str(Path(str(scan.file)).relative_to(root))


def _has_frames(file: Path) -> bool:
    """A file that is named as a scan, or that cannot be read, counts: its fault is reported if it is used."""
    if is_named_as_bold(file) or form_of(file) == "table":
        return True
    if form_of(file) != "volume":
        return bool(SURFACE_SERIES.search(file.name))
    try:
        with opened_image(file, verify=False) as image:
            # Every AFNI file has a fourth axis, but only a scan has times along it.
            return image.header.get_zooms()[3] > 0 if afni.NAME.search(file.name) else image.ndim == 4
    except InputError:
        return True


def _may_be_scan(file: Path) -> bool:
    other_modality = "sub" in bids.entities(file.name) and file.parent.name in OTHER_BIDS_FOLDERS
    is_mask = bids.stem(file.name).lower().endswith("mask")
    second_of_pair = ".BRIK" in file.suffixes
    return bool(form_of(file)) and not (file.name[0] == "." or other_modality or is_mask or second_of_pair)
