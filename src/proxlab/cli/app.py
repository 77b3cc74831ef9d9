"""What the programs share: from a command line to options, and from an error to one line."""

import os
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from proxlab.cli.caches import writable_caches
from proxlab.cli.command import Command, Parser, resolve
from proxlab.cli.flags import answer_flags
from proxlab.cli.garbage import collect_less
from proxlab.errors import DivergedError, InputError

FAILED, REFUSED, INTERRUPTED = 1, 2, 130


def run(
    name: str,
    task: Callable[[dict[str, Any]], object],
    *,
    usage: str,
    paths: Collection[str],
    argv: Sequence[str] | None = None,
) -> None:
    """Call `task` with `conf/<name>.yaml` and the command line's overrides, as plain values.

    `usage` is the text of --help. `paths` are the keys whose values are paths. Nothing is written.
    """
    collect_less()
    with exit_on_error(), writable_caches():
        command = Command(name, Parser(usage).parse_intermixed_args(argv), paths)
        if not answer_flags(command):
            task(resolve(command.compose(command.overrides)))


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program with one line for what a user can put right. A bug keeps its traceback."""
    try:
        yield
    except (InputError, DivergedError, OSError, MemoryError, KeyboardInterrupt) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        stopped = isinstance(error, KeyboardInterrupt)
        cause = "interrupted" if stopped else f"error: {str(error) or type(error).__name__}"
        print(f"{Path(sys.argv[0]).name}: {' '.join(cause.splitlines())}", file=sys.stderr)
        sys.exit(INTERRUPTED if stopped else REFUSED if isinstance(error, InputError) else FAILED)
