"""Delivers alerts to an `on_alert` that may be async."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from decklog._runtime import thread_pools
from decklog._storage import locks
from decklog._trail.alerts import Alert

T = TypeVar("T")


class AlertRelay:
    """Sends the coroutine of `on_alert` to the event loop, so that no worker thread waits for it."""

    def __init__(self, on_alert: Callable[[Alert], object]) -> None:
        self._on_alert = on_alert
        self._loop = asyncio.get_running_loop()
        self._deliveries: set[Future[object]] = set()

    def __call__(self, alert: Alert) -> object:
        with thread_pools.outside_pool_limit():
            result = self._on_alert(alert)
        if not inspect.isawaitable(result):
            return result
        future = asyncio.run_coroutine_threadsafe(_await(result), self._loop)
        recorded: Future[object] = Future()
        self._deliveries.add(recorded)
        recorded.add_done_callback(self._deliveries.discard)
        recorded.set_running_or_notify_cancel()  # A cancelled `drain` must not cancel it.
        # The callbacks of `relayed` write to the store, so it ends on a worker thread. `recorded` ends after them.
        relayed: Future[object] = Future()

        def relay() -> None:
            try:
                relayed.set_result(future.result())
            except Exception as error:
                relayed.set_exception(error)
            finally:
                recorded.set_result(None)

        future.add_done_callback(lambda _: thread_pools.ThreadPool(1).submit(relay))
        return relayed

    async def drain(self) -> None:
        """Wait until deliveries are recorded, before the store closes. One that takes too long is repeated later."""
        if deliveries := list(self._deliveries):
            await asyncio.wait(map(asyncio.wrap_future, deliveries), timeout=locks.LOCK_TIMEOUT)


async def _await(awaitable: Awaitable[T]) -> T:
    return await awaitable
