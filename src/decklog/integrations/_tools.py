"""The decorators that make a function an effect, or put it under the loop guard."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from decklog._handles import flows
from decklog._handles.acting import Acting
from decklog._handles.flows import Flow
from decklog._handles.run import Run
from decklog._handles.scope import Scope
from decklog._storage import values
from decklog._work.recovery import Pending
from decklog.errors import DecklogError, InvalidInput
from decklog.integrations._options import Options
from decklog.integrations._scopes import AnyScope, current_run, plain_scope
from decklog.integrations._signatures import Parameters, is_json, plain

F = TypeVar("F", bound=Callable[..., Any])

_effect: Callable[..., Flow[Any]] = inspect.unwrap(Acting.effect)
_query: Callable[..., Flow[Any]] = inspect.unwrap(Run.query)


@dataclass
class Setback:
    """The last call, in a `watching` block, that did not end in a result."""

    outcome: DecklogError | Pending | None = None
    effect: tuple[Scope, str] | None = None


_watched: ContextVar[Setback | None] = ContextVar("watched", default=None)


@contextmanager
def watching() -> Iterator[Setback]:
    """For a framework that turns a tool's errors and results into text before an adapter sees them."""
    outside = _watched.set(setback := Setback())
    try:
        yield setback
    finally:
        _watched.reset(outside)


def once(scope: AnyScope, key: str, **effect_options: Any) -> Callable[[F], F]:
    """Make a function an effect, whose key is the template `key`, such as `refund:{order}`, over its arguments.

    A call belongs to the run of this scope that it is made in, if any, and returns the result as JSON has it. The
    options are those of `effect`; `after`, `invalidates`, `holds` and `says` are templates too.
    """
    home, options = plain_scope(scope), Options(key, effect_options)

    def decorate(fn: F) -> F:
        parameters = Parameters(_admitted(fn), token=options.token, data=options.fields)
        options.check(parameters)
        is_async = _is_async(fn)

        def flow(given: dict[str, Any]) -> Flow[Any]:
            arguments = parameters.data(given)
            reworded = (name for name in options.reworded if name in arguments)
            revivers = {name: _reviver(parameters.tool, name, given[name], arguments) for name in reworded}

            def send(stored: dict[str, Any]) -> Any:
                # What was approved, or sent under a token, is what is sent, however it is worded this time.
                earlier = {name: revivers[name](stored[name]) for name in revivers if name in stored}
                token = {} if options.token is None else {options.token: stored[options.token]}
                return parameters.call({**given, **earlier, **token})

            filled = options.key.fill(arguments)
            if setback := _watched.get():
                setback.effect = (home, filled)
            perform = _as_json(send, is_async)
            return _effect(current_run(home) or home, filled, perform, args=arguments, **options.filled(arguments))

        wrapper: F = _wrapped(parameters, flow, is_async)
        return wrapper

    return decorate


def read_only(scope: AnyScope, *, poll: bool = False) -> Callable[[F], F]:
    """Put a function that changes nothing under the loop guard of the run that it is called in, if any.

    The fourth equal answer to the same arguments, with no progress between, raises `Looping`, unless `poll` says that
    waiting is intended. The function is called every time, and its answer comes back untouched.
    """
    home = plain_scope(scope)
    values.flag(poll, "poll")

    def decorate(fn: F) -> F:
        parameters = Parameters(_admitted(fn))

        def flow(given: dict[str, Any]) -> Flow[Any]:
            arguments = {name: _comparable(value) for name, value in parameters.data(given).items()}
            return guarded(home, parameters.tool, arguments, lambda: parameters.call(given), poll, _is_async(fn))

        wrapper: F = _wrapped(parameters, flow, _is_async(fn))
        return wrapper

    return decorate


def guarded(
    scope: Scope, name: str, arguments: dict[str, Any], ask: Callable[[], Any], poll: bool, is_async: bool
) -> Flow[Any]:
    run, answers = current_run(scope), []

    def keep(answer: Any) -> Any:
        answers.append(answer)
        return run and _comparable(answer)

    async def asking_async(**_: Any) -> Any:
        return keep(await ask())

    def asking(**_: Any) -> Any:
        return keep(ask())

    fn = asking_async if is_async else asking
    if run is None:
        yield flows.Call(fn)
    else:
        yield from _query(run, name, fn, args=arguments, poll=poll)
    return answers[0]


def _wrapped(parameters: Parameters, flow: Callable[[dict[str, Any]], Flow[Any]], is_async: bool) -> Any:
    def whole(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[Any]:
        setback = _watched.get() or Setback()
        try:
            result = yield from flow(parameters.bind(args, kwargs))
        except DecklogError as error:
            setback.outcome = error
            raise
        setback.outcome = result if isinstance(result, Pending) else None
        return result

    if not is_async:
        return parameters.dress(lambda *args, **kwargs: flows.drive(whole(args, kwargs)))
    from decklog._handles import awaiting

    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        return await awaiting.drive(whole(args, kwargs))

    return parameters.dress(wrapper)


def _as_json(send: Callable[[dict[str, Any]], Any], is_async: bool) -> Callable[..., Any]:
    if not is_async:
        return lambda **stored: plain(send(stored))

    async def perform(**stored: Any) -> Any:
        return plain(await send(stored))

    return perform


def _reviver(tool: str, name: str, value: Any, arguments: dict[str, Any]) -> Callable[[Any], Any]:
    """How to make an argument like `value` of the one that is stored."""
    if arguments[name] == value or isinstance(value, tuple):
        return lambda stored: value if stored == arguments[name] else stored
    if not hasattr(value, "model_validate_json"):
        raise InvalidInput(
            f"`{name}` of {tool}() may vary, so a stored value may be sent in its place, but a "
            f"{type(value).__name__} cannot be rebuilt from JSON. Make it a JSON value or a pydantic model."
        )
    rebuild = functools.partial(value.model_validate_json, by_name=True)
    return lambda stored: value if stored == arguments[name] else rebuild(json.dumps(stored))


def _comparable(value: Any) -> Any:
    """The guard only compares, so it never refuses a value."""
    if is_json(converted := plain(value)):
        return converted
    shown = ascii(value)
    return f"{values.excerpt(shown)} #{values.digest(shown)}"


def _is_async(fn: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def _admitted(fn: F) -> F:
    if not callable(fn) or hasattr(fn, "args_schema") or hasattr(fn, "on_invoke_tool"):
        raise InvalidInput(
            f"This decorates a function, not a {type(fn).__name__}. Put it directly above the function, below the "
            "framework's own decorator."
        )
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise InvalidInput("This is a generator, which does nothing until it is iterated. Decorate a plain function.")
    return fn
