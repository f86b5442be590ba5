"""Delivers alerts to an `on_alert` that may be async."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

from decklog._runtime import thread_pools
from decklog._runtime.thread_pools import ThreadPool
from decklog._storage import locks
from decklog._trail.alerts import Alert

P = ParamSpec("P")
T = TypeVar("T")


class AlertRelay:
    """Lets `on_alert` be async: its coroutine goes to the event loop, and no worker thread waits for it."""

    def __init__(self, on_alert: Callable[[Alert], object]) -> None:
        self._on_alert = on_alert
        self._loop = asyncio.get_running_loop()
        self._under_way: set[Future[object]] = set()

    def __call__(self, alert: Alert) -> object:
        with thread_pools.outside_pool_limit():
            result = self._on_alert(alert)
        if not inspect.isawaitable(result):
            return result
        future = asyncio.run_coroutine_threadsafe(_await(result), self._loop)
        recorded: Future[object] = Future()
        self._under_way.add(recorded)
        recorded.add_done_callback(self._under_way.discard)
        recorded.set_running_or_notify_cancel()  # A cancelled `drain` must not cancel it.
        return _ended_off_loop(future, recorded)

    async def drain(self) -> None:
        """Wait for the deliveries under way. One that outlasts the wait is not noted, and so is made again."""
        if under_way := list(self._under_way):
            await asyncio.wait(map(asyncio.wrap_future, under_way), timeout=locks.LOCK_TIMEOUT)


async def _await(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _ended_off_loop(future: Future[object], recorded: Future[object]) -> Future[object]:
    """A future that ends as `future` does, but whose callbacks, which write to the store, run on a worker thread.

    `recorded` ends once they have, so that the store is not closed before a delivery is noted.
    """
    relayed: Future[object] = Future()
    lane = ThreadPool(1)

    def relay() -> None:
        try:
            relayed.set_result(future.result())
        except Exception as error:
            relayed.set_exception(error)
        finally:
            recorded.set_result(None)

    future.add_done_callback(lambda _: lane.submit(relay))
    return relayed
