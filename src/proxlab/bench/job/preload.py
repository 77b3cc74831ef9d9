"""What the fork server does once, so that no job has to. Nothing here may start a thread."""

import atexit
import gc
import os
from contextlib import suppress
from importlib import import_module

from proxlab.bench.link import PRELOAD


def preload(modules: list[str]) -> None:
    gc.disable()  # a quarter of the time of these imports would go on collecting nothing
    from numba.core.registry import cpu_target

    from proxlab.bench.job import execute, machine  # noqa: F401

    for name in modules:
        with suppress(ImportError):  # the job that needs it will say so
            import_module(name)
    cpu_target.target_context.refresh()
    machine.installation()
    machine.native_pools()
    gc.freeze()
    gc.enable()
    atexit.register(os._exit, 0)  # unloading torch would keep the terminal waiting


preload(os.environ.get(PRELOAD, "").split())
