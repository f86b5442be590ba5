"""The worker threads of the async API, shared out so that no slow job keeps an outcome from being recorded."""

import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from decklog._storage import database, forking

T = TypeVar("T")

_TRANSACTION_THREADS = 16  # Twice a store's connections, so that writers who wait leave room for readers.
_CALL_THREADS = 64
_MOST_ASIDE = 512  # Threads of one lane that wait for the user's code. Past this they keep their places.

_current = threading.local()


class ThreadPool:
    """Runs at most `width` jobs at a time, in order, not counting those that have stepped aside."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._guard = threading.Lock()
        self._waiting: deque[tuple[Future[Any], Callable[[], Any], float]] = deque()
        self._running = 0
        self._aside = 0

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._waiting.append((future, job, time.monotonic()))
        self._start_another()
        return future

    @contextmanager
    def aside(self) -> Iterator[None]:
        with self._guard:
            self._aside += 1
        try:
            self._start_another()
            yield
        finally:
            with self._guard:
                self._aside -= 1

    def _has_room_for(self, threads: int) -> bool:
        return threads <= self._width + min(self._aside, _MOST_ASIDE)

    def _start_another(self) -> None:
        with self._guard:
            if not (self._waiting and self._has_room_for(self._running + 1)):
                return
            self._running += 1
        try:
            _everything.threads.submit(self._work)
        except RuntimeError:  # The interpreter is exiting, and is waiting for this very thread.
            self._work()

    def _work(self) -> None:
        _current.lane = self
        while (taken := self._next()) is not None:
            future, job, database.this_thread.queued_at = taken
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    future.set_exception(error)
        _current.lane = database.this_thread.queued_at = None

    def _next(self) -> tuple[Future[Any], Callable[[], Any], float] | None:
        with self._guard:
            if self._waiting and self._has_room_for(self._running):
                return self._waiting.popleft()
            self._running -= 1
            return None


class ThreadPools:
    """Those of one store, so that a lock which is held in one holds up no other."""

    def __init__(self) -> None:
        self.outcomes = ThreadPool(_TRANSACTION_THREADS)
        """Records how work has ended, and renews its leases."""
        self.knowledge = ThreadPool(_TRANSACTION_THREADS)
        """Memory, history and briefs, which may embed, and may wait for the model to load."""
        self.work = ThreadPool(_TRANSACTION_THREADS)
        self.calls = ThreadPool(_CALL_THREADS)
        """The user's plain functions."""


class _Everything:
    def __init__(self) -> None:
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self.threads = ThreadPoolExecutor(sys.maxsize, "decklog")  # The lanes bound it.
        self.of_stores: weakref.WeakKeyDictionary[object, ThreadPools] = weakref.WeakKeyDictionary()


_everything = _Everything()


def pools_of(store: object | None) -> ThreadPools:
    """The lanes of a store's core, or with `None` those of calls whose store is not known yet."""
    key = _everything if store is None else store
    return _everything.of_stores.get(key) or _everything.of_stores.setdefault(key, ThreadPools())


@contextmanager
def outside_pool_limit() -> Iterator[None]:
    """Give this thread's place in its lane, if it has one, to the next job while it waits for the user's code."""
    lane: ThreadPool | None = getattr(_current, "lane", None)
    if lane is None:
        yield
        return
    try:
        with lane.aside():
            yield
    finally:
        database.this_thread.queued_at = None  # That time was not spent waiting for the store.
