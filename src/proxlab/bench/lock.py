"""A lock that ends with its holder, on file systems with `flock` and without."""

import fcntl
from contextlib import ExitStack
from pathlib import Path

from proxlab.errors import InputError
from proxlab.files import clear_drafts, draft_prefix


class LockedError(InputError):
    """Another process holds the lock."""


def take_lock(path: Path, launch: str = "") -> ExitStack:
    """Hold the lock `path` until the result is closed, or this process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        file = held.enter_context(path.open("a"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockedError("is locked by a job that is still running") from None
        except OSError:  # Lustre mounted without `flock`, or NFS without its lock service
            _take_by_marker(path, launch, held)
        return held.pop_all()


def _take_by_marker(path: Path, launch: str, held: ExitStack) -> None:
    """Leave a marker, then look for others: of two that try at once, at least one gives way.

    A marker is named as a draft, and so is cleared once its process is known to be dead.
    """
    clear_drafts(path.parent)
    ours = path.with_name(f"{draft_prefix()}{launch}.{path.name}")
    ours.touch()
    held.callback(ours.unlink, missing_ok=True)
    for other in set(path.parent.glob(f".draft-*.{path.name}")) - {ours}:
        # A launch runs each job once at a time, so this one is from before a requeue on another node.
        if launch and other.name.endswith(f"-{launch}.{path.name}"):
            other.unlink(missing_ok=True)
        else:
            raise LockedError(f"is locked by a job that is still running; if it is not, remove {other}")
