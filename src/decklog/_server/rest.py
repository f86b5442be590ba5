"""Adds a REST route for each operation."""

import json
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NoReturn

from anyio import to_thread
from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response

from decklog._server.binding import Operation
from decklog._server.operations import OPERATIONS
from decklog._server.problems import Problem, json_response
from decklog._server.service import Service
from decklog._storage import values
from decklog.errors import InvalidInput

SCOPE_PARAMETERS = {
    "agent": "By default the token's. A token for the whole store must name one.",
    "subject": "By default the token's, or else the agent-wide scope.",
}

# A read that requires free text is a POST, since a URL ends up in the logs of proxies.
_FREE_TEXT = {"task", "query", "text"}


def attach(app: FastAPI, service: Service) -> None:
    for operation in OPERATIONS.values():
        app.add_route(path_of(operation), _endpoint(service, operation), [method_of(operation)], operation.name)


def path_of(operation: Operation) -> str:
    return "/v1/" + operation.name.removesuffix(".all").replace(".", "/")


def method_of(operation: Operation) -> str:
    return "GET" if operation.role == "read" and _FREE_TEXT.isdisjoint(operation.required) else "POST"


def parse_query(request: Request, known: Collection[str]) -> dict[str, str]:
    """Refuse unknown names, so that a misspelt `subject` cannot select the agent-wide scope."""
    query = request.query_params
    for name in query:
        if name not in known or len(query.getlist(name)) > 1:
            raise InvalidInput(
                f"The query parameter `{values.excerpt(name, 80)}` is unknown or repeated. Use each of these at most "
                f"once: {', '.join(known)}."
            )
    return dict(query)


def _parse_body(body: bytes) -> Any:
    try:
        return json.loads(body, parse_constant=_refuse_constant)
    except RecursionError:
        raise InvalidInput(f"The body is nested more than {values.MAX_DEPTH} levels deep. Flatten it.") from None
    except ValueError as error:
        cause = values.excerpt(str(error))
        raise Problem(400, "malformed_json", f"The body is not JSON: {cause}. Send one object, in UTF-8.") from None


def _endpoint(service: Service, operation: Operation) -> Callable[[Request], Awaitable[Response]]:
    is_get = method_of(operation) == "GET"

    def answer(request: Request, body: bytes) -> Response:
        caller = request.state.caller
        caller.require_role(operation.role)
        in_query = operation.arguments.schema["properties"] if is_get else {}
        query = parse_query(request, (*SCOPE_PARAMETERS, *in_query))
        agent, subject = (query.pop(name, None) for name in SCOPE_PARAMETERS)
        if is_get:
            arguments = {name: _parse_parameter(text, in_query[name]["type"]) for name, text in query.items()}
        else:
            arguments = _parse_body(body or b"{}")
        return json_response(service.call(caller, operation.name, arguments, agent=agent, subject=subject))

    async def endpoint(request: Request) -> Response:
        return await to_thread.run_sync(answer, request, await request.body())

    return endpoint


def _parse_parameter(text: str, kind: str) -> object:
    if kind == "boolean":
        return {"true": True, "false": False}.get(text.lower(), text)
    return int(text) if kind == "integer" and text.isdecimal() and len(text) < 20 else text


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")
