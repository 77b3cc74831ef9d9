"""How many threads a kernel should use."""

from functools import cache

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
