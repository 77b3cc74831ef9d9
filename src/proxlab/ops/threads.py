"""How many threads a kernel should use, and running it on them."""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import torch

WORTH_WAKING = 1e5
"""Nanoseconds of work."""


def threads_for(rows: int, nanoseconds: float) -> int:
    """Torch's thread count, or 1 for a job of about `nanoseconds` that is not worth waking them for."""
    threads = min(rows, torch.get_num_threads()) if nanoseconds > WORTH_WAKING else 1
    if threads > 1:
        start_pool()
    return max(threads, 1)


@cache
def start_pool() -> None:
    # numba shares torch's OpenMP pool, and resets its size when it starts.
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)


def run_on(threads: int, kernel: Callable, threaded: Callable, *arguments: Any) -> Any:
    """`kernel(thread, threads, *arguments)` for each thread. `threaded` is the prange loop that does so.

    That loop takes longer to compile than the kernel, so a single thread goes without it.
    """
    function, given = (kernel, (0, 1, *arguments)) if threads == 1 else (threaded, (threads, arguments))
    if getattr(function, "overloads", True) or not gc.isenabled():
        return function(*given)
    gc.disable()  # this call compiles, and collections would add a tenth to that by walking torch's objects
    try:
        return function(*given)
    finally:
        gc.enable()
