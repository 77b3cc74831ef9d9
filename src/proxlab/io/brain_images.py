"""The forms of a scan's file, and one way to open those that are images."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

from nibabel.filebasedimages import FileBasedImage

from proxlab.io import afni, gifti, nifti
from proxlab.io.files import File

FORMS = {
    "volume": rf"(?<!\.[dp]tseries)(?<!\.[dp]label)(?<!\.[dp]scalar)\.nii(\.gz)?$|{afni.NAME.pattern}",
    "cifti": r"\.nii(\.gz)?$",
    "gifti": r"\.gii(\.gz)?$",
    "table": r"\.(csv|tsv|txt|1d)(\.gz)?$",
}
"""By the end of a file's name. The first that matches counts."""


def form_of(file: PurePath | File) -> str | None:
    return next((form for form, end in FORMS.items() if re.search(end, str(file), re.IGNORECASE)), None)


def file_of(source: Any) -> Path | None:
    """The file that a path names or that an image came from."""
    if isinstance(source, FileBasedImage):
        source = source.get_filename()
    return afni.completed(Path(source)) if isinstance(source, str | Path) else None


@contextmanager
def opened_image(file: File, verify: bool = True) -> Iterator[Any]:
    """As `nifti.opened`, but also for GIFTI, and for AFNI, which becomes a NIfTI image."""
    if isinstance(file, Path):
        file = afni.completed(file)
    if isinstance(file, Path) and form_of(file) == "gifti":
        yield gifti.read(file)
    elif isinstance(file, Path) and afni.NAME.search(file.name):
        with afni.opened(file, verify) as image:
            yield image
    else:
        with nifti.opened(file, verify) as image:
            yield image
