"""Locks between threads and between processes, with a deadline on every wait.

A signal handler can raise between any two instructions, so no `finally` is sure to run. Threads therefore hold no lock
that must be released: a place in a queue belongs to a running call, and is void once that call has ended. Processes use
file locks, which the system frees when their holder dies.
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
"""The seconds to wait for another writer. Only a frozen process holds a lock this long."""

_RECHECK_SECONDS = 0.1  # An interrupted waiter may fail to wake the next one.
_POLL_SECONDS = 0.002  # A commit takes about this long.
_jitter = random.Random()


class Waiter:
    """A call that can hold a place in a `WaitQueue`.

    The call runs inside a generator, so the interpreter itself records in `gi_running` whether it has ended. An
    exception could skip the line that clears a flag of our own.
    """

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self._generator: Any = None
        self._wakeup = threading.Lock()  # This serves as an event, and guards nothing.

    @property
    def is_running(self) -> bool:
        return self._generator is not None and bool(self._generator.gi_running)

    def run(self, work: Callable[[], T], cleanup: Callable[[], object] = lambda: None) -> T:
        """Run `work` and then `cleanup`, which must be safe to repeat.

        An exception may have come from a signal handler in the middle of `cleanup`, so after any it runs again.
        """
        results: list[T] = []
        stops: list[StopIteration] = []

        def call() -> Generator[None, None, None]:
            try:
                try:
                    try:
                        results.append(work())
                    finally:
                        cleanup()
                except BaseException:
                    cleanup()
                    raise
            except StopIteration as stop:  # A generator would turn it into a RuntimeError.
                stops.append(stop)
            yield from ()  # This only makes the function a generator.

        self._generator = call()
        next(self._generator, None)
        if stops:
            raise stops.pop()
        return results.pop()

    def sleep(self, seconds: float) -> None:
        self._wakeup.acquire(timeout=max(0, min(seconds, _RECHECK_SECONDS)))

    def wake(self) -> None:
        with suppress(RuntimeError):
            self._wakeup.release()


class WaitQueue:
    """A queue whose first `capacity` waiters may proceed. Each change is one atomic list operation."""

    def __init__(self, capacity: int = 1) -> None:
        self._capacity = capacity
        self.waiters: list[Waiter] = []

    def has_this_thread(self) -> bool:
        """Whether the caller has interrupted a waiter of its own thread, which cannot end before the caller does."""
        thread = threading.get_ident()
        return any(waiter.thread == thread and waiter.is_running for waiter in self.waiters[:])

    def wait(self, waiter: Waiter, deadline: float) -> bool:
        """Join the queue, and return whether admitted before the deadline. The caller must `leave` either way."""
        self.waiters.append(waiter)
        while waiter not in (ahead := self.waiters[: self._capacity]):
            if ended := [other for other in ahead if not other.is_running]:
                self.leave(ended[0])
            elif (remaining := deadline - time.monotonic()) > 0:
                waiter.sleep(remaining)
            else:
                return False
        return True

    def enter_if_free(self, waiter: Waiter) -> bool:
        if self.wait(waiter, 0):
            return True
        self.leave(waiter)
        return False

    def leave(self, waiter: Waiter) -> None:
        try:
            self.waiters.remove(waiter)
        except ValueError:  # Any thread may remove a waiter that has ended.
            return
        for following in self.waiters[self._capacity - 1 : self._capacity]:
            following.wake()


class Mutex:
    """Lets one thread at a time run a function. A forked child finds it free."""

    def __init__(self, what: str, timeout: float = LOCK_TIMEOUT) -> None:
        self._what = what
        self._timeout = timeout
        self._queues: dict[int, WaitQueue] = {}

    def run(self, work: Callable[[], T]) -> T:
        queue, waiter = self._queues.setdefault(os.getpid(), WaitQueue()), Waiter()
        if queue.has_this_thread():
            raise reentry_error(f"was using {self._what}")

        def run_locked() -> T:
            if not queue.wait(waiter, time.monotonic() + self._timeout):
                raise StoreUnavailable(
                    f"Another thread has been using {self._what} for {self._timeout:.0f} seconds. Try again later."
                )
            return work()

        return waiter.run(run_locked, lambda: queue.leave(waiter))


class cached_property(functools.cached_property[T]):
    """Caches a slow value without the lock that Python 3.11 shares among all instances."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        vars(self)["lock"] = nullcontext()


def reentry_error(doing: str) -> Refused:
    return Refused(
        f"This call came from a signal handler or a callback while its own thread {doing}, so it would wait for ever. "
        "Nothing was changed. Set a flag in the handler, and make the call after the handler has returned."
    )


def open_lock_file(path: str) -> io.FileIO:
    """Return a file object, which unlike a descriptor closes when dropped and can be closed twice."""
    return io.FileIO(path, "a+", opener=lambda path, flags: os.open(path, flags, 0o600))


def lock_file(descriptor: int, deadline: float) -> bool:
    """Poll for the lock until the monotonic deadline. A blocking `flock` could not time out."""
    while not _try_flock(descriptor, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_jitter.uniform(0, 2 * _POLL_SECONDS))
    return True


def unlock_file(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def is_file_unlocked(descriptor: int) -> bool:
    """Test with a shared lock, so that two processes that test do not take each other for the holder."""
    return _try_flock(descriptor, fcntl.LOCK_SH)


def _try_flock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
