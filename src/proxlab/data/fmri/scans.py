"""Which of the scans that were found train, which test, and why the others are skipped."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_high
from typing import Any

from proxlab.data.people import natural_order, plain_label, validating
from proxlab.errors import require
from proxlab.io.files import File
from proxlab.io.nifti import opened
from proxlab.io.timing import recorded_tr, same_tr, timing_of
from proxlab.io.volumes import frame_blocks


@dataclass
class FoundScan:
    file: File
    labels: dict[str, str]
    """Its subject, session, task and space; empty where unknown."""
    acquisition: object
    """Equal for every version of one recording."""
    mask: File | None = None
    sidecar: dict[str, Any] = field(default_factory=dict)
    skipped: str = ""
    """Why it is not used."""
    split: str = ""
    validates: bool = False
    """Whether its subject, of the training half, is held out for validation."""
    tr: float | None = None
    frames: int = 0
    series: int = 0
    """How many of its voxels were taken."""


def kept(scans: list[FoundScan]) -> Iterator[FoundScan]:
    return (scan for scan in scans if not scan.skipped)


def apply_filters(scans: list[FoundScan], filters: dict[str, Any]) -> None:
    """Each filter is None, a label or a list of labels."""
    for key, wanted in filters.items():
        if wanted is None:
            continue
        present = sorted({scan.labels.get(key, "") for scan in kept(scans)} - {""}, key=natural_order)
        labels = [wanted] if isinstance(wanted, str | int) else list(wanted)
        for label in labels:
            require(
                plain_label(label) in map(plain_label, present),
                f"data.{key}={label} matches no scan; found: {', '.join(present[:12]) or 'no such labels'}",
            )
        for scan in kept(scans):
            if plain_label(scan.labels.get(key, "")) not in map(plain_label, labels):
                scan.skipped = f"another {key}"


def take_each_once(scans: list[FoundScan], root: Path) -> None:
    """Keep the first version of each acquisition, and no copy under another name."""
    first: dict[object, FoundScan] = {}

    def claim(key: object, scan: FoundScan, relation: str) -> None:
        if (earlier := first.setdefault(key, scan)) is not scan:
            scan.skipped = f"{relation}: {name_of(earlier, root)}"

    for scan in kept(scans):
        with opened(scan.file, verify=False) as image:
            if image.ndim != 4:
                scan.skipped = "not a 4-D NIfTI image"
                continue
            claim(scan.acquisition, scan, "another version is used")
            if not scan.skipped:
                scan.frames = image.shape[3]
                first_frames = frame_blocks(image, scan.file, min(scan.frames, 4))
                content = b"".join(block.tobytes() for _, block in first_frames)
                claim(hashlib.sha256(content).digest(), scan, "a copy is used")


def common_length(scans: list[FoundScan], n_frames: int) -> int:
    """`n_frames`, or the usual length where that is less. Shorter scans are skipped."""
    length = min(n_frames, median_high(scan.frames for scan in kept(scans)))
    for scan in kept(scans):
        if scan.frames < length:
            scan.skipped = f"fewer than {length} frames"
    return length


def common_tr(scans: list[FoundScan], root: Path, tr: float | None) -> float:
    """`tr` stands in where a scan's own is in doubt; it never hides that two scans differ."""
    stated = []
    for scan in kept(scans):
        with opened(scan.file, verify=False) as image:
            scan.tr = timing_of(str(scan.file), image, scan.sidecar, tr, "data.tr").tr
            if own := recorded_tr(image, scan.sidecar):
                stated.append((own, name_of(scan, root)))
    if stated:
        (low, fast), (high, slow) = min(stated), max(stated)
        require(
            same_tr(low, high),
            f"the scans have mixed TRs: {low:g} s in {fast} and {high:g} s in {slow}; "
            "choose one kind with data.task, data.session or data.subject",
        )
    return next(scan.tr for scan in kept(scans) if scan.tr)


def halve(scans: list[FoundScan], root: Path) -> None:
    """The first half of the subjects train and the rest test. A lone subject's scans are halved instead."""
    used = sorted(kept(scans), key=lambda scan: natural_order(name_of(scan, root)))
    units = [plain_label(scan.labels["subject"]) for scan in used]
    if len(set(units)) == 1:
        units = [name_of(scan, root) for scan in used]
    order = sorted(set(units), key=natural_order)
    training = set(order[: (len(order) + 1) // 2])
    for scan, unit in zip(used, units, strict=True):
        scan.split = "train" if unit in training else "test"


def hold_out(scans: list[FoundScan]) -> None:
    """Mark the validation subjects among those whose series were drawn for training."""
    training = [scan for scan in kept(scans) if scan.split == "train"]
    subjects = validating(plain_label(scan.labels["subject"]) for scan in training)
    for scan in training:
        scan.validates = plain_label(scan.labels["subject"]) in subjects


def name_of(scan: FoundScan, root: Path) -> str:
    return str(Path(str(scan.file)).relative_to(root))
