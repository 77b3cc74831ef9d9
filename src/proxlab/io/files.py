"""Files on disk or inside a zip archive, and one message for those that cannot be read."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from isal import isal_zlib
from nibabel.spatialimages import HeaderDataError

from proxlab.errors import InputError


@dataclass(frozen=True)
class Member:
    """A file in a zip archive. Unlike `zipfile.Path` it keeps nothing open, so there may be thousands."""

    archive: Path
    name: str

    def __str__(self) -> str:
        return str(self.archive / self.name)

    def is_file(self) -> bool:
        return self.archive.is_file()

    def open(self, mode: str) -> IO[bytes]:
        with zipfile.ZipFile(self.archive) as archive:
            return archive.open(self.name)


File = Path | Member

DAMAGE: Any = (
    OSError,
    EOFError,
    ValueError,
    HeaderDataError,
    zipfile.BadZipFile,
    zlib.error,
    isal_zlib.error,
)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Name the file in whatever its readers raise."""
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is truncated, damaged or unreadable ({cause})") from error
