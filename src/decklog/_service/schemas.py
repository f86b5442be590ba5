"""JSON Schemas for the arguments of a model's tools, and a check of them that needs no third-party package.

Only types are checked here, and the handles check values. The REST API words its errors with the same functions.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from decklog._storage import values
from decklog.errors import InvalidInput

Schema: TypeAlias = dict[str, Any]

MAX_ITEMS = 10_000

ANY: Schema = {}
TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
COUNT: Schema = {"type": "integer", "minimum": 0}
NUMBER: Schema = {"type": "number"}
MAPPING: Schema = {"type": "object"}

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "a string"),
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "array": ((list, tuple), "a list"),
    "object": ((dict,), "an object"),
}


def described(schema: Schema, description: str) -> Schema:
    return {**schema, "description": description}


def one_of(choices: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(choices)}


def fields(required: Schema, /, **optional: Schema) -> Schema:
    """Describe an object that has these fields and no others."""
    properties = {**required, **optional}
    return {"type": "object", "properties": properties, "additionalProperties": False, "required": list(required)}


def check_arguments(schema: Schema, value: Any, path: str = "") -> Any:
    """Return the value if it fits the schema. An optional field that is null is left out."""
    if (kind := schema.get("type")) is None:
        return value
    if kind == "integer":
        value = int_if_whole(value)
    fits = isinstance(value, _TYPES[kind][0])
    if not fits or (isinstance(value, bool) and kind != "boolean"):
        raise wrong_type(path, kind, value)
    if "enum" in schema:
        values.check_choice(value, f"`{path}`", schema["enum"])
    if "properties" in schema:
        return _checked_fields(schema["properties"], schema["required"], value)
    if "items" in schema:
        if len(value) > MAX_ITEMS:
            raise too_many_items(path, len(value))
        return [check_arguments(schema["items"], item, f"{path}[{index}]") for index, item in enumerate(value)]
    return value


def int_if_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def wrong_type(path: str, expected: str, value: object) -> InvalidInput:
    names = (name for types, name in _TYPES.values() if isinstance(value, types))
    actual = {float: "a fraction", type(None): "null"}.get(type(value)) or next(names, type(value).__name__)
    return InvalidInput(f"{f'`{path}`' if path else 'The arguments'} must be {_TYPES[expected][1]}, not {actual}.")


def unknown_argument(path: str, known: Iterable[str]) -> InvalidInput:
    return InvalidInput(f"Unknown argument `{path}`. Use only: {', '.join(known)}.")


def missing_argument(path: str) -> InvalidInput:
    return InvalidInput(f"The argument `{path}` is missing. Add it.")


def too_many_items(path: str, count: int) -> InvalidInput:
    return InvalidInput(f"`{path}` has {count:,} items. Send at most {MAX_ITEMS:,} at a time.")


def _checked_fields(known: Schema, required: list[str], given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in known:
            raise unknown_argument(values.excerpt(str(name), 80), known)
    for name in required:
        if name not in given:
            raise missing_argument(name)
    kept = {name: value for name, value in given.items() if value is not None or name in required}
    return {name: check_arguments(known[name], value, name) for name, value in kept.items()}
