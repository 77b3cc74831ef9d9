"""Files on disk or inside a zip archive, and one message for those that cannot be read."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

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


@contextmanager
def reading(name: object, *own_errors: type[Exception]) -> Iterator[None]:
    """Name the file in what its readers raise: the usual errors, and those that are one format's own."""
    try:
        yield
    except InputError:
        raise
    except (*_usual_errors(), *own_errors) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is truncated, damaged or unreadable ({cause})") from error


def _usual_errors() -> tuple[Any, ...]:
    from isal import isal_zlib  # only once a read has failed: most files need no isal

    return OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error, isal_zlib.error
