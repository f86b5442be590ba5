"""Turns a tool's outcome into text for a model. Nothing unfinished may read as a success."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

from decklog._effects.options import Pending
from decklog._runtime import flows
from decklog._service import model_errors
from decklog._service.toolbox import Reply, error_reply
from decklog._storage import values
from decklog.errors import DecklogError, InvalidInput
from decklog.integrations._signatures import WHOLE_NUMBER


class UnderWay(DecklogError):
    """An effect was accepted, and is not over."""

    code = "under_way"


def call_tool(tool: Callable[..., Any], arguments: str | Mapping[str, Any] | None) -> Reply:
    """Call a tool with a model's arguments, as JSON text or a mapping, and give what to tell the model.

    decklog's errors come back as words, with their code in `.error`. The function's own errors are raised.

    The codes include `needs_review`, `approval_pending`, `denied`, `over_limit`, `waiting`, `rejected`,
    `arguments_changed`, `repeated`, `looping` and `invalid_input`, and `under_way` if the function returned `Pending`.
    Commands that are meant for a person are left out of the text.

    Text that is no whole number is refused for an `int` parameter, but nothing is converted. Where a tool takes a
    pydantic model, validate the arguments yourself.
    """
    try:
        result = tool(**_parse_arguments(tool, arguments))
        if not inspect.isawaitable(result):
            return _reply(result)
    except DecklogError as error:
        return error_reply(error)
    if inspect.iscoroutine(result):
        result.close()
    raise InvalidInput("This tool is async, and has not run. Call it with `await acall_tool(...)`.")


async def acall_tool(tool: Callable[..., Any], arguments: str | Mapping[str, Any] | None) -> Reply:
    """The async form of `call_tool`. A sync tool runs on a thread."""
    import asyncio

    try:
        call = functools.partial(tool, **_parse_arguments(tool, arguments))
        result = call() if inspect.iscoroutinefunction(tool) else await asyncio.to_thread(call)
        # A sync wrapper around an async function returns an awaitable.
        return _reply(await result if inspect.isawaitable(result) else result)
    except DecklogError as error:
        return error_reply(error)


def reject_pending(result: Any) -> Any:
    """A model would take `Pending` for a success, so it is raised as an error."""
    if isinstance(result, Pending):
        raise _under_way(result)
    return result


def explain_to_model(outcome: DecklogError | Pending) -> str:
    return model_errors.explain_to_model(_under_way(outcome) if isinstance(outcome, Pending) else outcome)


def _parse_arguments(tool: Callable[..., Any], arguments: object) -> Mapping[str, Any]:
    try:
        given = json.loads(arguments or "{}") if isinstance(arguments, str | None) else arguments
        if not isinstance(given, Mapping):
            raise TypeError("they must be one JSON object")
        signature = inspect.signature(tool)
        signature.bind(**given)
        for name, value in given.items():  # Else "04711" and "#4711" would fill a key of their own, and act again.
            is_number = name in signature.parameters and signature.parameters[name].annotation in (int, "int")
            if is_number and isinstance(value, str) and not WHOLE_NUMBER.fullmatch(value):
                raise ValueError(f"`{name}` must be a whole number, such as 4711")
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(
            f"The tool was not called, since its arguments cannot be used: {values.excerpt(str(error))}. Mend them, "
            "and call again."
        ) from None
    return given


def _reply(result: Any) -> Reply:
    if isinstance(reject_pending(flows.refuse_unrun_result(result)), str):
        return Reply(result)
    plain = values.to_plain_data(result, "tool's result")
    return Reply(json.dumps(plain, ensure_ascii=False, separators=(",", ":"), default=str))


def _under_way(pending: Pending) -> UnderWay:
    handle = values.excerpt(json.dumps(pending.handle, ensure_ascii=False))
    return UnderWay(
        f"It has begun (handle: {handle}), but is not finished. Do not report it as done, or begin it another way. "
        "Call again later with the same arguments to learn how it ended."
    )
