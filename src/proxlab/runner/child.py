"""A process for each job, so that a crash ends that job alone and no state passes to the next.

Children are forked from a server that has imported torch and Lightning once, and has run nothing.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from hydra.core.utils import env_override

from proxlab.runner.link import PRELOAD, Link, redirect_output

MAX_TEMP_PATH = 70
"""Bytes. The server's socket lies under the temporary folder, and its whole path may have only 104."""


def start_server(modules: Iterable[str]) -> None:
    """Start the fork server and return at once. It imports `modules` in the background."""
    # A joblib worker names a start method of its own, which the children would not know.
    multiprocessing.set_start_method(None, force=True)
    multiprocessing.set_forkserver_preload(["proxlab.runner.job.preload"])
    if len(os.fsencode(tempfile.gettempdir())) > MAX_TEMP_PATH:
        tempfile.tempdir = "/tmp"
    # The server must ignore Ctrl-C and Slurm's signals, to live and report its child's exit code.
    # It inherits that from us, so we ignore them too while it starts.
    ignored = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in ignored}
    try:
        with env_override({PRELOAD: " ".join(modules)}):
            forkserver.ensure_running()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def run_child(supervisor: object, log: Path, *arguments: Any) -> int:
    """Run `job.execute(link, *arguments)`, serve its messages, and return its exit code."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("forkserver").Process(
        target=_enter, args=(theirs, dict(os.environ), log, arguments)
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


def _enter(connection: Connection, environment: dict[str, str], log: Path, arguments: tuple) -> None:
    """The child's first code. Its environment and signal handlers are still those of the fork server."""
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    redirect_output(log)
    from proxlab.runner.job.execute import execute  # only the child may pay for importing torch

    execute(Link(connection), *arguments)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
