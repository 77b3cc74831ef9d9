"""The two places where DDP has no public way to do what a job needs.

pyproject.toml bounds torch and Lightning, and for each place a test fails if they change under it.
"""

import os
import sys

from pytorch_lightning import Callback, LightningModule, Trainer
from torch.multiprocessing import ProcessRaisedException

from proxlab.errors import DivergedError, InputError


def error_in_process(raised: ProcessRaisedException) -> Exception:
    """The error that a spawned process raised, rebuilt from its traceback: torch hands back only text."""
    lines = str(raised).strip().splitlines()
    for kind in (DivergedError, InputError):
        start = f"{kind.__module__}.{kind.__name__}: "
        for line in lines:
            if line.startswith(start):
                return kind(line.removeprefix(start))
    return RuntimeError(lines[-1])


class QuickExit(Callback):
    """Ends a spawned process without unloading Python, during which gloo's threads may abort it.

    An `atexit` hook would be simpler, but is not told the exit code. If it exited with 0 after a failure,
    Lightning would wait for ever for the results. So `sys.exit` is replaced, in that process alone.
    """

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.strategy.launcher:
            sys.exit = os._exit  # type: ignore[assignment]
