"""Whether wandb is off, offline or online, from `logger.mode` and from wandb's own WANDB_MODE.

The variable can hold a run back, but never puts one online by itself: it may be set for another program.
"""

import os

from proxlab.errors import require, require_choice

MODES = ("disabled", "offline", "online")
"""From the one that sends least."""
OLD_NAMES = {"dryrun": "offline", "run": "online"}
"""wandb still accepts these."""


def environment_mode() -> str | None:
    mode = os.environ.get("WANDB_MODE") or None
    return OLD_NAMES.get(str(mode), mode)


def mode_of(configured: object) -> str:
    """Of `logger.mode` and WANDB_MODE, the one that sends less. Without `logger.mode`, offline at most."""
    if configured == "disabled":
        return "disabled"
    limit = environment_mode()
    if limit is not None:
        require_choice("WANDB_MODE", limit, MODES)
    if configured is None:
        require(
            limit != "online",
            "WANDB_MODE=online is set: add logger.mode=online to upload these runs, "
            "or logger.mode=offline to keep them here",
        )
        return limit or "offline"
    require_choice("logger.mode", configured, MODES)
    return min(str(configured), limit or "online", key=MODES.index)
