"""What the fork server does once, so that no job has to. Leave no thread running: it would not be forked."""

import atexit
import os
import threading

from proxlab.processes import die_with
from proxlab.runner import server


def preload(modules: list[str]) -> None:
    # A command that is refused may end long before these imports do.
    watcher = die_with(os.getppid(), ready := threading.Event())
    with server.uncollected():
        from numba.core.registry import cpu_target

        from proxlab.runner.job import machine

        server.import_all(modules)
        # Each of these is slow on its first call only.
        cpu_target.target_context.refresh()
        machine.installation()
        machine.native_pools()
    ready.set()
    watcher.join()
    atexit.register(os._exit, 0)  # unloading torch would keep the terminal waiting


preload(os.environ.get(server.PRELOAD, "").split())
