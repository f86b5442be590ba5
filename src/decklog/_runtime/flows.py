"""Flows: operations that call user code or wait, written once for the sync and the async API.

A flow is a generator. It runs its own transactions, and yields each call or sleep to a driver: `drive` here, or the
one in `async_driver`.
"""

import functools
import inspect
import time
from collections.abc import Callable, Generator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FunctionType, MethodType, NoneType
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from decklog.errors import Busy, InvalidInput

P = ParamSpec("P")
T = TypeVar("T")

_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 0.2  # A waiter is at most this late, and costs the database five small transactions a second.
_RUNS_LATER = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

can_await: ContextVar[bool] = ContextVar("can_await", default=False)


@dataclass
class Call:
    """A call of the user's function. The driver keeps `state`, which tells the flow what an exception means."""

    fn: Callable[..., Any]
    kwargs: dict[str, Any] = field(default_factory=dict)
    args: tuple[Any, ...] = ()
    state: Literal["waiting", "running", "ended", "returned"] = "waiting"
    result: Any = None
    """The result is also kept here, in case an interrupt keeps it from reaching the flow."""
    on_late_end: Callable[[Any, BaseException | None], object] | None = None
    """Gets the result or error of a call that went on after its caller was cancelled."""


@dataclass(frozen=True)
class Sleep:
    seconds: float


# An interrupt while `Flow[...]` is evaluated can crash CPython 3.11. A module with a nested flow, whose annotations
# would be evaluated at every call, therefore imports `annotations` from `__future__`.
Flow: TypeAlias = Generator[Call | Sleep, Any, T]


class UnrunResult(InvalidInput):
    """A function returned a coroutine or a generator. It may have acted before it did."""


def drive(flow: Flow[T]) -> T:
    try:
        return _run_to_completion(flow)
    finally:
        flow.close()  # If a signal's handler has raised in the driver, the flow is still waiting, and must clean up.


def _run_to_completion(flow: Flow[T]) -> T:
    resume: Callable[[Any], Call | Sleep] = flow.send
    answer: Any = None
    while True:
        try:
            request = resume(answer)
        except StopIteration as stop:
            result: T = stop.value
            return result
        except RuntimeError as error:
            if isinstance(answer, StopIteration) and error.__cause__ is answer:
                break  # Python renames the user's StopIteration when it passes through a generator.
            raise
        try:
            resume, answer = flow.send, _perform(request)
        except BaseException as error:
            _mark_ended(request)  # This error may have kept `_perform` from doing it.
            resume, answer = flow.throw, error
    raise answer


def blocking(flow: Callable[P, Flow[T]]) -> Callable[P, T]:
    """Make an ordinary function of a flow. The async API finds the flow again as `__wrapped__`."""

    @functools.wraps(flow)
    def driven(*args: P.args, **kwargs: P.kwargs) -> T:
        return drive(flow(*args, **kwargs))

    return driven


def check_callable(fn: object, what: str) -> None:
    """Refuse, before anything is recorded, an `fn` whose body a call would not run."""
    body = fn.__func__ if type(fn) is MethodType else fn
    if type(body) is FunctionType and not (body.__code__.co_flags & _RUNS_LATER or vars(body)):
        return  # This is the usual case. A function with attributes may have been marked as a coroutine's.
    if inspect.iscoroutine(fn):
        fn.close()
    if not callable(fn):
        raise InvalidInput(
            f"{what} must be a function, not a {type(fn).__name__}. Pass the function itself, uncalled, and its "
            "arguments in `args`."
        )
    bodies = (fn,) if inspect.isfunction(fn) else (fn, type(fn).__call__)
    if any(inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body) for body in bodies):
        raise InvalidInput(f"{what} is a generator, which does nothing until it is iterated. Pass a plain function.")
    if not can_await.get() and any(inspect.iscoroutinefunction(body) for body in bodies):
        raise InvalidInput(f"{what} is an async function, which this API cannot await. Use decklog.aio.")


def is_async(fn: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def refuse_unrun_result(result: Any) -> Any:
    """Refuse the result of a function that only wrapped a coroutine or a generator, and so has not done its work."""
    if type(result) in (dict, str, NoneType):
        return result
    if inspect.iscoroutine(result) or inspect.isgenerator(result):
        result.close()
    elif not (inspect.isawaitable(result) or inspect.isasyncgen(result)):
        return result
    raise UnrunResult(
        f"The function returned a {type(result).__name__} instead of doing its work. Make it do the work before it "
        "returns, or use decklog.aio for async functions."
    )


def backoff() -> Generator[float, None, None]:
    pause = _FIRST_PAUSE
    while True:
        yield pause
        pause = min(2 * pause, _LONGEST_PAUSE)


def retry_while_busy(take: Callable[[], T], wait: float) -> Flow[T]:
    """Call `take` until it no longer raises `Busy`, for at most `wait` seconds."""
    deadline = time.monotonic() + wait
    pauses = backoff()
    while True:
        try:
            return take()
        except Busy:
            if (remaining := deadline - time.monotonic()) <= 0:
                raise
        yield Sleep(min(next(pauses), remaining))


def _perform(request: Call | Sleep) -> Any:
    if isinstance(request, Sleep):
        return time.sleep(request.seconds)
    request.state = "running"
    try:
        request.result = refuse_unrun_result(request.fn(*request.args, **request.kwargs))
        request.state = "returned"
    finally:
        _mark_ended(request)
    return request.result


def _mark_ended(request: Call | Sleep) -> None:
    """A plain call cannot go on once control is back with its driver."""
    if isinstance(request, Call) and request.state == "running":
        request.state = "ended"
