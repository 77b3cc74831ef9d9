"""Child processes that do not outlive their parent, which has no chance to end them if it is killed."""

import multiprocessing
import os
import threading


def die_with_parent() -> None:
    """For a child of `multiprocessing`. Its parent is the process that asked for it, not a fork server."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def die_with(parent: int, until: threading.Event) -> threading.Thread:
    """Start a thread that ends this process if `parent` goes before the event is set."""

    def watch() -> None:
        while not until.wait(0.05):
            if os.getppid() != parent:
                os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    return watcher
