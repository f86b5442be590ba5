"""The OpenAPI document, made from the same table of operations as the routes."""

import dataclasses
import types
import typing
from datetime import datetime
from importlib.metadata import version
from typing import Any

from decklog._server import rest
from decklog._service import documents, schemas
from decklog._service.operations import OPERATIONS, Operation
from decklog._service.schemas import Schema

_SIMPLE: dict[Any, Schema] = {
    str: schemas.TEXT,
    bool: schemas.FLAG,
    int: {"type": "integer"},
    float: {"type": "number"},
    datetime: schemas.TIME,
    type(None): {"type": "null"},
    dict: schemas.MAPPING,
}
_PLACE = {
    "agent": "By default the token's. A token for the whole store must name one.",
    "subject": "By default the token's, or else the agent-wide scope.",
}
_ERROR = {
    "type": "object",
    "required": ["code", "message"],
    "properties": {"code": schemas.TEXT, "message": schemas.described(schemas.TEXT, "What happened, and what to do.")},
}


def document() -> dict[str, Any]:
    records: dict[str, Schema] = {"Error": _object({"error": _ERROR})}
    paths = {rest.path_of(each): {rest.method_of(each).lower(): _entry(each, records)} for each in OPERATIONS.values()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "decklog", "version": version("decklog")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": records, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _entry(operation: Operation, records: dict[str, Schema]) -> dict[str, Any]:
    error = _content({"$ref": "#/components/schemas/Error"})
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "query", "description": meaning, "schema": schemas.TEXT}
        for name, meaning in _PLACE.items()
    ]
    entry = {
        "operationId": operation.name.replace(".", "_"),
        "tags": [operation.name.partition(".")[0]],
        "summary": operation.summary,
        "description": f"Needs at least the role `{operation.role}`.",
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", **_content(_answer(operation.returns, records))},
            "4XX": {"description": "Refused. The code says why.", **error},
            "503": {"description": "The database is down. Try again.", **error},
        },
    }
    if rest.method_of(operation) == "POST":
        return {**entry, "requestBody": {"required": True, **_content(operation.arguments)}}
    required = operation.arguments.get("required", ())
    for name, schema in operation.arguments["properties"].items():
        parameters.append({"name": name, "in": "query", "required": name in required, "schema": schema})
    return entry


def _answer(returns: Any, records: dict[str, Schema]) -> Schema:
    if typing.get_origin(returns) is list:
        omitted = schemas.described(schemas.COUNT, "How many items the limit left out.")
        return _object({"items": _schema(returns, records), "omitted": omitted})
    return schemas.MAPPING if returns is None else _schema(returns, records)


def _schema(hint: Any, records: dict[str, Schema]) -> Schema:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema(member, records) for member in members]}
    if origin in (list, tuple):
        return schemas.list_of(_schema(members[0], records))
    if origin is typing.Literal:
        return schemas.one_of(members)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        records[hint.__name__] = _object(
            {name: _schema(hints[name], records) for name in documents.public_fields(hint)}
        )
        return {"$ref": f"#/components/schemas/{hint.__name__}"}
    return _SIMPLE.get(origin or hint, schemas.ANY)


def _object(properties: dict[str, Any]) -> Schema:
    return {"type": "object", "required": list(properties), "properties": properties}


def _content(schema: Schema) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
