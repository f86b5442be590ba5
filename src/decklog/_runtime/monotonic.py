"""Measures elapsed time by the monotonic clock, which setting the wall clock does not move.

A mark can be stored, and any process on the same host can read it until the host restarts.
"""

import time
from functools import cache

from decklog._storage import values

_THIS_PROCESS = values.new_id()[:12]


def mark() -> str:
    return f"{_clock_name()} {_now()}"


def elapsed(since: str | None) -> int | None:
    """The microseconds since a mark, or `None` if it was made on another clock."""
    clock, _, then = (since or "").partition(" ")
    return _now() - int(then) if clock == _clock_name() and then.isdecimal() else None


def _now() -> int:
    return time.monotonic_ns() // 1000


@cache
def _clock_name() -> str:
    """On Linux the clock begins at each boot, and a container can have an offset of its own."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot, open("/proc/self/timens_offsets") as offsets:
            return values.digest(boot.read(), offsets.read())[:12]
    except OSError:
        return _THIS_PROCESS
