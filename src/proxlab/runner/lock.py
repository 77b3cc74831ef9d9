"""A lock that ends with its holder, on file systems with `flock` and without."""

from contextlib import ExitStack
from pathlib import Path

from proxlab.errors import InputError
from proxlab.files import DRAFT, draft_prefix, try_flock, writer_has_died


class LockedError(InputError):
    """Another process holds the lock."""


def take_lock(path: Path, launch: str = "") -> ExitStack:
    """Hold the lock `path` until the result is closed, or this process dies. `launch` is `Launch.token`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        taken = try_flock(held.enter_context(path.open("a")))
        if taken is False:
            raise LockedError("is locked by a job that is still running")
        if taken is None:
            _take_by_marker(path, launch, held)
        return held.pop_all()


def _take_by_marker(path: Path, launch: str, held: ExitStack) -> None:
    """Leave a marker file, then look for others: of two that try at once, at least one gives way.

    A marker names its machine and process, as a draft does. Its age says nothing: a job may run for weeks.
    """
    ours = path.with_name(f"{draft_prefix()}{launch}.{path.name}")
    ours.touch()
    held.callback(ours.unlink, missing_ok=True)
    for other in set(path.parent.glob(f"{DRAFT}*.{path.name}")) - {ours}:
        # One launch never runs a job twice at once, so its own marker is from before Slurm moved the job.
        requeued = launch and other.name.endswith(f"-{launch}.{path.name}")
        if requeued or writer_has_died(other):
            other.unlink(missing_ok=True)
        else:
            raise LockedError(f"is locked by a job that is still running; if it is not, remove {other}")
