"""The decorators that make a function an effect, or put it under the loop guard."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from decklog._effects.options import Pending
from decklog._runtime import flows
from decklog._runtime.flows import Flow
from decklog._storage import values
from decklog._store.run import Run
from decklog._store.scope import Scope
from decklog.errors import DecklogError, InvalidInput, Refused
from decklog.integrations import _models
from decklog.integrations._options import OptionTemplates
from decklog.integrations._scopes import AnyScope, current_run, scope_finder
from decklog.integrations._signatures import F, Parameters, is_json

_query: Callable[..., Flow[Any]] = inspect.unwrap(Run.query)


@dataclass
class ToolCallRecord:
    """The error or `Pending` that the last tool call ended in, and the scope and key of its effect."""

    outcome: DecklogError | Pending | None = None
    effect: tuple[Scope, str] | None = None


_current_record: ContextVar[ToolCallRecord | None] = ContextVar("tool_call", default=None)


@contextmanager
def record_tool_call() -> Iterator[ToolCallRecord]:
    """Some frameworks turn errors and results into text before an adapter sees them, so keep the originals."""
    reset_token = _current_record.set(record := ToolCallRecord())
    try:
        yield record
    finally:
        _current_record.reset(reset_token)


def once(scope: AnyScope, key: str, **effect_options: Any) -> Callable[[F], F]:
    """Make a function an effect, whose key is the template `key`, such as `refund:{order}`, over its arguments.

    A call belongs to the run of this scope that it is made in, if any, and returns the result as JSON has it. The
    options are those of `effect`; `after`, `undoes`, `invalidates`, `holds` and `says` are templates too. `approval`
    and `spends` may be functions of the arguments, which they get by name as one mapping. With a worker in place of
    the scope, a call acts in the scope of the current run.

    A field of a template is a whole number or text, and may be a part of a model, dataclass or dict, as in
    `{order.id}`. If a function for `approval` or `spends` raises or returns the wrong type, nothing is sent. With
    `recover=Token("name")`, decklog fills in that parameter and hides it from the model. Otherwise the function keeps
    its signature, and stays sync or async.

    Arguments are stored as JSON with their defaults, and compared on a later call. `self`, a default that is not data,
    and parameters that a framework injects are passed on but not stored. These are no change: a new parameter or field
    at its default, a decimal's trailing zeros, and a value from a pydantic field's `default_factory`, for which the
    stored one is sent. A dataclass's fields are always compared.

    A framework's own signals, such as `ModelRetry` or `interrupt()`, leave the effect unknown like any exception. So do
    `run.sleep` and `run.wait_for`. Use them in an outer function, before it calls the one that acts.

    Outside a run, a scope's tool still acts once, but a worker's tool is refused. Under a worker, so is a tool of
    another scope. The current run follows async tasks and the frameworks' threads; in a thread pool of your own, submit
    `contextvars.copy_context().run`.
    """
    find_scope, options = scope_finder(scope), OptionTemplates(key, effect_options)

    def decorate(fn: F) -> F:
        parameters = Parameters(fn, token=options.token, always_stored=options.used_arguments)
        options.check(parameters)

        def flow(sync_scope: Scope, given: dict[str, Any]) -> Flow[Any]:
            to_store = parameters.to_store(given)
            arguments = {name: values.to_plain_data(value, f"argument `{name}`") for name, value in to_store.items()}
            for name in options.may_vary:
                if name in to_store:
                    _check_rebuildable(parameters.tool, name, to_store[name], arguments[name])

            def make_call(stored: dict[str, Any]) -> flows.Call:
                # What was approved, or sent under a token, is what is sent, however it is worded this time.
                sent = dict(given)
                for name in {*to_store, *options.may_vary}:
                    in_both_or_neither = (name in stored) == (name in to_store)
                    if in_both_or_neither and _models.is_same(stored.get(name), arguments.get(name)):
                        continue
                    if name in options.may_vary:
                        sent[name] = parameters.stored_or_default(name, given[name], stored)
                    elif name in stored:
                        sent[name] = _models.with_stored_ids(given[name], arguments[name], stored[name])
                if options.token is not None:
                    sent[options.token] = stored[options.token]
                return parameters.call(sent)

            effect_key = options.key.fill(arguments)
            if record := _current_record.get():
                record.effect = (sync_scope, effect_key)
            run_or_scope = current_run(sync_scope) or sync_scope
            tolerance = parameters.tolerance(to_store, arguments, options.key.whole)
            return run_or_scope._execute_effect(effect_key, make_call, options.fill(arguments, given), tolerance)

        return _wrap(find_scope, fn, parameters, flow)

    return decorate


def read_only(scope: AnyScope, *, poll: bool = False) -> Callable[[F], F]:
    """Put a function that changes nothing under the loop guard of the run that it is called in, if any.

    The fourth equal answer to the same arguments, with no progress between, raises `Looping`, unless `poll` says that
    waiting is intended. The function is called every time, and its answer comes back untouched.
    """
    find_scope = scope_finder(scope)
    values.check_flag(poll, "poll")

    def decorate(fn: F) -> F:
        parameters = Parameters(fn)

        def flow(sync_scope: Scope, given: dict[str, Any]) -> Flow[Any]:
            arguments = {name: _comparable(value) for name, value in parameters.to_store(given).items()}
            call = parameters.call(given)
            tool_call = functools.partial(call.fn, *call.args, **call.kwargs)
            return call_under_loop_guard(sync_scope, parameters.tool, arguments, tool_call, poll, flows.is_async(fn))

        return _wrap(find_scope, fn, parameters, flow)

    return decorate


def call_under_loop_guard(
    scope: Scope, name: str, arguments: dict[str, Any], tool_call: Callable[[], Any], poll: bool, is_async: bool
) -> Flow[Any]:
    run, answers = current_run(scope), []

    def keep(answer: Any) -> Any:
        answers.append(answer)
        return run and _comparable(answer)

    async def call_async(**_: Any) -> Any:
        return keep(await tool_call())

    def call_sync(**_: Any) -> Any:
        return keep(tool_call())

    fn = call_async if is_async else call_sync
    if run is None:
        yield flows.Call(fn)
    else:
        yield from _query(run, name, fn, args=arguments, poll=poll)
    return answers[0]


def _wrap(
    find_scope: Callable[[], Scope], fn: F, parameters: Parameters, flow: Callable[[Scope, dict[str, Any]], Flow[Any]]
) -> F:
    def core_if_found() -> object:
        with suppress(Refused):  # The flow raises it again, where a framework's adapter gets to see it.
            return find_scope()._core
        return None

    def recorded_flow(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[Any]:
        record = _current_record.get() or ToolCallRecord()
        try:
            result = yield from flow(find_scope(), parameters.bind(args, kwargs))
        except DecklogError as error:
            record.outcome = error
            raise
        record.outcome = result if isinstance(result, Pending) else None
        return result

    if not flows.is_async(fn):
        return parameters.wraps(fn, lambda *args, **kwargs: flows.drive(recorded_flow(args, kwargs)))
    from decklog._runtime import async_driver

    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        return await async_driver.drive(recorded_flow(args, kwargs), core=core_if_found())

    return parameters.wraps(fn, wrapper)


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
