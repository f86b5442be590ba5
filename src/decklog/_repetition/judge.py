"""Asking the user's judge, which may raise, hang or talk nonsense."""

import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, SupportsFloat

from decklog._runtime import exceptions, flows, thread_pools
from decklog._runtime.flows import Call, Flow
from decklog._storage import values

PATIENCE = 15.0
"""Seconds for one answer: enough for a hosted model on a slow day."""

_MOST_HUNG = 4  # A thread cannot be stopped, so past this many a judge is not asked until one comes back.
_hung: dict[threading.Thread, object] = {}


class JudgeFailed(Exception):
    """Whoever catches this goes on without the judge, and says so."""


def ask(judge: Callable[[str, str], Any], earlier: str, new: str) -> Flow[float]:
    """The probability that the two texts make the same point."""
    try:
        answer = yield Call(_answer, args=(judge, earlier, new, flows.can_await.get()))
    except TimeoutError:
        raise JudgeFailed("it did not answer in time") from None
    except Exception as error:
        raise JudgeFailed(f"it raised {exceptions.describe(error)}") from error
    try:
        if isinstance(answer, SupportsFloat) and 0 <= (probability := float(answer)) <= 1:
            return probability
    except (TypeError, ValueError, OverflowError):
        pass
    raise JudgeFailed(f"it returned {values.excerpt(repr(answer), 80)}, not a number from 0 to 1")


def _answer(judge: Callable[[str, str], Any], earlier: str, new: str, can_await: bool) -> Any:
    for thread in list(_hung):
        if not thread.is_alive():
            _hung.pop(thread, None)
    if sum(other is judge for other in list(_hung.values())) >= _MOST_HUNG:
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
        thread.join(PATIENCE)
    if not answer.done():
        _hung[thread] = judge
        raise TimeoutError
    if can_await and inspect.isawaitable(answer.result()):
        import asyncio

        return asyncio.wait_for(answer.result(), PATIENCE)  # The driver awaits it on the caller's loop.
    return answer.result()
