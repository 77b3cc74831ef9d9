"""How long a job has trained."""

import time

from numba.core import event
from pytorch_lightning import Callback, LightningModule, Trainer

COMPILING = "numba:compiler_lock"


class Clock(Callback):
    """Training time over all attempts, less compiling. DDP's processes share the wall clock."""

    def __init__(self) -> None:
        self.start(0.0)

    def start(self, trained: float) -> None:
        """Go on from the `trained` seconds of earlier attempts."""
        self.origin = time.time() - trained
        self.compiling = event.TimingListener()

    def seconds(self) -> float:
        return time.time() - self.origin - (self.compiling.duration if self.compiling.done else 0.0)

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        event.register(COMPILING, self.compiling)

    def teardown(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        event.unregister(COMPILING, self.compiling)
