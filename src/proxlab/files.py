"""Writing results: check the destination before any work, then write each file whole or not at all.

Imports nothing heavy, so that a refusal comes at once.
"""

import json
import math
import os
import re
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from proxlab.errors import InputError, require

DRAFT = ".draft-"
DRAFT_NAME = re.compile(r"\.draft-(on(?P<machine>[0-9a-f]{8})-)?(?P<pid>\d{1,7})-(?P<rest>.*)")
"""A draft is named for the machine and the process that write it. Release 0.1.0 named no machine."""
DRAFT_ENDING = 50
"""Characters of a file's name that its draft keeps. At 4 bytes each, they fit a name of 255 bytes."""
ABANDONED_AFTER = 7 * 24 * 3600
"""Seconds until another machine's draft is cleared. We cannot see whether its writer is still alive."""


def check_destination(
    files: Iterable[Path], inputs: Iterable[Any] = (), overwrite: Any = False
) -> list[Path]:
    """Refuse, with nothing changed, unless all of `files` may be written. Return those that exist already.

    Whatever `overwrite` says, no file of `inputs` is replaced and no folder of `inputs` is written into.
    Inputs that are not paths, such as arrays, are ignored. Drafts that a killed run left are cleared.
    """
    require(isinstance(overwrite, bool), f"overwrite={overwrite} must be true or false")
    files = list(files)
    folders = list(dict.fromkeys(file.parent for file in files))
    for folder in folders:
        check_writable(folder)
    existing = [file for file in files if _is_taken(file)]
    paths = [given for given in inputs if isinstance(given, str | Path)]
    sources = [Path(os.path.expanduser(path)) for path in paths]  # noqa: PTH111 (Path would fail on ~nobody)
    for source in sources:
        for file in existing:
            require(not _same(file, source), f"{file} is an input: choose another out=")
        for folder in folders:
            require(not _same(folder, source), f"{folder} holds the input files: choose another out=")
    for file in existing:
        require(not file.is_dir(), f"{file} is a folder: choose another out=")
    for file in existing:
        require(overwrite, f"{file} exists: choose another out=, or add overwrite=true to replace it")
    for folder in folders:
        clear_drafts(folder, {file.name for file in files}, sources)
    return existing


def check_writable(folder: Path) -> None:
    """Refuse unless files can be made in `folder`, which need not exist yet. Nothing is left behind."""
    nearest = nearest_existing(folder)
    require(nearest.is_dir(), f"{nearest} is a file, not a folder: choose another out=")
    try:
        # Permissions do not tell of a read-only mount or a full disk. Only trying does.
        with tempfile.TemporaryFile(buffering=0, prefix=DRAFT, dir=nearest) as trial:
            trial.write(b"trial")
    except OSError as error:
        raise InputError(f"cannot write in {nearest} ({error.strerror}): choose another out=") from error


def nearest_existing(folder: Path) -> Path:
    """The folder, or else the parent in which it would be made."""
    return next(path for path in (folder, *folder.absolute().parents) if _is_taken(path))


def _is_taken(path: Path) -> bool:
    """Whether anything has this name, even a broken link."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): choose another out=") from error
    return True


def _same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except (OSError, ValueError):
        return False


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling with the same ending, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    whole_name = zlib.crc32(os.fsencode(path.name))
    draft = path.with_name(f"{draft_prefix()}{whole_name:08x}-{path.name[-DRAFT_ENDING:]}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def draft_prefix() -> str:
    """How the names of this process's drafts begin."""
    return f"{DRAFT}on{_machine()}-{os.getpid()}-"


def clear_drafts(folder: Path, names: Collection[str] = (), inputs: Collection[Path] = ()) -> None:
    """Remove the drafts that killed runs left in `folder`, unless they are among `inputs`.

    `names` are the files about to be written there. A draft of 0.1.0 looks like a user's own
    `.draft-2024-notes.csv`, so it is removed only if it is the draft of one of those.
    """
    for draft in folder.glob(f"{DRAFT}*"):
        with suppress(OSError):  # someone else's to remove, or removed just now
            if _is_abandoned(draft, names) and not any(_same(draft, source) for source in inputs):
                if draft.is_dir():
                    shutil.rmtree(draft)
                else:
                    draft.unlink()


def _is_abandoned(draft: Path, names: Collection[str]) -> bool:
    if not (name := DRAFT_NAME.fullmatch(draft.name)):
        return False
    if name["machine"] is None:
        return name["rest"] in names and not _is_alive(int(name["pid"]))
    if name["machine"] == _machine():
        return writer_has_died(draft)
    return time.time() - draft.lstat().st_mtime > ABANDONED_AFTER


def writer_has_died(draft: Path) -> bool:
    """Whether that is certain, which it can only be for a process of this machine."""
    name = DRAFT_NAME.fullmatch(draft.name)
    return name is not None and name["machine"] == _machine() and not _is_alive(int(name["pid"]))


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # sends nothing
        # A killed process keeps its id, in the state Z, until its parent asks how it ended.
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text(errors="replace")
    except ProcessLookupError:
        return False
    except OSError:  # another user's process, or a system without /proc
        return True


@cache
def _machine() -> str:
    """A tag for this host and container. Processes with the same tag can look each other up by id."""
    namespace = Path("/proc/self/ns/pid")
    place = f"{socket.gethostname()} {namespace.stat().st_ino if namespace.exists() else ''}"
    return f"{zlib.crc32(place.encode()):08x}"


def try_flock(file: IO[Any]) -> bool | None:
    """Lock an open file. False if another holder has it, and None on a file system without `flock`."""
    import fcntl  # Windows lacks it, and must still be able to write results

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # SMB shares give the second
        return False
    except OSError:  # Lustre mounted without it, or NFS without its lock service
        return None
    return True


def no_formula(cell: Any) -> Any:
    """For a CSV or TSV file: text that a spreadsheet would run as a formula gets a ' before it."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(to_json(content), encoding="utf-8")


def to_json(content: Any) -> str:
    """Strict JSON: NaN and infinity become null."""
    return json.dumps(plain(content), indent=2, allow_nan=False) + "\n"


def plain(value: Any, not_finite: Callable[[float], Any] = lambda _: None) -> Any:
    """`value` in the types that JSON holds, with `not_finite(x)` for each x that is NaN or infinite."""
    if hasattr(value, "tolist"):  # numpy's and torch's arrays and numbers
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item, not_finite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, not_finite) for item in value]
    if isinstance(value, Path):
        return str(value)
    return not_finite(value) if isinstance(value, float) and not math.isfinite(value) else value
