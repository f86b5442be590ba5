"""Where a worker runs the user's code: on threads, and on an event loop for async functions."""

import contextlib
import queue
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # A worker with no async task never loads asyncio.
    import asyncio
    from concurrent.futures import Future

T = TypeVar("T")

_CLEANUP_SECONDS = 2.0


class Executors:
    """Its threads are daemons, unlike those of `concurrent.futures`, so a task that hangs lets the process exit."""

    def __init__(self, loop: "asyncio.AbstractEventLoop | None") -> None:
        self._loop = loop
        self._own_loop_thread: threading.Thread | None = None
        self._loop_lock = threading.Lock()
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._is_closed = False

    def on_thread(self, job: Callable[[], object]) -> None:
        """Start a job at once. It must not raise."""
        if self._is_closed:
            threading.Thread(target=job, name="decklog-task", daemon=True).start()
            return
        self._jobs.put(job)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._run_jobs, name="decklog-task", daemon=True).start()

    def on_loop(self, coroutine: Coroutine[Any, Any, T]) -> "Future[T]":
        import asyncio

        with self._loop_lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._own_loop_thread = threading.Thread(target=self._run_loop, name="decklog-loop", daemon=True)
                self._own_loop_thread.start()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def close(self) -> None:
        self._is_closed = True
        self._jobs.put(None)
        if self._loop is not None and self._own_loop_thread is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._own_loop_thread.join(_CLEANUP_SECONDS)

    def _run_jobs(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
            del job  # An idle thread must not keep the last run's input in memory.
            self._idle.release()
        self._jobs.put(None)  # This passes the word to the next thread.

    def _run_loop(self) -> None:
        import asyncio

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # type: ignore[arg-type,return-value]
            while not self._is_closed:
                with contextlib.suppress(SystemExit, KeyboardInterrupt):  # A task that a task started may raise these.
                    runner.get_loop().run_forever()
