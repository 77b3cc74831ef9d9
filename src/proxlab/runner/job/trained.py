"""The training time that a checkpoint records."""

import logging
from pathlib import Path

from proxlab.errors import InputError
from proxlab.solvers.checkpoint import read

SECONDS = "train_seconds"

log = logging.getLogger(__name__)


def seconds_trained(path: Path) -> float | None:
    """The training time in a checkpoint; None if there is none, or it is damaged."""
    if not path.exists():
        return None
    try:
        return float(read(path)[SECONDS])
    except (InputError, KeyError):
        log.warning("%s is damaged, so its training is done again", path.name)
        return None
