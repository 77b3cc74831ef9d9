"""How a job's process talks to its supervisor, and where its output goes."""

import os
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

PROGRESS_INTERVAL = 0.25
"""Seconds between messages about progress."""


class Link:
    """The child's end of the pipe. Each message calls the supervisor's method of that name."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.due = 0.0

    def tell(self, method: str, *arguments: Any) -> None:
        self.connection.send((method, arguments, False))

    def ask(self, method: str, *arguments: Any) -> Any:
        self.connection.send((method, arguments, True))
        return self.connection.recv()

    def progress(self, stage: str, fraction: float) -> None:
        """Cheap enough to call at every step."""
        if (now := time.time()) >= self.due:
            self.due = now + PROGRESS_INTERVAL
            self.tell("progress", stage, fraction)


def redirect_output(log: Path) -> None:
    """Send everything that this process prints, from Python or from C, to the end of `log`."""
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())
