"""CT slices from DICOM, NIfTI and picture files, loose in a folder or inside tar and zip archives."""

import hashlib
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pydicom

from proxlab.data.imaging.ct_patients import Origin
from proxlab.data.imaging.ct_units import attenuation, hounsfield_offset, looks_like_labels, sample_of
from proxlab.errors import InputError, require
from proxlab.io import dicom
from proxlab.io.files import reading
from proxlab.io.nifti import opened_stream
from proxlab.io.people import CONTENTS, words_of
from proxlab.io.pictures import PICTURES, read_picture

ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
LODOPAB_SHARE = 362 / 512
"""LoDoPaB keeps the middle 362 pixels of 512: the square inside the scanner's round field of view."""
LABEL_WORD = re.compile(r"(label|mask|seg|segmentation|annotation)s?(tr|ts)?")
VIEW_WORD = re.compile(
    r"mip|minip|coronal|sagittal|scout|topogram|screen(shot|save)?|thumb(nail)?s?|previews?"
)
LABELS = "label maps"
THINNEST = 8
"""An axial slice of fewer pixels a side is the edge of a coronal or sagittal image."""


class Slices(NamedTuple):
    origin: Origin
    images: list[Any]
    """Square arrays or tensors, with x along the first axis. Empty if the file is surely something else."""
    other_kind: str = ""
    """What else it is, in the plural; with images, what it seems to be."""


def files_under(path: Path) -> Iterator[tuple[PurePath, bytes]]:
    """The name and content of each file, in a fixed order."""
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if not file.is_file():
            continue
        name = file.relative_to(path if path.is_dir() else path.parent)
        with reading(file, tarfile.TarError, lzma.LZMAError):
            if file.name.lower().endswith(ARCHIVES):
                with tarfile.open(file) as tar:
                    for member in tar:
                        if member.isfile() and (content := tar.extractfile(member)):
                            yield name / member.name.lstrip("/"), content.read()
            elif file.suffix.lower() == ".zip":
                with zipfile.ZipFile(file) as archive:
                    for entry in sorted(entry for entry in archive.namelist() if not entry.endswith("/")):
                        yield name / entry.lstrip("/"), archive.read(entry)
            else:
                with file.open("rb") as stream:
                    start = stream.read(132)  # enough to tell DICOM; a stray file may be huge
                    yield name, start + stream.read() if _kind(name, start) else start


def read_slices(name: PurePath, content: bytes, offset: Any = None) -> Slices | None:
    """None for a stray file, such as a note, a scout or an MR image. `offset` is `data.hounsfield_offset`."""
    kind = _kind(name, content)
    if kind == "dicom":
        slices = _dicom(name, content)
    elif kind == "nifti":
        slices = _nifti(name, content, offset)
    elif kind == "picture":
        picture = read_picture(io.BytesIO(content), name)
        slices = _scaled(Origin(name, kind), [page.T for page in picture.pages], offset, picture.in_colour)
    else:
        return None
    if slices is None or not slices.images:
        return slices
    middle = slices.images[len(slices.images) // 2]
    digest = hashlib.sha256(middle.tobytes()).hexdigest() if np.ptp(middle) else ""
    return slices._replace(origin=slices.origin._replace(digest=digest))


def _kind(name: PurePath, start: bytes) -> str | None:
    lower = name.name.lower()
    if lower.startswith("."):
        return None
    if dicom.is_dicom(start):
        return "dicom"
    if lower.endswith((".nii", ".nii.gz")):
        return "nifti"
    return "picture" if lower.endswith(PICTURES) else None


def _dicom(name: PurePath, content: bytes) -> Slices | None:
    try:
        scan = pydicom.dcmread(io.BytesIO(content))
        if not dicom.is_ct(scan):
            return None
        tags = (str(scan.get(tag) or "").strip() for tag in ("PatientID", "PatientName", "StudyInstanceUID"))
        origin = Origin(name, "dicom", *tags)
        if other_kind := dicom.why_no_slice(scan):
            return Slices(origin, [], other_kind)
        images = [_middle(attenuation(frame), LODOPAB_SHARE).T for frame in dicom.hounsfield(scan)]
    except Exception as error:  # pydicom parses tags on use, and its decoders raise types of their own
        cause = str(error).strip().partition("\n")[0].rstrip(":")
        raise InputError(f"{name} cannot be read: {cause}") from error
    require(all(np.isfinite(image).all() for image in images), f"{name} holds NaN or infinity")
    return Slices(origin, images, dicom.CAPTURES if dicom.is_capture(scan) else "")


def _nifti(name: PurePath, content: bytes, offset: Any) -> Slices:
    origin = Origin(name, "nifti")
    with opened_stream(io.BytesIO(content), str(name)) as image, reading(name):
        grey = isinstance(image, nibabel.Nifti1Image) and image.get_data_dtype().kind in "fiu"
        require(grey, f"{name} is not a volume of real numbers")
        values = np.atleast_3d(image.get_fdata(dtype=np.float32))
        volume = nibabel.apply_orientation(values, nibabel.io_orientation(image.affine))
    if min(volume.shape[:2]) < THINNEST:
        return Slices(origin, [], dicom.NOT_AXIAL)
    require(np.isfinite(volume).all(), f"{name} holds NaN or infinity")
    volume = volume.reshape(*volume.shape[:2], -1)[::-1, ::-1]  # DICOM's x and y point the other way
    return _scaled(origin, list(np.moveaxis(volume, 2, 0)), offset)


def _scaled(origin: Origin, images: list[np.ndarray], given: Any, in_colour: bool = False) -> Slices:
    """Attenuation, from a file that says neither what its values are nor whether it is CT at all."""
    sample = sample_of(images)
    drawn, named_labels = looks_like_labels(images, sample), _is_named(origin.path, LABEL_WORD)
    if drawn and named_labels:
        return Slices(origin, [], LABELS)
    other_kind = dicom.RENDERINGS if in_colour or _is_named(origin.path, VIEW_WORD) else ""
    offset = hounsfield_offset(images, sample, origin.path, given)
    # The user's offset is for the scans, not for the label maps or screen saves beside them.
    if (offset is None or given is not None) and sample.min() >= 0 and (drawn or named_labels):
        other_kind = LABELS
    if offset is None:
        images = [_middle(image, 1.0).clip(min=0) for image in images]
    else:
        images = [attenuation(_middle(image, LODOPAB_SHARE) - offset) for image in images]
    return Slices(origin, images, other_kind)


def _is_named(path: PurePath, word: re.Pattern[str]) -> bool:
    """By a word of the file's name, or by a folder such as train_masks; but not one like lung_seg_2020."""
    folders = (words_of(folder) - CONTENTS for folder in path.parent.parts)
    in_folder = any(words and all(map(word.fullmatch, words)) for words in folders)
    return in_folder or any(map(word.fullmatch, words_of(path.name)))


def _middle(image: np.ndarray, share: float) -> np.ndarray:
    side = round(share * min(image.shape))
    top, left = ((length - side) // 2 for length in image.shape)
    return image[top : top + side, left : left + side]
