"""A lock for threads that a forked child does not inherit."""

import os
import threading


class Turns:
    """Call it for this process's lock. The parent's may have been held, at the fork, by a thread that is gone.

    It is re-entrant, so that a signal handler which searches does not wait for the search that it interrupted.
    """

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __call__(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())
