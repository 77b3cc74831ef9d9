"""Opening NIfTI and CIFTI files, with their data left on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.parsers.expat import ExpatError

from isal import igzip
from nibabel import Cifti2Image, Nifti1Image, Nifti2Image
from nibabel.cifti2 import Cifti2HeaderError
from nibabel.spatialimages import HeaderDataError

from proxlab.errors import InputError, require
from proxlab.io.files import File, reading

LONGEST_HEADER = 540
"""In bytes: NIfTI-2's."""


@contextmanager
def opened(file: File, verify: bool = True) -> Iterator[Any]:
    """The nibabel image. `verify` reads on to the checksum that ends a gzip file."""
    require(file.is_file(), f"the file {file} does not exist")
    with reading(file):
        stream = file.open("rb")
    with stream, opened_stream(stream, str(file), verify) as image:
        yield image


@contextmanager
def opened_stream(stream: Any, name: str, verify: bool = True) -> Iterator[Any]:
    """As `opened`, for the bytes of a file called `name`."""
    with reading(name, HeaderDataError, Cifti2HeaderError, ExpatError):
        if name.lower().endswith(".gz"):
            stream = igzip.open(stream)
        start = stream.read(LONGEST_HEADER)
        kinds: tuple[Any, ...] = (Cifti2Image, Nifti2Image, Nifti1Image)
        kind = next((kind for kind in kinds if kind.header_class.may_contain_header(start)), None)
        if kind is None:
            raise InputError(f"{name} is not a NIfTI or CIFTI file, or is truncated within its header")
        stream.seek(0)
        image = kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
    yield image
    if verify:
        with reading(name):
            stream.seek(0, 2)
