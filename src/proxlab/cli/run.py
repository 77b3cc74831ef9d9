"""proxlab: train and trace one solver, or sweep over many.

This file imports little, since it starts the fork server first, and every job's process imports it again.
"""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

from proxlab.cli.garbage import collect_less
from proxlab.runner import server

MORE_THAN_A_JOB = re.compile(r"-(?!cd|-config-dir)|\+*(experiment|hydra)")
"""The start of an argument that may ask for a sweep, another launcher, or no job at all."""


def main(argv: Sequence[str] | None = None) -> None:
    """With `argv`, the caller is a Python program, whose later commands will use the same fork server."""
    collect_less()
    if argv is None and not any(map(MORE_THAN_A_JOB.match, sys.argv[1:])):
        # The server imports torch on another core while this process reads the config.
        os.environ |= server.environment()
        with suppress(OSError):  # the job's supervisor tries again, and says why it cannot
            server.start()
    from proxlab.cli.jobs import run_command

    run_command(argv)
