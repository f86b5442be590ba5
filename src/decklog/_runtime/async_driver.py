"""The async driver: transactions run on worker threads, and the user's coroutines on the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Literal, TypeAlias, TypeVar

from decklog._runtime import flows, thread_pools
from decklog._runtime.flows import Call, Flow, Sleep
from decklog._runtime.thread_pools import ThreadPool, ThreadPools
from decklog._storage import database
from decklog.errors import InvalidInput

T = TypeVar("T")
PoolName: TypeAlias = Literal["outcomes", "search", "general"]
Outcome: TypeAlias = tuple[Any, BaseException | None]


async def run_in_thread(
    work: Callable[[], T], undo: Callable[[T], object] | None = None, *, core: object = None, pool: PoolName = "general"
) -> T:
    """Run blocking work on a worker thread. A cancellation takes effect once it has ended, after `undo`."""

    def flow() -> Flow[T]:
        yield from ()
        return work()

    return await drive(flow(), undo, core=core, pool=pool)


async def drive(
    flow: Flow[T], undo: Callable[[T], object] | None = None, *, core: object = None, pool: PoolName = "general"
) -> T:
    """Drive a flow. A transaction is never cut short: a cancellation reaches the flow at its next call or sleep."""
    context = contextvars.copy_context()
    context.run(flows.can_await.set, True)
    pools = thread_pools.pools_of(core)
    initial_pool: ThreadPool = getattr(pools, pool)
    next_pool = initial_pool
    resume: Callable[[Any], Call | Sleep] = flow.send
    answer: Any = None
    while True:
        step = functools.partial(context.run, _advance, resume, answer)
        request, cancelled = await _wait_uncancelled(next_pool.submit(step))
        if isinstance(request, StopIteration):
            result: T = request.value
            if cancelled is None:
                return result
            if undo is not None:
                await _wait_uncancelled(pools.outcomes.submit(functools.partial(undo, result)))
        if isinstance(request, BaseException):
            raise cancelled or request
        # The step after a call records its outcome, which must not queue behind new work.
        next_pool = pools.outcomes if isinstance(request, Call) and pool != "search" else initial_pool
        try:
            answer, error = (None, cancelled) if cancelled else await _perform(request, pools)
        except GeneratorExit:  # The task is being collected, and may await nothing more.
            pools.outcomes.submit(flow.close)
            raise
        except BaseException as raised:
            error = raised
        resume, answer = (flow.send, answer) if error is None else (flow.throw, error)


def _advance(resume: Callable[[Any], Call | Sleep], answer: Any) -> Call | Sleep | BaseException:
    try:
        return resume(answer)
    except BaseException as ending:  # A future cannot carry StopIteration or CancelledError as an error.
        return ending


async def _wait_uncancelled(work: Future[T]) -> tuple[T, asyncio.CancelledError | None]:
    cancelled = None
    waiting = asyncio.wrap_future(work)
    try:
        await asyncio.shield(waiting)
    except asyncio.CancelledError as error:
        cancelled = error
        with _shielded_from_anyio():
            while not waiting.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(waiting)
    return waiting.result(), cancelled


def _shielded_from_anyio() -> AbstractContextManager[object]:
    """An anyio cancel scope keeps cancelling its tasks until they leave it."""
    anyio = sys.modules.get("anyio")
    return nullcontext() if anyio is None else anyio.CancelScope(shield=True)


async def _perform(request: Call | Sleep, pools: ThreadPools) -> Outcome:
    """An error is returned, since a StopIteration that left a coroutine would become a RuntimeError."""
    if isinstance(request, Sleep):
        await asyncio.sleep(request.seconds)
        return None, None
    call = functools.partial(request.fn, *request.args, **request.kwargs)
    request.state = "running"
    try:
        is_async = inspect.iscoroutinefunction(request.fn)
        result, error = (call(), None) if is_async else await _call_on_thread(request, call, pools)
        result = flows.refuse_unrun_result(await result if inspect.isawaitable(result) else result)
    except (asyncio.CancelledError, GeneratorExit):
        raise  # The work that it began may go on, so the call has not ended.
    except BaseException as raised:
        result, error = None, raised
    if not isinstance(error, asyncio.CancelledError | GeneratorExit):
        request.state = "ended"
    return result, error


async def _call_on_thread(request: Call, call: Callable[[], Any], pools: ThreadPools) -> Outcome:
    def outcome() -> Outcome:
        database.this_thread.queued_at = None  # It waited for other functions, not for a store.
        try:
            return call(), None
        except BaseException as error:
            return None, error

    future = pools.user_calls.submit(functools.partial(contextvars.copy_context().run, outcome))
    try:
        return await asyncio.shield(asyncio.wrap_future(future))
    except asyncio.CancelledError:
        if future.cancel():
            request.state = "waiting"
        else:
            future.add_done_callback(lambda _: _report_late_end(request, future, pools.outcomes))
        raise


def _report_late_end(request: Call, future: Future[Outcome], pool: ThreadPool) -> None:
    if (report := request.on_late_end) is None:
        return
    result, error = future.result()
    try:
        flows.refuse_unrun_result(result)
    except InvalidInput as unrun:
        result, error = None, unrun
    pool.submit(lambda: report(result, error))
