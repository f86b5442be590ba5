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
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from decklog._runtime import flows, thread_pools
from decklog._runtime.flows import Call, Flow, Sleep
from decklog._runtime.thread_pools import ThreadPool, ThreadPools
from decklog._storage import database
from decklog.errors import InvalidInput

P = ParamSpec("P")
T = TypeVar("T")
LaneName: TypeAlias = Literal["outcomes", "knowledge", "work"]
Outcome: TypeAlias = tuple[Any, BaseException | None]


async def run_in_thread(
    work: Callable[[], T],
    undo: Callable[[T], object] | None = None,
    *,
    core: object = None,
    lane: LaneName = "work",
) -> T:
    """Run blocking work on a worker thread. A cancellation takes effect once it has ended, after `undo`."""

    def flow() -> Flow[T]:
        yield from ()
        return work()

    return await drive(flow(), undo, core=core, lane=lane)


async def drive(
    flow: Flow[T], undo: Callable[[T], object] | None = None, *, core: object = None, lane: LaneName = "work"
) -> T:
    """Drive a flow. A transaction is never cut short: a cancellation reaches the flow at its next call or sleep."""
    context = contextvars.copy_context()
    context.run(flows.can_await.set, True)
    ours = thread_pools.pools_of(core)
    first: ThreadPool = getattr(ours, lane)
    following = first
    resume: Callable[[Any], Call | Sleep] = flow.send
    answer: Any = None
    while True:
        step = functools.partial(context.run, _advance, resume, answer)
        request, cancelled = await _to_its_end(following.submit(step))
        if isinstance(request, StopIteration):
            result: T = request.value
            if cancelled is None:
                return result
            if undo is not None:
                await _to_its_end(ours.outcomes.submit(functools.partial(undo, result)))
        if isinstance(request, BaseException):
            raise cancelled or request
        following = ours.outcomes if isinstance(request, Call) and lane != "knowledge" else first
        try:
            answer, error = (None, cancelled) if cancelled else await _perform(request, ours)
        except GeneratorExit:  # The task is being collected, and may await nothing more.
            ours.outcomes.submit(flow.close)
            raise
        except BaseException as raised:
            error = raised
        resume, answer = (flow.send, answer) if error is None else (flow.throw, error)


def _advance(resume: Callable[[Any], Call | Sleep], answer: Any) -> Call | Sleep | BaseException:
    try:
        return resume(answer)
    except BaseException as ending:  # As a value, since a future cannot carry StopIteration or CancelledError.
        return ending


async def _to_its_end(work: Future[T]) -> tuple[T, asyncio.CancelledError | None]:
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
    """A cancel scope of anyio's cancels its tasks again at every turn of the loop, until they leave it."""
    anyio = sys.modules.get("anyio")
    return nullcontext() if anyio is None else anyio.CancelScope(shield=True)


async def _perform(request: Call | Sleep, ours: ThreadPools) -> Outcome:
    """An error is returned, since a StopIteration that left a coroutine would become a RuntimeError."""
    if isinstance(request, Sleep):
        await asyncio.sleep(request.seconds)
        return None, None
    call = functools.partial(request.fn, *request.args, **request.kwargs)
    request.state = "running"
    try:
        is_async = inspect.iscoroutinefunction(request.fn)
        result, error = (call(), None) if is_async else await _call_on_thread(request, call, ours)
        result = flows.refuse_unrun(await result if inspect.isawaitable(result) else result)
    except (asyncio.CancelledError, GeneratorExit):
        raise  # What it began may go on, so it has not ended.
    except BaseException as raised:
        result, error = None, raised
    if not isinstance(error, asyncio.CancelledError | GeneratorExit):
        request.state = "ended"
    return result, error


async def _call_on_thread(request: Call, call: Callable[[], Any], ours: ThreadPools) -> Outcome:
    def outcome() -> Outcome:
        database.this_thread.queued_at = None  # It waited for other functions, not for a store.
        try:
            return call(), None
        except BaseException as error:
            return None, error

    future = ours.calls.submit(functools.partial(contextvars.copy_context().run, outcome))
    try:
        return await asyncio.shield(asyncio.wrap_future(future))
    except asyncio.CancelledError:
        if future.cancel():
            request.state = "waiting"
        else:
            future.add_done_callback(lambda _: _report_late_end(request, future, ours.outcomes))
        raise


def _report_late_end(request: Call, future: Future[Outcome], lane: ThreadPool) -> None:
    if (report := request.on_late_end) is None:
        return
    result, error = future.result()
    try:
        flows.refuse_unrun(result)
    except InvalidInput as unrun:
        result, error = None, unrun
    lane.submit(lambda: report(result, error))
