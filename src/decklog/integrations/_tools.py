"""The decorators that make a function an effect, or put it under the loop guard."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from decklog._effects.options import EffectOptions, Pending
from decklog._runtime import flows
from decklog._runtime.flows import Flow
from decklog._storage import values
from decklog._store.run import Run
from decklog._store.scope import Scope
from decklog.errors import DecklogError, InvalidInput
from decklog.integrations import _models
from decklog.integrations._options import Options
from decklog.integrations._scopes import AnyScope, current_run, plain_scope
from decklog.integrations._signatures import Parameters, is_json

F = TypeVar("F", bound=Callable[..., Any])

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

        def flow(given: dict[str, Any]) -> Flow[Any]:
            data = parameters.data(given)
            arguments = {name: values.to_plain_data(value, f"argument `{name}`") for name, value in data.items()}
            for name in options.reworded:
                if name in data:
                    _check_rebuildable(parameters.tool, name, data[name], arguments[name])

            def make_call(stored: dict[str, Any]) -> flows.Call:
                # What was approved, or sent under a token, is what is sent, however it is worded this time.
                sent = dict(given)
                for name in {*data, *options.reworded}:
                    if (name in stored) == (name in data) and _models.is_same(stored.get(name), arguments.get(name)):
                        continue
                    if name in options.reworded:
                        sent[name] = parameters.in_place_of(name, given[name], stored)
                    elif name in stored:
                        sent[name] = _models.with_stored_ids(given[name], arguments[name], stored[name])
                if options.token is not None:
                    sent[options.token] = stored[options.token]
                return parameters.call(sent)

            filled = options.key.fill(arguments)
            if setback := _watched.get():
                setback.effect = (home, filled)
            acting, tolerance = current_run(home) or home, parameters.tolerance(data, arguments, options.key.whole)
            return acting._carry_out(
                filled, make_call, EffectOptions(args=arguments, **options.filled(arguments)), tolerance
            )

        wrapper: F = _wrapped(home, parameters, flow, _is_async(fn))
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
            call = parameters.call(given)
            ask = functools.partial(call.fn, *call.args, **call.kwargs)
            return guarded(home, parameters.tool, arguments, ask, poll, _is_async(fn))

        wrapper: F = _wrapped(home, parameters, flow, _is_async(fn))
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


def _wrapped(scope: Scope, parameters: Parameters, flow: Callable[[dict[str, Any]], Flow[Any]], is_async: bool) -> Any:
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
    from decklog._runtime import async_driver

    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        return await async_driver.drive(whole(args, kwargs), core=scope._core)

    return parameters.dress(wrapper)


def _check_rebuildable(tool: str, name: str, value: Any, as_json: Any) -> None:
    if not (as_json == value or isinstance(value, tuple) or _models.is_model(value)):
        raise InvalidInput(
            f"`{name}` of {tool}() may vary, so a stored value may be sent in its place, but a "
            f"{type(value).__name__} cannot be rebuilt from JSON. Make it a JSON value or a pydantic model."
        )


def _comparable(value: Any) -> Any:
    """The guard only compares, so it never refuses a value."""
    if is_json(value):
        return values.to_plain_data(value, "value")
    shown = values.safe_text(value, ascii)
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
