"""Whether wandb is off, offline or online, from `logger.mode` and from wandb's own WANDB_MODE."""

import os

from proxlab.errors import require_choice

MODES = ("disabled", "offline", "online")
"""From the one that sends least."""
OTHER_NAMES = {"dryrun": "offline", "run": "online", "": "offline"}
"""wandb's two old names, and what `logger.mode` becomes when WANDB_MODE is empty."""


def environment_mode() -> str:
    """The most that WANDB_MODE allows."""
    mode = os.environ.get("WANDB_MODE") or "online"
    return OTHER_NAMES.get(mode, mode)


def mode_of(configured: object) -> str:
    """Of the two settings, the one that sends less."""
    mode = OTHER_NAMES.get(str(configured), str(configured))
    if mode == "disabled":
        return mode
    require_choice("WANDB_MODE", environment_mode(), MODES)
    require_choice("logger.mode", mode, MODES)
    return min(mode, environment_mode(), key=MODES.index)
