"""Calls the user's judge, which may raise, hang or return nonsense."""

import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, SupportsFloat

from decklog._runtime import exceptions, flows, thread_pools
from decklog._runtime.flows import Call, Flow
from decklog._storage import values

TIMEOUT_SECONDS = 15.0  # This is enough for a hosted model on a slow day.

_MAX_HUNG_THREADS = 4  # A thread cannot be stopped, so past this many a judge is not asked until one comes back.
_hung: dict[threading.Thread, object] = {}


class JudgeFailed(Exception):
    """Callers go on without the judge, and report that."""


def ask(judge: Callable[[str, str], Any], earlier: str, new: str) -> Flow[float]:
    """Return the probability that the two texts make the same point."""
    try:
        answer = yield Call(_call_with_timeout, args=(judge, earlier, new, flows.can_await.get()))
    except TimeoutError:
        raise JudgeFailed("it did not answer in time") from None
    except Exception as error:
        raise JudgeFailed(f"it raised {exceptions.describe(error)}") from error
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(answer, SupportsFloat) and 0 <= (probability := float(answer)) <= 1:
            return probability
    raise JudgeFailed(f"it returned {values.excerpt(repr(answer), 80)}, not a number from 0 to 1")


def _call_with_timeout(judge: Callable[[str, str], Any], earlier: str, new: str, can_await: bool) -> Any:
    for thread in list(_hung):
        if not thread.is_alive():
            _hung.pop(thread, None)
    if sum(other is judge for other in list(_hung.values())) >= _MAX_HUNG_THREADS:
        raise TimeoutError
    answer: Future[Any] = Future()

    def call() -> None:
        try:
            answer.set_result(judge(earlier, new))
        except BaseException as error:
            answer.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(call,), name="decklog-judge", daemon=True)
    thread.start()
    with thread_pools.outside_pool_limit():
        thread.join(TIMEOUT_SECONDS)
    if not answer.done():
        _hung[thread] = judge
        raise TimeoutError
    if can_await and inspect.isawaitable(answer.result()):
        import asyncio

        return asyncio.wait_for(answer.result(), TIMEOUT_SECONDS)  # The driver awaits it on the caller's loop.
    return answer.result()
