"""JSON Schemas for the arguments of a model's tools, and a check of them that needs no third-party package.

Only types are checked here, and the handles check values. The REST API words its errors with the same functions.

Arguments are taken as models and clients really send them: "" for one that they mean to leave out, and JSON text for a
list, an object, a number or a flag. A name is never guessed at.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from decklog._storage import values
from decklog.errors import InvalidInput

Schema: TypeAlias = dict[str, Any]

MAX_ITEMS = 10_000

# Clients send an argument without a type as text, and some APIs refuse an array without `items`.
ANY: Schema = {"type": ["string", "number", "boolean", "object", "array"], "items": {}}
TEXT: Schema = {"type": "string"}
TEXTS: Schema = {"type": "array", "items": TEXT}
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
    """Return the value if it fits the schema. An optional field that is null or blank is left out."""
    if _takes_any(schema):
        return value
    kind, value = schema["type"], _decoded(schema, value)
    if kind == "integer":
        value = int_if_whole(value)
    fits = isinstance(value, _TYPES[kind][0])
    if not fits or (isinstance(value, bool) and kind != "boolean"):
        raise wrong_type(path, kind, value)
    if "enum" in schema:
        values.check_choice(value, f"`{path}`", schema["enum"])
    if "properties" in schema:
        return _checked_fields(schema["properties"], schema["required"], value, path)
    if "items" in schema:
        if len(value) > MAX_ITEMS:
            raise too_many_items(path, len(value))
        items = ((index, item) for index, item in enumerate(value) if not _is_blank(item))
        return [check_arguments(schema["items"], item, f"{path}[{index}]") for index, item in items]
    return value


def check_action(action: str, given: Mapping[str, Any], *needed: str, optional: Sequence[str] = ()) -> None:
    """Check the arguments of a tool that takes different ones for each action."""
    if not set(needed) <= set(given) <= {*needed, *optional}:
        takes = " and ".join(f"`{name}`" for name in needed)
        may = f", and may take {' or '.join(f'`{name}`' for name in optional)}" if optional else ""
        raise InvalidInput(f"The action {action!r} takes {takes}{may}. Add what is missing, and leave out the rest.")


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


def _checked_fields(known: Schema, required: list[str], given: Mapping[str, Any], path: str) -> dict[str, Any]:
    prefix = f"{path}." if path else ""
    for name in given:
        if name not in known:
            raise unknown_argument(prefix + values.excerpt(str(name), 80), known)
    for name in required:
        if name not in given:
            raise missing_argument(prefix + name)
    kept = {name: value for name, value in given.items() if name in required or not _is_left_out(known[name], value)}
    return {name: check_arguments(known[name], value, prefix + name) for name, value in kept.items()}


def _is_left_out(schema: Schema, value: object) -> bool:
    if _takes_any(schema):  # Text is a value like any other there, even if it is blank.
        return value is None
    return value is None or _is_blank(value) or (value == "null" and schema["type"] != "string")


def _decoded(schema: Schema, value: Any) -> Any:
    """Read JSON text where no text is wanted. What cannot be read stays text, and is refused for its type."""
    if not isinstance(value, str) or schema["type"] == "string":
        return value
    if schema.get("items") == TEXT and not value.lstrip().startswith(("[", "{", '"')):
        return [value]  # This is one name or id, which may well look like a number.
    with suppress(ValueError, RecursionError):
        value = json.loads(value.lower() if schema["type"] == "boolean" else value)
        return [value] if schema.get("items") == TEXT and isinstance(value, str) else value
    return value


def _takes_any(schema: Schema) -> bool:
    return bool(schema["type"] == ANY["type"])


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()
