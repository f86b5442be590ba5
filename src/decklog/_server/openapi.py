"""The OpenAPI document of the REST API. Pydantic generates its schemas from the operations' types."""

import functools
from importlib.metadata import version
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from decklog._server import rest, validation
from decklog._server.binding import Operation
from decklog._server.operations import OPERATIONS
from decklog._service.access_tokens import ROLES
from decklog._service.schemas import TEXT, Schema
from decklog._storage import Listing


class _Problem(TypedDict):
    code: str
    message: Annotated[str, Field(description="What happened, and what to do.")]


class _Error(TypedDict):
    error: _Problem


class _RecordSchema(validation.PlainSchema):
    """Describes a record as `serialization.serialize` writes it: every public field is always present."""

    def dataclass_schema(self, schema: Any) -> Any:
        fields = [field for field in schema["schema"]["fields"] if not field["name"].startswith("_")]
        properties = {field["name"]: self.generate_inner(field) for field in fields}
        return {"type": "object", "required": list(properties), "properties": properties}

    def default_schema(self, schema: Any) -> Any:
        return self.generate_inner(schema["schema"])


@functools.cache
def document() -> dict[str, Any]:
    adapters = [(name, "serialization", TypeAdapter(_response_type(each.returns))) for name, each in OPERATIONS.items()]
    responses, records = TypeAdapter.json_schemas(
        adapters,  # type: ignore[arg-type]
        ref_template="#/components/schemas/{model}",
        schema_generator=_RecordSchema,
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "decklog", "version": version("decklog")},
        "security": [{"token": []}],
        "paths": {
            rest.path_of(each): {rest.method_of(each).lower(): _describe(each, responses[name, "serialization"])}
            for name, each in OPERATIONS.items()
        },
        "components": {
            "schemas": {"Error": TypeAdapter(_Error).json_schema(schema_generator=_RecordSchema), **records["$defs"]},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, response: Schema) -> dict[str, Any]:
    error = _content({"$ref": "#/components/schemas/Error"})
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "query", "description": meaning, "schema": TEXT}
        for name, meaning in rest.SCOPE_PARAMETERS.items()
    ]
    entry = {
        "operationId": operation.name.replace(".", "_"),
        "tags": [operation.name.partition(".")[0]],
        "summary": operation.summary,
        "description": f"Needs the role {' or '.join(role for role in ROLES if operation.role in ROLES[role])}.",
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", **_content(response)},
            "4XX": {"description": "Refused. The code says why.", **error},
            "503": {"description": "The database is down. Try again.", **error},
        },
    }
    if rest.method_of(operation) == "POST":
        return {**entry, "requestBody": {"required": True, **_content(operation.arguments.schema)}}
    for name, schema in operation.arguments.schema["properties"].items():
        parameters.append({"name": name, "in": "query", "required": name in operation.required, "schema": schema})
    return entry


def _response_type(returns: Any) -> Any:
    if get_origin(returns) is Listing:
        omitted = Annotated[int, Field(ge=0, description="How many items the limit left out.")]
        return TypedDict("Listing", {"items": list[get_args(returns)], "omitted": omitted})  # type: ignore
    return dict if returns is NoneType else returns


def _content(schema: Schema) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
