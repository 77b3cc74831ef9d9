"""Which CT files are one patient's: those tied by a PatientID, a study, a folder or their content."""

import re
from collections import defaultdict
from pathlib import PurePath
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from proxlab.errors import require
from proxlab.io.people import owners, plain_label

PATIENT_BY = ("id", "study", "top_folder", "folder", "file")
PLACEHOLDER = re.compile(
    r"(anon[a-z]*+|unknown|none|null|n/?a|removed|redacted|deidentified|dummy|default|patient|id|no|name|[\W_x])*",
    re.IGNORECASE,
)
"""What anonymisers write in place of an ID or a name, such as ANONYMOUS or No_ID."""
NUMERIC_PLACEHOLDER = re.compile(r"0+|12345\d*")
"""These count only where every file has the same: among other numbers they are ordinary IDs."""
SPLITS = 3
"""Training, validation and test each need a patient."""


class Origin(NamedTuple):
    """What is known of whose a file is."""

    path: PurePath
    kind: str
    """dicom, nifti or picture."""
    patient_id: str = ""
    patient_name: str = ""
    study: str = ""
    digest: str = ""
    """Equal for copies of one image."""

    @property
    def place(self) -> PurePath:
        """Where a series lies: in a NIfTI file, or in a folder of other files."""
        alone = self.kind == "nifti" or (self.kind == "picture" and not self.path.parent.name)
        return self.path if alone else self.path.parent

    @property
    def name(self) -> str:
        """Its patient's name in `data.exclude`."""
        return self.patient_id or str(self.place)


def patients_of(files: list[Origin], by: str | None, must_split: bool) -> list[str]:
    """A name for each file's patient. Unless the user says `by` what, doubt is an error if `must_split`."""
    if by is not None:
        return [_as_told(file, by) for file in files]
    ids = {file.patient_id for file in files if file.kind == "dicom"}
    trusted = {one for one in ids if not PLACEHOLDER.fullmatch(one)}
    if len(ids) == 1:
        trusted = {one for one in trusted if not NUMERIC_PLACEHOLDER.fullmatch(one)}
    patients = _tied_together(files, trusted)
    if must_split:
        _require_no_doubt(files, patients, trusted)
    return patients


def _tied_together(files: list[Origin], trusted: set[str]) -> list[str]:
    names = {file.patient_name for file in files if not PLACEHOLDER.fullmatch(file.patient_name)}
    sharing: dict[tuple[str, str], list[int]] = defaultdict(list)
    by_name = owners([file.path for file in files])
    for row, (file, (owner, by_folder)) in enumerate(zip(files, by_name, strict=True)):
        ties = {
            "id": file.patient_id if file.patient_id in trusted else "",
            "name": file.patient_name if file.patient_name in names and len(names) > 1 else "",
            "study": file.study,
            "content": file.digest,
            # A DICOM file's own name only numbers its slice.
            "owner": plain_label(owner) if by_folder or file.kind != "dicom" else "",
            "folder": str(file.path.parent) if _is_known_by_its_folder(file) and not by_folder else "",
        }
        for kind, value in ties.items():
            if value:
                sharing[kind, value].append(row)
        if ties["id"]:
            sharing["owner", plain_label(ties["id"])].append(row)  # as in a converted copy, P01.nii

    groups = DisjointSet(range(len(files)))
    for (kind, _), rows in sharing.items():
        # Files with different PatientIDs may well share a folder.
        if kind == "id" or any(files[row].patient_id not in trusted for row in rows):
            for row in rows:
                groups.merge(rows[0], row)
    patients = [""] * len(files)
    for rows in groups.subsets():
        members = [files[row] for row in rows]
        known = [file.patient_id for file in members if file.patient_id in trusted]
        name = min(known or [str(file.path) for file in members])
        for row in rows:
            patients[row] = name
    return patients


def _is_known_by_its_folder(file: Origin) -> bool:
    if file.kind == "picture":
        return bool(file.path.parent.name)
    return file.kind == "dicom" and not file.study


def _require_no_doubt(files: list[Origin], patients: list[str], trusted: set[str]) -> None:
    """Too few patients to split are an error if the files may well be those of more."""
    found = len(set(patients))
    if found >= SPLITS or len(trusted) > 1:
        return
    dicoms = [file for file in files if file.kind == "dicom"]
    places = {
        file.study if file.study and file.patient_id in trusted else (file.study, file.place)
        for file in files
    }
    untraceable = len(files) > 1 and any(not file.study and file.patient_id not in trusted for file in dicoms)
    # Two patients' DICOM files, with many series each, are no sign of a third.
    doubtful = (found == 1 and untraceable) or (len(places) > found and not (dicoms and found == 2))
    require(
        not doubtful,
        f"the files seem to be of only {found} patient{'s' * (found > 1)}, as no PatientID tells more apart: "
        f"say what a patient is with data.patient_by={'|'.join(PATIENT_BY)}, "
        "or test on all with data.n_train=0",
    )


def _as_told(file: Origin, by: str) -> str:
    told = {
        "id": file.patient_id,
        "study": file.study,
        "top_folder": file.path.parts[0] if file.path.parent.name else "",
        "folder": str(file.path.parent) if file.path.parent.name else "",
        "file": str(file.path),
    }[by]
    require(told, f"data.patient_by={by}, but {file.path} has no {by} of its own")
    return told
