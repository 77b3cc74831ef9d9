"""The decorator of every numba kernel."""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit`, cached on disk if numba finds a place: NUMBA_CACHE_DIR, the package, or the home.

    If none of them can be written, each process compiles for itself. The system's temporary folder is
    no place for the cache, since numba runs whatever it finds there, and other users can write to it.
    """

    def decorate(function: Callable) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # numba's "no locator available"
            return njit(**options)(function)

    return decorate
