"""Which of the scans that were found train, which test, and why the others are skipped."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_high
from typing import Any

from proxlab.data.people import validating
from proxlab.errors import require
from proxlab.io.files import File
from proxlab.io.nifti import opened
from proxlab.io.people import natural_order, plain_label
from proxlab.io.scans import NOT_A_SCAN, Candidate, keep_best_versions, kept, name_of
from proxlab.io.timing import recorded_tr, same_tr, timing_of
from proxlab.io.volumes import frame_blocks


@dataclass
class FoundScan(Candidate):
    mask: File | None = None
    sidecar: dict[str, Any] = field(default_factory=dict)
    split: str = ""
    validates: bool = False
    """Whether its subject, of the training half, is held out for validation."""
    tr: float | None = None
    frames: int = 0
    series: int = 0
    """How many of its voxels were taken."""


def take_each_once(scans: list[FoundScan], root: Path) -> None:
    """Keep the best 4-D version of each acquisition, and no copy under another name."""
    for scan in kept(scans):
        with opened(scan.file, verify=False) as image:
            if image.ndim == 4:
                scan.frames = image.shape[3]
            else:
                scan.skipped = NOT_A_SCAN
    keep_best_versions(scans, root)
    first: dict[bytes, FoundScan] = {}
    for scan in kept(scans):
        with opened(scan.file, verify=False) as image:
            first_frames = frame_blocks(image, scan.file, min(scan.frames, 4))
            content = hashlib.sha256(b"".join(block.tobytes() for _, block in first_frames)).digest()
        if (earlier := first.setdefault(content, scan)) is not scan:
            scan.skipped = f"a copy is used: {name_of(earlier, root)}"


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
