"""Python's garbage collector, which would take a quarter of the time that a program spends on imports."""

import atexit
import gc


def collect_less() -> None:
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or it goes through every object again before the program may end
