"""AFNI's pairs of a HEAD and a BRIK file. nibabel cannot write them, so they are served as NIfTI images."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nibabel import Nifti1Image
from nibabel.brikhead import AFNIArrayProxy, AFNIHeaderError, AFNIImage, AFNIImageError
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener

from proxlab.errors import require
from proxlab.io.files import reading

NAME = re.compile(r"\.(head|brik(\.gz|\.bz2)?)$", re.IGNORECASE)
WITHOUT_ENDING = re.compile(r"\+(orig|acpc|tlrc)\.?$")
TIME_UNITS = {77001: "msec", 77002: "sec", 77003: "hz"}
VIEWS = {0: "scanner", 1: "aligned", 2: "talairach"}
"""AFNI's codes for +orig, +acpc and +tlrc, and NIfTI's names for those spaces."""


def completed(path: Path) -> Path:
    """AFNI's own programs take `run1+orig` for `run1+orig.HEAD`."""
    return path.with_name(f"{path.name.rstrip('.')}.HEAD") if WITHOUT_ENDING.search(path.name) else path


def pair_of(path: Path) -> tuple[Path, Path]:
    """The HEAD and the BRIK, from either."""
    with reading(path, ImageFileError):
        files: Any = AFNIImage.filespec_to_file_map(path)
    return Path(files["header"].filename), Path(files["image"].filename)


@contextmanager
def opened(path: Path, verify: bool) -> Iterator[Nifti1Image]:
    """`verify` reads on to the checksum that ends a gzip file."""
    head, brik = pair_of(path)
    for file in (head, brik):
        require(file.is_file(), f"the file {file} does not exist")
    with ImageOpener(str(brik)) as stream:
        with reading(head, AFNIHeaderError, AFNIImageError, LookupError, TypeError):
            files = AFNIImage.make_file_map({"header": str(head), "image": stream.fobj})
            image = as_nifti(AFNIImage.from_file_map(files))
        yield image
        if verify:
            with reading(brik):
                stream.seek(0, 2)


def as_nifti(image: AFNIImage) -> Nifti1Image:
    """With the affine, the space and the times, and the values left on disk."""
    data: Any = image.dataobj
    info = image.header.info
    if isinstance(data, AFNIArrayProxy):
        # Or gzip would unpack from the start for each block of frames.
        data = AFNIArrayProxy(data.file_like, image.header, mmap=False, keep_file_open=True)
    nifti = Nifti1Image(data, image.affine)
    space = "mni" if "MNI" in info.get("TEMPLATE_SPACE", "") else VIEWS.get(info.get("SCENE_DATA", [0])[0])
    nifti.set_sform(image.affine, space)
    nifti.set_qform(image.affine, space, update_affine=False)
    nifti.header["toffset"], nifti.header["pixdim"][4] = info.get("TAXIS_FLOATS", (0, 0))[:2]
    nifti.header.set_xyzt_units("mm", TIME_UNITS.get(info.get("TAXIS_NUMS", (0, 0, 0))[2], "unknown"))
    return nifti
