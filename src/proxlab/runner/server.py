"""The fork server, which imports libraries once for all jobs, and runs nothing. `job.preload` is its code.

Lightning takes longer to import than torch does, so a lone job that has no use for it goes without.
"""

import gc
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import forkserver

PRELOAD = "PROXLAB_PRELOAD"
"""The environment variable that tells the server which modules to import for the jobs."""
EXECUTE, TRAINING = "proxlab.runner.job.execute", "proxlab.runner.job.fit"
"""The module that runs a job, and the one that brings Lightning."""
MAX_TEMP_PATH = 70
"""Bytes. The server's socket lies under the temporary folder, and its whole path may have only 104."""


def start(modules: Collection[str] = ()) -> None:
    """Start the server, unless it is running, and return at once. It imports in the background."""
    # A joblib worker names a start method of its own, which the children would not know.
    multiprocessing.set_start_method(None, force=True)
    multiprocessing.set_forkserver_preload(["proxlab.runner.job.preload"])
    if len(os.fsencode(tempfile.gettempdir())) > MAX_TEMP_PATH:
        tempfile.tempdir = "/tmp"
    # The server must ignore Ctrl-C and Slurm's signals, to live and report its child's exit code.
    # It inherits that from us, so we ignore them too while it starts.
    ignored = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in ignored}
    # Data sets that were imported without Lightning could never train, so a server must not hold any.
    os.environ[PRELOAD] = " ".join(modules) if TRAINING in modules else ""
    try:
        forkserver.ensure_running()
    finally:
        del os.environ[PRELOAD]
        for number, handler in handlers.items():
            signal.signal(number, handler)


def environment() -> dict[str, str]:
    """The variables with which the server and a launcher's workers must start."""
    filters = filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"])
    return {
        "PYTHONSAFEPATH": "1",  # they import no stray file from the current folder
        "PYTHONWARNINGS": ",".join(filters),  # nor warn of what a killed job left behind
        # OpenMP's idle threads spin for milliseconds by default, taking the cores from other jobs.
        "GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "3000"),
    }


def import_all(modules: Iterable[str]) -> None:
    for name in modules:
        with suppress(ImportError):  # the job that needs it will say so
            import_module(name)


@contextmanager
def uncollected() -> Iterator[None]:
    """Hide what is made here from the garbage collector, which would take a quarter of an import's time."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
