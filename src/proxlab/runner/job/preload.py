"""What the fork server does once, so that no job has to. Start no thread here: it would not be forked."""

import atexit
import gc
import os
from contextlib import suppress
from importlib import import_module

from proxlab.runner.link import PRELOAD


def preload(modules: list[str]) -> None:
    gc.disable()  # the garbage collector would take a quarter of the time of these imports
    from numba.core.registry import cpu_target

    from proxlab.runner.job import execute, machine  # noqa: F401

    for name in modules:
        with suppress(ImportError):  # the job that needs it will say so
            import_module(name)
    # Each of these is slow on its first call only.
    cpu_target.target_context.refresh()
    machine.installation()
    machine.native_pools()
    gc.freeze()  # so that no job's collector goes through all these objects
    gc.enable()
    atexit.register(os._exit, 0)  # unloading torch would keep the terminal waiting


preload(os.environ.get(PRELOAD, "").split())
