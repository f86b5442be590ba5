"""File locks, which the system frees when their process dies. All that is particular to POSIX about them is here."""

import fcntl
import io
import os
import random
import time

# Waiting is by polling, since a blocking `flock` cannot time out on a frozen holder. A commit takes about this long.
_POLL_SECONDS = 0.002
_jitter = random.Random()


def open_lock(path: str) -> io.FileIO:
    """A file object, since one that an interruption leaves behind is closed, and closing it twice does no harm."""
    return io.FileIO(path, "a+", opener=lambda path, flags: os.open(path, flags, 0o600))


def acquire(descriptor: int, deadline: float) -> bool:
    """Take the lock, or return `False` at the deadline, which is by the monotonic clock."""
    while not _try(descriptor, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_jitter.uniform(0, 2 * _POLL_SECONDS))
    return True


def release(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def is_free(descriptor: int) -> bool:
    """Whether nobody holds the lock. Those who ask do not get in each other's way."""
    return _try(descriptor, fcntl.LOCK_SH)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
