"""The async driver: transactions run on worker threads, and the user's coroutines on the event loop."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from decklog._handles import flows, forks
from decklog._handles.blocks import Block
from decklog._handles.flows import Call, Flow, Sleep
from decklog._work.alerts import Alert
from decklog.errors import InvalidInput

P = ParamSpec("P")
T = TypeVar("T")
W = TypeVar("W")

_TRANSACTION_THREADS = 16  # Twice a store's connections, so that writers who wait leave room for readers.
_CALL_THREADS = 64


class _Workers:
    """Two pools, so that users' slow functions can never keep an outcome from being recorded."""

    def __init__(self) -> None:
        self.reset_in_child()
        forks.watch(self)

    def reset_in_child(self) -> None:
        self.transactions = ThreadPoolExecutor(_TRANSACTION_THREADS, "decklog-transaction")
        self.calls = ThreadPoolExecutor(_CALL_THREADS, "decklog-call")


_workers = _Workers()


def awaited(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The async form of a handle's method, for a class that keeps that handle in `_handle`."""
    return awaited_as(method, lambda result: result)


def awaited_as(
    method: Callable[Concatenate[Any, P], T], wrap: Callable[[T], W]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, W]]:
    """The same, for a method whose result is itself a handle."""
    flow = inspect.unwrap(method)

    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        if inspect.isgeneratorfunction(flow):
            return wrap(await drive(flow(self._handle, *args, **kwargs)))
        return wrap(await off_loop(lambda: method(self._handle, *args, **kwargs)))

    return call


def plain_as(method: Callable[Concatenate[Any, P], T], wrap: Callable[[T], W]) -> Callable[Concatenate[Any, P], W]:
    """The async form of a method that only makes a handle or a block, and so is not awaited."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(method(self._handle, *args, **kwargs))

    return call


async def off_loop(work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """Run blocking work on a worker thread. A cancellation takes effect once it has ended, after `undo`."""

    def flow() -> Flow[T]:
        yield from ()
        return work()

    return await drive(flow(), undo)


async def drive(flow: Flow[T], undo: Callable[[T], object] | None = None) -> T:
    """Drive a flow. A transaction is never cut short: a cancellation reaches the flow at its next call or sleep."""
    context = contextvars.copy_context()
    context.run(flows.can_await.set, True)
    resume: Callable[[Any], Call | Sleep] = flow.send
    answer: Any = None
    while True:
        request, cancelled = await _to_its_end(_workers.transactions.submit(context.run, _advance, resume, answer))
        if isinstance(request, StopIteration):
            result: T = request.value
            if cancelled is None:
                return result
            if undo is not None:
                await _to_its_end(_workers.transactions.submit(undo, result))
        if isinstance(request, BaseException):
            raise cancelled or request
        try:
            resume, answer = (flow.throw, cancelled) if cancelled else (flow.send, await _perform(request))
        except GeneratorExit:  # The task is being collected, and may await nothing more.
            with suppress(RuntimeError):
                _workers.transactions.submit(flow.close)
            raise
        except BaseException as error:
            resume, answer = flow.throw, error


class AsyncBlock(Generic[W]):
    """A block for `async with`."""

    def __init__(self, block: Block[T], wrap: Callable[[T], W]) -> None:
        self._block: Block[Any] = block
        self._wrap: Callable[[Any], W] = wrap

    async def __aenter__(self) -> W:
        hold = await drive(self._block._taking(), undo=lambda taken: taken.leave(asyncio.CancelledError()))
        return self._wrap(self._block._entered(hold))

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        hold = self._block._leaving()
        await off_loop(lambda: hold.leave(error))


class AlertRelay:
    """Lets `on_alert` be async: its coroutine goes to the event loop, and no worker thread waits for it."""

    def __init__(self, on_alert: Callable[[Alert], object]) -> None:
        self._on_alert = on_alert
        self._loop = asyncio.get_running_loop()
        self._under_way: set[Future[object]] = set()

    def __call__(self, alert: Alert) -> object:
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
        await asyncio.gather(*map(asyncio.wrap_future, list(self._under_way)), return_exceptions=True)


async def _await(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _ended_off_loop(future: Future[object], recorded: Future[object]) -> Future[object]:
    """A future that ends as `future` does, but whose callbacks, which write to the store, run on a worker thread.

    `recorded` ends once they have, so that the store is not closed before a delivery is noted.
    """
    relayed: Future[object] = Future()

    def relay() -> None:
        try:
            relayed.set_result(future.result())
        except Exception as error:
            relayed.set_exception(error)
        finally:
            recorded.set_result(None)

    future.add_done_callback(lambda _: _workers.transactions.submit(relay))
    return relayed


def _advance(resume: Callable[[Any], Call | Sleep], answer: Any) -> Call | Sleep | BaseException:
    try:
        return resume(answer)
    except BaseException as ending:  # As a value, since a future cannot carry StopIteration or CancelledError.
        return ending


async def _to_its_end(work: Future[T]) -> tuple[T, asyncio.CancelledError | None]:
    cancelled = None
    waiting = asyncio.wrap_future(work)
    while not waiting.done():
        try:
            await asyncio.shield(waiting)
        except asyncio.CancelledError as error:
            cancelled = error
    return waiting.result(), cancelled


async def _perform(request: Call | Sleep) -> Any:
    if isinstance(request, Sleep):
        return await asyncio.sleep(request.seconds)
    call = functools.partial(request.fn, *request.args, **request.kwargs)
    request.state = "running"
    try:
        result = call() if inspect.iscoroutinefunction(request.fn) else await _call_on_thread(request, call)
        result = flows.refuse_unrun(await result if inspect.isawaitable(result) else result)
    except (asyncio.CancelledError, GeneratorExit):
        raise  # What it began may go on, so it has not ended.
    except BaseException:
        request.state = "ended"
        raise
    request.state = "ended"
    return result


async def _call_on_thread(request: Call, call: Callable[[], Any]) -> Any:
    def outcome() -> tuple[Any, BaseException | None]:
        try:
            return call(), None
        except BaseException as error:
            return None, error

    future = _workers.calls.submit(contextvars.copy_context().run, outcome)
    try:
        result, error = await asyncio.shield(asyncio.wrap_future(future))
    except asyncio.CancelledError:
        if future.cancel():
            request.state = "waiting"
        else:
            future.add_done_callback(lambda _: _report_late_end(request, future))
        raise
    if error is not None:
        raise error
    return result


def _report_late_end(request: Call, future: Future[tuple[Any, BaseException | None]]) -> None:
    if (report := request.on_late_end) is None:
        return
    result, error = future.result()
    try:
        flows.refuse_unrun(result)
    except InvalidInput as unrun:
        result, error = None, unrun
    try:
        _workers.transactions.submit(report, result, error)
    except RuntimeError:  # The interpreter is exiting, and is waiting for this very thread.
        report(result, error)
