"""Locks between threads and between processes. Every wait has a deadline, and survives an exception at any line.

A signal handler can raise between any two instructions, so no `finally` is sure to run. So no thread holds a lock
that must be given back: a place in a queue belongs to a call that is running, and is void once that call has ended.
Processes use file locks, which the system frees when their holder dies.
"""

from __future__ import annotations

import fcntl
import functools
import io
import os
import random
import threading
import time
from collections.abc import Callable, Generator
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from decklog.errors import Refused, StoreUnavailable

T = TypeVar("T")

LOCK_TIMEOUT = 30.0
"""Seconds to wait for another writer. Transactions take milliseconds, so only a frozen process holds on this long."""

_LOOK_AGAIN_SECONDS = 0.1  # A turn that was cut short wakes nobody.


class Waiter:
    """One call. It runs in a generator, because the interpreter itself then records whether it is still under way."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self._call: Any = None
        self._bell = threading.Lock()

    @property
    def under_way(self) -> bool:
        return self._call is not None and bool(self._call.gi_running)

    def run(self, work: Callable[[], T], tidy: Callable[[], object] = lambda: None) -> T:
        """Run `work` and then `tidy`, and after any exception `tidy` again, since it may have been cut short."""
        results: list[T] = []
        stops: list[StopIteration] = []

        def call() -> Generator[None, None, None]:
            try:
                try:
                    try:
                        results.append(work())
                    finally:
                        tidy()
                except BaseException:
                    tidy()
                    raise
            except StopIteration as stop:  # A generator would turn it into a RuntimeError.
                stops.append(stop)
            yield from ()

        self._call = call()
        next(self._call, None)
        if stops:
            raise stops.pop()
        return results.pop()

    def sleep(self, seconds: float) -> None:
        """Wait to be woken. It may return early."""
        self._bell.acquire(timeout=max(0, min(seconds, _LOOK_AGAIN_SECONDS)))

    def wake(self) -> None:
        with suppress(RuntimeError):
            self._bell.release()


class WaitQueue:
    """Turns in their order of arrival, of which the first `width` may go ahead. Each change is one atomic step."""

    def __init__(self, width: int = 1) -> None:
        self._width = width
        self.turns: list[Waiter] = []

    def has_this_thread(self) -> bool:
        """Whether the caller has interrupted a turn of its own thread, which cannot end before the caller does."""
        thread = threading.get_ident()
        return any(turn.thread == thread and turn.under_way for turn in self.turns[:])

    def wait(self, turn: Waiter, deadline: float) -> bool:
        """Join the line, and return whether the turn came before the deadline. The caller leaves in either case."""
        self.turns.append(turn)
        while turn not in (ahead := self.turns[: self._width]):
            if ended := [other for other in ahead if not other.under_way]:
                self.leave(ended[0])
            elif (left := deadline - time.monotonic()) > 0:
                turn.sleep(left)
            else:
                return False
        return True

    def enter_if_free(self, turn: Waiter) -> bool:
        if self.wait(turn, 0):
            return True
        self.leave(turn)
        return False

    def leave(self, turn: Waiter) -> None:
        if turn in self.turns:
            with suppress(ValueError):  # Two threads may clear away one ended turn.
                self.turns.remove(turn)
            for following in self.turns[self._width - 1 : self._width]:
                following.wake()


class Mutex:
    """Lets one thread at a time run a function. A forked child finds it free."""

    def __init__(self, what: str, patience: float = LOCK_TIMEOUT) -> None:
        self._what = what
        self._patience = patience
        self._lines: dict[int, WaitQueue] = {}

    def run(self, work: Callable[[], T]) -> T:
        line, turn = self._lines.setdefault(os.getpid(), WaitQueue()), Waiter()
        if line.has_this_thread():
            raise reentry_error(f"was using {self._what}")

        def alone() -> T:
            if not line.wait(turn, time.monotonic() + self._patience):
                raise StoreUnavailable(
                    f"Another thread has been using {self._what} for {self._patience:.0f} seconds. Try again later."
                )
            return work()

        return turn.run(alone, lambda: line.leave(turn))


class cached_property(functools.cached_property[T]):
    """For a value that is slow to compute. In Python 3.11 the standard one makes all instances wait for one lock."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        vars(self)["lock"] = nullcontext()


def reentry_error(doing: str) -> Refused:
    return Refused(
        f"This call came from a signal handler or a callback while its own thread {doing}, so it would wait for ever. "
        "Nothing was changed. Set a flag in the handler, and make the call after the handler has returned."
    )


# Waiting is by polling, since a blocking `flock` cannot time out on a frozen holder. A commit takes about this long.
_POLL_SECONDS = 0.002
_jitter = random.Random()


def open_lock_file(path: str) -> io.FileIO:
    """A file object, since one that an interruption leaves behind is closed, and closing it twice does no harm."""
    return io.FileIO(path, "a+", opener=lambda path, flags: os.open(path, flags, 0o600))


def lock_file(descriptor: int, deadline: float) -> bool:
    """Take the lock, or return `False` at the deadline, which is by the monotonic clock."""
    while not _try_flock(descriptor, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_jitter.uniform(0, 2 * _POLL_SECONDS))
    return True


def unlock_file(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def is_file_unlocked(descriptor: int) -> bool:
    """Whether nobody holds the lock. Those who ask do not get in each other's way."""
    return _try_flock(descriptor, fcntl.LOCK_SH)


def _try_flock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
