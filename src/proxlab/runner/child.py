"""A process for each job, so that a crash ends that job alone and no state passes to the next.

Children are forked from the `server`.
"""

import multiprocessing
import os
import signal
from collections.abc import Collection
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from proxlab import data
from proxlab.processes import die_with_parent
from proxlab.runner import server
from proxlab.runner.link import Link, redirect_output


def run_child(supervisor: object, log: Path, modules: Collection[str], arguments: tuple) -> int:
    """Run `job.execute(link, *arguments)`, serve its messages, and return its exit code.

    The child first imports those of `modules` that the server has not.
    """
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("forkserver").Process(
        target=_enter, args=(theirs, dict(os.environ), log, modules, arguments)
    )
    child.start()
    theirs.close()
    try:
        # The child's own children may keep the pipe open after it has died.
        while ours in wait([ours, child.sentinel]):
            try:
                method, values, answer = ours.recv()
            except (EOFError, OSError):
                break
            value = getattr(supervisor, method)(*values)
            if answer:
                ours.send(value)
        child.join()
    finally:
        # Every file is written whole or not at all, so there is nothing to wait for.
        child.kill()
        child.join()
        code = child.exitcode or 0
        child.close()
        _keep_unread_logs(ours, supervisor)
    return code


def _keep_unread_logs(connection: Connection, supervisor: Any) -> None:
    """After Ctrl-C the pipe may still hold the metrics of saved epochs, which a resumed job skips."""
    os.set_blocking(connection.fileno(), False)
    with connection, suppress(EOFError, OSError, UnpicklingError):
        while True:
            method, values, _ = connection.recv()
            if method == "log":
                supervisor.log(*values)


def _enter(
    connection: Connection, environment: dict[str, str], log: Path, modules: Collection[str], arguments: tuple
) -> None:
    """The child's first code. Its environment and signal handlers are still those of the fork server."""
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    die_with_parent()
    redirect_output(log)
    data.with_lightning = server.TRAINING in modules
    with server.uncollected():
        server.import_all(modules)
    from proxlab.runner.job.execute import execute  # only the child may pay for importing torch

    execute(Link(connection), *arguments)
