"""A lock for threads that a forked child does not inherit."""

import os
import threading


class Turns:
    """Call it for this process's lock. The parent's may have been held, at the fork, by a thread that is gone."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())
