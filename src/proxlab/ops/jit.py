"""The decorators of numba kernels."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import register_jitable


def jit(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit`, cached on disk if numba finds a place: NUMBA_CACHE_DIR, the package, or the home.

    If none of them can be written, each process compiles for itself. The system's temporary folder is
    no place for the cache, since numba runs whatever it finds there, and other users can write to it.
    """
    options["no_cfunc_wrapper"] = True  # nothing calls a kernel from C, and the wrapper takes time to compile

    def decorate(function: Callable) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # numba's "no locator available"
            return njit(**options)(function)

    return decorate


def helper(**options: Any) -> Callable[[Callable], Any]:
    """For a function that only kernels call. It compiles sooner than a kernel, and in Python stays Python.

    It counts no references to its arrays, so it can neither allocate nor return one.
    """
    return register_jitable(error_model="numpy", _nrt=False, **options)
