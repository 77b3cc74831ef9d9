"""Series from UK Biobank downloads of rest (field 20227) or task (20249) scans, zipped or not."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from proxlab.data.fmri.scan_data import ScanData
from proxlab.data.fmri.scans import FoundScan
from proxlab.io.files import File, Member, reading
from proxlab.io.people import label_in, natural_order
from proxlab.io.scans import files_under

SCAN = re.compile(r"(?:(rfMRI\.ica)/filtered_func_data_clean|tfMRI\.feat/filtered_func_data)\.nii(\.gz)?$")
DOWNLOAD = re.compile(r"(\d+)_\d{5}_(\d)_\d")
"""Participant, field, visit and index, as in 1234567_20227_2_0.zip."""
EID = re.compile(r"(?<!\d)\d{7}(?!\d)")
VISIT = re.compile(r"(?:20227|20249)[-_](\d)[-_.]\d|(?:ses|session|visit|instance)[-_]?0?(\d)|(\d)_\d")
"""The name of a folder or archive of one visit, as DataLad's 20227_2_0 and ses-2."""
NOBODYS = {"fmri", "unusable", "non-bids", "func", "20227", "20249"}
"""Other folders that may stand between a participant's and the scan."""


class UKBiobank(ScanData):
    def find(self) -> Iterator[FoundScan]:
        files = {Path(str(file)): file for file in self._members()}
        for path, file in files.items():
            if not (kind := SCAN.search(path.as_posix())):
                continue
            subject, session = _participant(path, self.root)
            task = "rest" if kind[1] else "task"
            yield FoundScan(
                file,
                {"subject": subject, "session": session, "task": task},
                # A folder that does not name its visit holds the first imaging visit, number 2.
                acquisition=(subject, session or "2", task),
                mask=files.get(path.with_name("mask.nii.gz"), files.get(path.with_name("mask.nii"))),
                skipped="marked unusable by UK Biobank" if "unusable" in path.parts[-4:] else "",
            )

    def _members(self) -> Iterator[File]:
        for file in sorted(files_under(self.root), key=natural_order):
            if file.suffix.lower() != ".zip":
                yield file
                continue
            with reading(file), zipfile.ZipFile(file) as archive:
                names = archive.namelist()
            yield from (Member(file, name) for name in names)


def _participant(path: Path, root: Path) -> tuple[str, str]:
    """The participant and, where it is named, the visit."""
    if downloads := DOWNLOAD.findall(str(path)):
        return downloads[-1]
    folders = [part.removesuffix(".zip") for part in reversed(path.absolute().parts[:-2])]
    session = next((visit[visit.lastindex or 0] for name in folders if (visit := VISIT.fullmatch(name))), "")
    if numbers := EID.findall(str(path.relative_to(root))):
        return numbers[-1], session
    if label := label_in(path.relative_to(root)):
        return label, session
    nearest = next(name for name in folders if name.lower() not in NOBODYS and not VISIT.fullmatch(name))
    return nearest.removeprefix("sub-"), session
