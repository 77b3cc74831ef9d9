"""Series from a folder of 4-D NIfTI scans, or from a BIDS or fMRIPrep tree."""

from collections.abc import Iterator
from pathlib import Path

from proxlab.data.fmri.bold_names import acquisitions, is_named_as_bold, preference, why_not_bold
from proxlab.data.fmri.bold_series import ScanData
from proxlab.data.fmri.scans import FoundScan
from proxlab.data.people import label_in, owners
from proxlab.errors import InputError
from proxlab.io import bids
from proxlab.io.nifti import opened

OTHER_BIDS_FOLDERS = ("anat", "dwi", "fmap", "perf", "pet")


class Bold(ScanData):
    def find(self) -> Iterator[FoundScan]:
        files = sorted(filter(_may_be_scan, self.files()), key=lambda f: preference(f.relative_to(self.root)))
        names = {file: file.relative_to(self.root) for file in files}
        by_convention = any(map(is_named_as_bold, names.values()))
        reasons = {file: why_not_bold(file, name, by_convention) for file, name in names.items()}
        # Only BOLD scans are asked whose they are: a folder of templates is nobody's.
        bold = [file for file in files if not reasons[file] and _has_frames(file)]
        people = owners([names[file] for file in bold])
        subjects = {file: person for file, (person, _) in zip(bold, people, strict=True)}
        recordings = acquisitions(subjects, self.root)
        for file in files:
            entities = bids.entities(file.name)
            labels = {
                "subject": subjects.get(file, label_in(names[file])),
                "session": entities.get("ses", ""),
                "task": entities.get("task", ""),
                "space": entities.get("space", ""),
            }
            yield FoundScan(
                file, labels, recordings.get(file), self._mask(file), bids.sidecar_of(file), reasons[file]
            )

    def _mask(self, file: Path) -> Path | None:
        """fMRIPrep's, else one named after the scan, else the nearest `mask.nii`."""
        folders = file.parents[: len(file.relative_to(self.root).parts)]
        names = (f"{bids.stem(file.name)}_mask", "mask", "brain_mask", "brainmask")
        beside = (f / f"{name}{end}" for f in folders for name in names for end in (".nii.gz", ".nii"))
        return bids.mask_of(file) or next(filter(Path.is_file, beside), None)


def _has_frames(file: Path) -> bool:
    try:
        with opened(file, verify=False) as image:
            return image.ndim == 4
    except InputError:
        return True  # it is reported if it is used


def _may_be_scan(file: Path) -> bool:
    other_modality = "sub" in bids.entities(file.name) and file.parent.name in OTHER_BIDS_FOLDERS
    is_mask = bids.stem(file.name).lower().endswith("mask")
    return bool(bids.NIFTI.match(file.name)) and not (other_modality or is_mask)
