"""The async driver: transactions run on worker threads, and the user's coroutines on the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from types import TracebackType
from typing import Any, Concatenate, Generic, Literal, ParamSpec, TypeAlias, TypeVar

from decklog._handles import flows, lanes
from decklog._handles.blocks import Block
from decklog._handles.core import Core
from decklog._handles.flows import Call, Flow, Sleep
from decklog._handles.lanes import Lane, Lanes
from decklog._storage import database, turns
from decklog._work.alerts import Alert
from decklog.errors import InvalidInput

P = ParamSpec("P")
T = TypeVar("T")
W = TypeVar("W")
LaneName: TypeAlias = Literal["outcomes", "knowledge", "work"]
Outcome: TypeAlias = tuple[Any, BaseException | None]

_ENDINGS = {"finish", "renew", "release", "resolve", "record", "pause", "close"}
_KNOWLEDGE = ("Memories.", "History.", "Said.", "Scope.brief", "Run.brief", "Store.reindex")


def awaited(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The async form of a handle's method, for a class that keeps that handle in `_handle`."""
    return awaited_as(method, lambda result: result)


def awaited_as(
    method: Callable[Concatenate[Any, P], T], wrap: Callable[[T], W]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, W]]:
    """The same, for a method whose result is itself a handle."""
    flow = inspect.unwrap(method)
    lane: LaneName = "knowledge" if method.__qualname__.startswith(_KNOWLEDGE) else "work"
    if method.__name__ in _ENDINGS:
        lane = "outcomes"

    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        core = self._handle._core
        if inspect.isgeneratorfunction(flow):
            return wrap(await drive(flow(self._handle, *args, **kwargs), core=core, lane=lane))
        return wrap(await off_loop(lambda: method(self._handle, *args, **kwargs), core=core, lane=lane))

    return call


def plain_as(method: Callable[Concatenate[Any, P], T], wrap: Callable[[T], W]) -> Callable[Concatenate[Any, P], W]:
    """The async form of a method that only makes a handle or a block, and so is not awaited."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(method(self._handle, *args, **kwargs))

    return call


def block_as(
    method: Callable[Concatenate[Any, P], Block[T]], wrap: Callable[[T], W]
) -> Callable[Concatenate[Any, P], AsyncBlock[W]]:
    """The async form of a method that makes a block."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> AsyncBlock[W]:
        return AsyncBlock(method(self._handle, *args, **kwargs), wrap, self._handle._core)

    return call


async def off_loop(
    work: Callable[[], T],
    undo: Callable[[T], object] | None = None,
    *,
    core: Core | None = None,
    lane: LaneName = "work",
) -> T:
    """Run blocking work on a worker thread. A cancellation takes effect once it has ended, after `undo`."""

    def flow() -> Flow[T]:
        yield from ()
        return work()

    return await drive(flow(), undo, core=core, lane=lane)


async def drive(
    flow: Flow[T], undo: Callable[[T], object] | None = None, *, core: Core | None = None, lane: LaneName = "work"
) -> T:
    """Drive a flow. A transaction is never cut short: a cancellation reaches the flow at its next call or sleep."""
    context = contextvars.copy_context()
    context.run(flows.can_await.set, True)
    ours = lanes.of(core)
    first: Lane = getattr(ours, lane)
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


class AsyncBlock(Generic[W]):
    """A block for `async with`."""

    def __init__(self, block: Block[T], wrap: Callable[[T], W], core: Core) -> None:
        self._block: Block[Any] = block
        self._wrap: Callable[[Any], W] = wrap
        self._core = core

    async def __aenter__(self) -> W:
        hold = await drive(self._block._taking(), lambda taken: taken.leave(asyncio.CancelledError()), core=self._core)
        return self._wrap(self._block._entered(hold))

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        hold = self._block._leaving()
        await off_loop(lambda: hold.leave(error), core=self._core, lane="outcomes")


class AlertRelay:
    """Lets `on_alert` be async: its coroutine goes to the event loop, and no worker thread waits for it."""

    def __init__(self, on_alert: Callable[[Alert], object]) -> None:
        self._on_alert = on_alert
        self._loop = asyncio.get_running_loop()
        self._under_way: set[Future[object]] = set()

    def __call__(self, alert: Alert) -> object:
        with lanes.aside():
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
            await asyncio.wait(map(asyncio.wrap_future, under_way), timeout=turns.LOCK_TIMEOUT)


async def _await(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _ended_off_loop(future: Future[object], recorded: Future[object]) -> Future[object]:
    """A future that ends as `future` does, but whose callbacks, which write to the store, run on a worker thread.

    `recorded` ends once they have, so that the store is not closed before a delivery is noted.
    """
    relayed: Future[object] = Future()
    lane = Lane(1)

    def relay() -> None:
        try:
            relayed.set_result(future.result())
        except Exception as error:
            relayed.set_exception(error)
        finally:
            recorded.set_result(None)

    future.add_done_callback(lambda _: lane.submit(relay))
    return relayed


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


async def _perform(request: Call | Sleep, ours: Lanes) -> Outcome:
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


async def _call_on_thread(request: Call, call: Callable[[], Any], ours: Lanes) -> Outcome:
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


def _report_late_end(request: Call, future: Future[Outcome], lane: Lane) -> None:
    if (report := request.on_late_end) is None:
        return
    result, error = future.result()
    try:
        flows.refuse_unrun(result)
    except InvalidInput as unrun:
        result, error = None, unrun
    lane.submit(lambda: report(result, error))
