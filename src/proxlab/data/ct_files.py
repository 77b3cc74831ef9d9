"""CT slices from DICOM, NIfTI and picture files, loose in a folder or inside tar and zip archives."""

import gzip
import io
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

import nibabel
import numpy as np
import pydicom
from PIL import Image, ImageSequence

from proxlab.errors import InputError, require

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
LODOPAB_SHARE = 362 / 512
"""LoDoPaB keeps the middle 362 pixels of 512: the square inside the scanner's round field of view."""


class Slices(NamedTuple):
    patient: str
    images: list[np.ndarray]
    """Square, with x along the first axis."""


def files_under(path: Path) -> Iterator[tuple[PurePath, bytes]]:
    """The name and content of each file, in a fixed order."""
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if not file.is_file():
            continue
        name = file.relative_to(path if path.is_dir() else path.parent)
        try:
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
                    start = stream.read(132)  # a stray file may be huge
                    yield name, start + stream.read() if _reader(name, start) else start
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise InputError(f"the archive {file} is damaged: {error}") from error


def read_slices(name: PurePath, content: bytes) -> Slices | None:
    """None for a stray file: one of another kind, or a DICOM file that is not a CT slice."""
    reader = _reader(name, content)
    try:
        slices = reader(name, content) if reader else None
    except Exception as error:  # each library raises its own types
        raise InputError(f"{name} cannot be read: {str(error).strip().splitlines()[0]}") from error
    for image in slices.images if slices else []:
        require(np.isfinite(image).all(), f"{name} holds NaN or infinity")
    return slices


def attenuation(hounsfield: np.ndarray) -> np.ndarray:
    """LoDoPaB's scale: attenuation over that of 3071 HU. Air and the padding below it become 0."""
    return np.clip((20 + 0.01998 * hounsfield) / 81.35858, 0, 1).astype(np.float32)


def _reader(name: PurePath, start: bytes) -> Callable[[PurePath, bytes], Slices | None] | None:
    lower = name.name.lower()
    if lower.startswith("."):
        return None
    if start[128:132] == b"DICM":
        return _dicom
    if lower.endswith((".nii", ".nii.gz")):
        return _nifti
    return _picture if lower.endswith(PICTURES) else None


def _dicom(name: PurePath, content: bytes) -> Slices | None:
    scan = pydicom.dcmread(io.BytesIO(content))
    if (
        scan.get("Modality") != "CT"
        or "LOCALIZER" in scan.get("ImageType", [])
        or scan.get("SamplesPerPixel") != 1
    ):
        return None
    require("RescaleIntercept" in scan, "it has no RescaleIntercept, so its Hounsfield units are unknown")
    hounsfield = scan.pixel_array * float(scan.RescaleSlope) + float(scan.RescaleIntercept)
    frames = attenuation(hounsfield).reshape(-1, scan.Rows, scan.Columns)
    return Slices(
        str(scan.get("PatientID") or name.parent), [_middle(frame, LODOPAB_SHARE).T for frame in frames]
    )


def _nifti(name: PurePath, content: bytes) -> Slices:
    content = gzip.decompress(content) if name.suffix.lower() == ".gz" else content
    kind = nibabel.Nifti1Image if nibabel.Nifti1Header.may_contain_header(content) else nibabel.Nifti2Image
    volume = nibabel.as_closest_canonical(kind.from_bytes(content)).get_fdata(dtype=np.float32)
    volume = volume.reshape(*volume.shape[:2], -1)[::-1, ::-1]  # DICOM's x and y point the other way
    in_hounsfield = volume.min() < -500
    volume, share = (attenuation(volume), LODOPAB_SHARE) if in_hounsfield else (volume.clip(min=0), 1.0)
    return Slices(str(name), [_middle(image, share) for image in np.moveaxis(volume, 2, 0)])


def _picture(name: PurePath, content: bytes) -> Slices:
    with Image.open(io.BytesIO(content)) as picture:
        pages = [np.array(page.convert("F")) for page in ImageSequence.Iterator(picture)]
    # Pictures in a folder of their own are one patient's.
    return Slices(
        str(name.parent if name.parent.name else name), [_middle(page.clip(min=0), 1.0).T for page in pages]
    )


def _middle(image: np.ndarray, share: float) -> np.ndarray:
    side = round(share * min(image.shape))
    top, left = ((length - side) // 2 for length in image.shape)
    return image[top : top + side, left : left + side]
