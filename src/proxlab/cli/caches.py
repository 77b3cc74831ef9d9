"""A place for other libraries' caches when the home folder is read-only, as in a cluster's container."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hydra.core.utils import env_override

from proxlab.errors import InputError
from proxlab.files import check_writable

CACHES = {"MPLCONFIGDIR": "matplotlib", "WANDB_CACHE_DIR": "wandb"}
"""Each library's variable, and its usual folder under ~/.cache. Both fill the terminal if they have none."""


@contextmanager
def writable_caches() -> Iterator[None]:
    usual = os.path.expanduser("~/.cache")  # noqa: PTH111 (Path would fail for a user without a home)
    home = Path(os.environ.get("XDG_CACHE_HOME") or usual)
    with ExitStack() as stack:
        for variable, name in CACHES.items():
            if not os.environ.get(variable) and not _is_writable(home / name):
                spare = stack.enter_context(TemporaryDirectory(prefix="proxlab-", ignore_cleanup_errors=True))
                stack.enter_context(env_override({variable: spare}))
        yield


def _is_writable(folder: Path) -> bool:
    try:
        check_writable(folder)
    except InputError:
        return False
    return True
