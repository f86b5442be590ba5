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

_TRANSACTION_THREADS = 16  # This is twice a store's connections, so waiting writers leave room for readers.
_CALL_THREADS = 64
_MAX_EXEMPT_THREADS = 512  # Beyond this many, threads in the user's code count against the pool's size.

_current = threading.local()


class ThreadPool:
    """Runs at most `size` jobs at a time, in order, not counting those inside `outside_pool_limit`."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._queue: deque[tuple[Future[Any], Callable[[], Any], float]] = deque()
        self._running = 0
        self._exempt = 0

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._queue.append((future, job, time.monotonic()))
        self._start_another()
        return future

    @contextmanager
    def exempt_this_thread(self) -> Iterator[None]:
        with self._lock:
            self._exempt += 1
        try:
            self._start_another()
            yield
        finally:
            with self._lock:
                self._exempt -= 1

    def _has_room_for(self, threads: int) -> bool:
        return threads <= self._size + min(self._exempt, _MAX_EXEMPT_THREADS)

    def _start_another(self) -> None:
        with self._lock:
            if not (self._queue and self._has_room_for(self._running + 1)):
                return
            self._running += 1
        try:
            _process.threads.submit(self._run_jobs)
        except RuntimeError:  # The interpreter is exiting, and is waiting for this very thread.
            self._run_jobs()

    def _run_jobs(self) -> None:
        _current.pool = self
        while (taken := self._take_job()) is not None:
            future, job, database.this_thread.queued_at = taken
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    future.set_exception(error)
        _current.pool = database.this_thread.queued_at = None

    def _take_job(self) -> tuple[Future[Any], Callable[[], Any], float] | None:
        with self._lock:
            if self._queue and self._has_room_for(self._running):
                return self._queue.popleft()
            self._running -= 1
            return None


class ThreadPools:
    """Each store has its own pools, so a lock held in one store delays no other."""

    def __init__(self) -> None:
        self.outcomes = ThreadPool(_TRANSACTION_THREADS)
        """This pool records how work has ended, and renews leases."""
        self.search = ThreadPool(_TRANSACTION_THREADS)
        """Memory, history and briefs run here, since they may wait for an embedding."""
        self.general = ThreadPool(_TRANSACTION_THREADS)
        self.user_calls = ThreadPool(_CALL_THREADS)


class _ProcessState:
    def __init__(self) -> None:
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self.threads = ThreadPoolExecutor(sys.maxsize, "decklog")  # The pools limit it.
        self.pools_by_store: weakref.WeakKeyDictionary[object, ThreadPools] = weakref.WeakKeyDictionary()


_process = _ProcessState()


def pools_of(store: object | None) -> ThreadPools:
    """The pools of a store's core. Calls that have no store yet pass `None`."""
    key = _process if store is None else store
    return _process.pools_by_store.get(key) or _process.pools_by_store.setdefault(key, ThreadPools())


@contextmanager
def outside_pool_limit() -> Iterator[None]:
    """Let this thread's pool, if any, start another job while the thread waits for the user's code."""
    pool: ThreadPool | None = getattr(_current, "pool", None)
    if pool is None:
        yield
        return
    try:
        with pool.exempt_this_thread():
            yield
    finally:
        database.this_thread.queued_at = None  # That time was not spent waiting for the store.
