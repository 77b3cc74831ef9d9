"""Series from UK Biobank downloads of rest (field 20227) or task (20249) scans, zipped or not."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from proxlab.data.bold_series import ScanData
from proxlab.data.scans import Scan, natural_order
from proxlab.fmri.images import File, Member, reading

SCAN = re.compile(r"(?:(rfMRI\.ica)/filtered_func_data_clean|tfMRI\.feat/filtered_func_data)\.nii(\.gz)?$")
DOWNLOAD = re.compile(r"(\d+)_\d{5}_(\d)_\d")
"""Participant, field, visit and index, as in 1234567_20227_2_0.zip."""


class UKBiobank(ScanData):
    def find(self) -> Iterator[Scan]:
        files = {Path(str(file)): file for file in self._members()}
        for path, file in files.items():
            if not (kind := SCAN.search(path.as_posix())):
                continue
            subject, session = _participant(path)
            task = "rest" if kind[1] else "task"
            yield Scan(
                file,
                {"subject": subject, "session": session, "task": task},
                # A folder that does not name its visit holds the first imaging visit, number 2.
                acquisition=(subject, session or "2", task),
                mask=files.get(path.with_name("mask.nii.gz"), files.get(path.with_name("mask.nii"))),
                skipped="marked unusable by UK Biobank" if "unusable" in path.parts[-4:] else "",
            )

    def _members(self) -> Iterator[File]:
        for file in sorted(self.files(), key=natural_order):
            if file.suffix.lower() != ".zip":
                yield file
                continue
            with reading(file), zipfile.ZipFile(file) as archive:
                names = archive.namelist()
            yield from (Member(file, name) for name in names)


def _participant(path: Path) -> tuple[str, str]:
    """From the download's name, else from the folder that holds `fMRI`."""
    if downloads := DOWNLOAD.findall(str(path)):
        return downloads[-1]
    folder = next(part for part in reversed(path.parts[:-2]) if part not in ("fMRI", "unusable"))
    return folder.removesuffix(".zip").removeprefix("sub-"), ""
