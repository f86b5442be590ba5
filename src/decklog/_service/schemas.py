"""The few shapes of JSON Schema that describe arguments, and the check of arguments against them.

Only shapes are checked here. Whether a value is allowed is for the handle that takes it to say.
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
SECONDS: Schema = {"type": "number", "description": "Seconds."}
TIME: Schema = {"type": "string", "format": "date-time"}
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


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def fields(required: Mapping[str, Schema] | None = None, /, **optional: Schema) -> Schema:
    """An object that has these fields and no others."""
    schema = {"type": "object", "properties": {**(required or {}), **optional}, "additionalProperties": False}
    return {**schema, "required": list(required)} if required else schema


def checked(schema: Schema, value: Any, path: str = "") -> Any:
    """The value, if it has the schema's shape. An optional field that is null is left out, as if it had not come."""
    if (kind := schema.get("type")) is None:
        return value
    what = f"`{path}`" if path else "The arguments"
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    allowed, in_words = _TYPES[kind]
    if not isinstance(value, allowed) or (isinstance(value, bool) and kind != "boolean"):
        raise InvalidInput(f"{what} must be {in_words}, not {_kind_of(value)}.")
    if "enum" in schema:
        values.choice(value, what, schema["enum"])
    if "maximum" in schema and value > schema["maximum"]:
        raise InvalidInput(f"{what} is too large. Pass at most {schema['maximum']:,}.")
    if "properties" in schema:
        return _checked_fields(schema, value, f"{path}." if path else "")
    if "items" in schema:
        return _checked_items(schema["items"], value, path)
    return value


def _checked_fields(schema: Schema, given: Any, prefix: str) -> dict[str, Any]:
    known, required = schema["properties"], schema.get("required", ())
    for name in given:
        if name not in known:
            advice = f"Use only: {', '.join(known)}." if known else "Pass none."
            raise InvalidInput(f"Unknown argument `{prefix}{values.excerpt(str(name), 80)}`. {advice}")
    for name in required:
        if name not in given:
            raise InvalidInput(f"The argument `{prefix}{name}` is missing. Add it.")
    return {
        name: checked(known[name], value, prefix + name)
        for name, value in given.items()
        if value is not None or name in required
    }


def _checked_items(schema: Schema, given: Any, path: str) -> list[Any]:
    if len(given) > MAX_ITEMS:
        raise InvalidInput(f"`{path}` has {len(given):,} items. Send at most {MAX_ITEMS:,} at a time.")
    return [checked(schema, item, f"{path}[{place}]") for place, item in enumerate(given)]


def _kind_of(value: object) -> str:
    if isinstance(value, float):
        return "a fraction"
    named = (in_words for allowed, in_words in _TYPES.values() if isinstance(value, allowed))
    return next(named, "null" if value is None else type(value).__name__)
