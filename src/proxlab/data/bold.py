"""Series from a folder of 4-D NIfTI scans, or from a BIDS or fMRIPrep tree."""

import re
from collections.abc import Iterator
from pathlib import Path

from proxlab.data.bold_series import ScanData
from proxlab.data.scans import Scan, natural_order
from proxlab.fmri import bids

VERSION_KEYS = ("space", "res", "den", "cohort", "desc", "echo", "part", "rec")
"""The entities that tell versions of one recording apart."""

SUBJECT = re.compile(r"(?<![a-z])sub(?:-([a-z0-9]+)|(?:j|ject)?[-_]?(\d+))", re.IGNORECASE)


class Bold(ScanData):
    def find(self) -> Iterator[Scan]:
        files = [file for file in self.files() if bids.NIFTI.match(file.name) and not _is_mask(file)]
        in_bids = any(map(_is_bids_bold, files))
        for file in sorted(files, key=_preference):
            entities = bids.entities(file.name)
            if "sub" in entities and file.parent.name in ("anat", "dwi", "fmap", "perf", "pet"):
                continue
            labels = {
                "subject": self._subject(file),
                "session": entities.get("ses", ""),
                "task": entities.get("task", ""),
                "space": entities.get("space", ""),
            }
            recording = sorted(item for item in entities.items() if item[0] not in VERSION_KEYS)
            # Outside BIDS a name such as bold.nii.gz says nothing without its folder.
            acquisition = ("sub" in entities or file.parent, *recording)
            scan = Scan(file, labels, acquisition, self._mask(file), bids.sidecar_of(file))
            if entities.get("part", "mag") != "mag":
                scan.skipped = "not a magnitude image"
            elif in_bids and not _is_bids_bold(file):
                scan.skipped = "not named as a BOLD scan"
            yield scan

    def _subject(self, file: Path) -> str:
        """From the file's name or its folders; failing that, each top folder is a subject."""
        parts = file.relative_to(self.root).parts
        if found := SUBJECT.search(" ".join(reversed(parts))):
            return found[1] or found[2]
        return parts[0] if len(parts) > 1 else ""

    def _mask(self, file: Path) -> Path | None:
        """fMRIPrep's, else one named after the scan, else the nearest `mask.nii`."""
        folders = file.parents[: len(file.relative_to(self.root).parts)]
        names = (f"{bids.stem(file.name)}_mask", "mask", "brain_mask", "brainmask")
        beside = (f / f"{name}{end}" for f in folders for name in names for end in (".nii.gz", ".nii"))
        return bids.mask_of(file) or next(filter(Path.is_file, beside), None)


def _is_bids_bold(file: Path) -> bool:
    entities = bids.entities(file.name)
    return {"sub", "task"} <= entities.keys() and entities["suffix"] == "bold"


def _is_mask(file: Path) -> bool:
    return bids.stem(file.name).lower().endswith("mask")


def _preference(file: Path) -> tuple:
    """Among versions of a recording: preprocessed first, then a standard space, then by name."""
    entities = bids.entities(file.name)
    standard = entities.get("space", "").startswith("MNI")
    return entities.get("desc") != "preproc", not standard, natural_order(file)
