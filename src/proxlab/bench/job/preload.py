"""Imported last by the fork server, so that no job pays for these steps. Nothing here may start a thread."""

import atexit
import gc
import os
import sys

from numba.core.registry import cpu_target

from proxlab.bench.job import execute, identity, machine  # noqa: F401

cpu_target.target_context.refresh()
machine.installation()
machine.native_pools()

# Jobs run the code as it is now, so their identities must not follow later edits.
for name, module in list(sys.modules.items()):
    if name.startswith("proxlab.") and module.__file__:
        identity.read_source(module.__file__)

gc.freeze()
atexit.register(os._exit, 0)  # unloading torch would keep the terminal waiting
