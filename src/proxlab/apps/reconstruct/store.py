"""Where the finished slices of a stack are kept: in memory, or on disk so that a killed job can carry on."""

import fcntl
import glob
import json
import math
import mmap
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from proxlab.errors import require
from proxlab.files import plain, try_flock

MARK, DIGITS = ".unfinished-", 12
NAME_BYTES = 255 - len(MARK) - DIGITS
"""What is left of the longest file name for that of the destination."""


class InMemory:
    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.array, self.slices = np.empty(shape, np.float32), 0

    def recovered(self) -> list[dict[str, Any]]:
        return []

    def add(self, images: np.ndarray, note: dict[str, Any]) -> None:
        self.array[self.slices : self.slices + len(images)] = images
        self.slices += len(images)

    def images(self) -> np.ndarray:
        return self.array

    def close(self) -> None:
        pass


class OnDisk:
    """A file beside `out` that is named for its job, so that no other job reads it.

    It holds the images, and then a line of JSON for each batch of them. The line has a checksum, so a batch
    that a crash cut short is solved again. The file is locked while its job runs.
    """

    def __init__(self, shape: tuple[int, int, int], out: Path, job: str) -> None:
        """`job` is a hash, in hexadecimal, of all that decides the images."""
        self.path, self.shape = out.with_name(_prefix(out) + job[:DIGITS]), shape
        self.slice_bytes = 4 * math.prod(shape[1:])  # float32
        self.slices, self.end = 0, shape[0] * self.slice_bytes
        """How many slices are finished, and where the last of their lines ends."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.file = os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b")
        with ExitStack() as if_refused:
            if_refused.callback(self.file.close)
            busy = f"another job is still writing {out}: choose another out="
            require(try_flock(self.file) is not False, busy)
            if_refused.callback(self.close)
            require(not any(_is_running(path) for path in _unfinished(out) if path != self.path), busy)
            if_refused.pop_all()

    def recovered(self) -> list[dict[str, Any]]:
        """The notes of the batches that an earlier run finished. Refuses if the rest will not fit."""
        self.file.seek(self.end)
        notes = []
        lines = self.file.readlines()
        with suppress(ValueError):  # the last line may be incomplete
            for line in lines:
                count, checksum, note = json.loads(line)
                self.file.seek(self.slices * self.slice_bytes)
                if (
                    not line.endswith(b"\n")
                    or zlib.crc32(self.file.read(count * self.slice_bytes)) != checksum
                ):
                    break
                notes.append(note)
                self.slices, self.end = self.slices + count, self.end + len(line)
        needed = (2 * self.shape[0] - self.slices) * self.slice_bytes  # here, and in the saved file
        folder = self.path.parent
        require(
            shutil.disk_usage(folder).free > needed,
            f"{folder} lacks the {needed / 1e9:.1f} GB that this needs",
        )
        return notes

    def add(self, images: np.ndarray, note: dict[str, Any]) -> None:
        values = images.astype(np.float32, copy=False).tobytes()
        self.file.seek(self.slices * self.slice_bytes)
        self.file.write(values)
        self.file.seek(self.end)
        self.file.write(json.dumps([len(images), zlib.crc32(values), note], default=plain).encode() + b"\n")
        self.file.flush()
        self.slices, self.end = self.slices + len(images), self.file.tell()

    def images(self) -> np.ndarray:
        """All of them, read from the disk as they are used. They outlast the file's name."""
        return np.memmap(self.file, np.float32, "r+", shape=self.shape)

    def close(self) -> None:
        if os.fstat(self.file.fileno()).st_size == 0:
            self.path.unlink(missing_ok=True)
        with suppress(OSError):  # a map of the images would otherwise keep the lock
            fcntl.flock(self.file, fcntl.LOCK_UN)
        self.file.close()


def one_by_one(stack: np.ndarray) -> Iterator[np.ndarray]:
    """The slices of a stack. If it is on disk, each leaves the memory again once it has been used."""
    for image in stack:
        yield image
        if isinstance(stack.base, mmap.mmap):
            stack.base.madvise(mmap.MADV_DONTNEED)


def clear_unfinished(out: Path) -> None:
    """Once `out` is written, remove what any job that has ended has kept for it."""
    for path in _unfinished(out):
        if not _is_running(path):
            with suppress(OSError):  # another user's, or removed just now
                path.unlink()


def _unfinished(out: Path) -> Iterator[Path]:
    return out.parent.glob(glob.escape(_prefix(out)) + "[0-9a-f]" * DIGITS)


def _is_running(path: Path) -> bool:
    with suppress(OSError), path.open("r+b") as file:
        return try_flock(file) is False
    return False


def _prefix(out: Path) -> str:
    return os.fsencode(out.name)[-NAME_BYTES:].decode(errors="ignore") + MARK
