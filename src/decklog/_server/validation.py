"""Strict pydantic types for the arguments of operations, and pydantic's errors in this project's words."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, WrapValidator, with_config
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the one in `typing`.

from decklog._service import schemas
from decklog._service.schemas import Schema
from decklog._storage import DEFAULT_LIMIT, values
from decklog.errors import InvalidInput

# The handles refuse a negative count and parse times, so these types only document that.
_NOT_NEGATIVE = Field(json_schema_extra={"minimum": 0})
Count = Annotated[int, _NOT_NEGATIVE, BeforeValidator(schemas.int_if_whole)]
Limit = Annotated[int, _NOT_NEGATIVE, Field(le=10 * DEFAULT_LIMIT), BeforeValidator(schemas.int_if_whole)]
Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Amounts = Annotated[
    dict[Any, Annotated[Any, BeforeValidator(schemas.int_if_whole)]],
    Field(json_schema_extra={"additionalProperties": {"type": "integer", "minimum": 0}}),
]
When = Annotated[str, Field(description="A time, or a whole day in the server's zone, as in 2026-03-01 or yesterday.")]
# An integer is not made a float, so that an error quotes it as it was sent.
Seconds = Annotated[
    float,
    Field(description="Seconds."),
    WrapValidator(lambda value, validate: value if type(value) is int else validate(value)),
]


def one_of(choices: Iterable[str]) -> Any:
    return Literal[tuple(choices)]


def list_of(item: Any) -> Any:
    return Annotated[list[item], Field(max_length=schemas.MAX_ITEMS)]


Names = Annotated[
    list[str],
    Field(max_length=schemas.MAX_ITEMS, description="A single one may be given as a string."),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


def object_of(fields: dict[str, Any], *, required: Iterable[str]) -> Any:
    """Make the type of an object that has only these fields. An optional field that is null is left out."""
    optional = fields.keys() - required

    def prepare(given: object) -> object:
        if not isinstance(given, dict):
            return given
        for name in given:
            if name not in fields:  # Passing on only the first keeps a million unknown names cheap to refuse.
                return {values.excerpt(name, 80): None}
        return {name: value for name, value in given.items() if value is not None or name not in optional}

    hints = {name: NotRequired[hint] if name in optional else hint for name, hint in fields.items()}
    shape = with_config(strict=True, extra="forbid")(TypedDict("Object", hints))  # type: ignore[operator]
    return Annotated[shape, BeforeValidator(prepare)]


class PlainSchema(GenerateJsonSchema):
    """Generates schemas without titles, and with fields in their declared order."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def generate_inner(self, schema: Any) -> Any:
        if schema["type"] == "typed-dict":  # Without `ref` and `cls`, it is written in place and gets no name.
            schema = {key: value for key, value in schema.items() if key not in ("ref", "cls")}
        return super().generate_inner(schema)


class Validator:
    def __init__(self, hint: Any) -> None:
        self._adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(hint)
        self.schema: Schema = self._adapter.json_schema(schema_generator=PlainSchema)

    def validate(self, arguments: object) -> dict[str, Any]:
        try:
            return self._adapter.validate_python(arguments)
        except ValidationError as failure:
            first = min(failure.errors(), key=lambda error: _rank(error, arguments))
        raise _explain(first, self.schema)


def _rank(error: Any, given: Any) -> list[int]:
    """Within each object, an unknown name ranks first, then a missing one, then bad values in the order sent."""
    rank = {"extra_forbidden": -2, "missing": -1}.get(error["type"])
    positions = []
    for step in error["loc"][:-1] if rank else error["loc"]:
        positions.append(step if isinstance(step, int) else list(given).index(step))
        given = given[step]
    return [*positions, rank or 0]


def _explain(error: Any, schema: Schema) -> InvalidInput:
    path, parent, value = "", schema, error["input"]
    for step in error["loc"]:
        path += f"[{step}]" if isinstance(step, int) else f".{step}" if path else step
        parent, schema = schema, schema["items"] if isinstance(step, int) else schema["properties"].get(step, {})
    match error["type"]:
        case "extra_forbidden":
            return schemas.unknown_argument(path, parent["properties"])
        case "missing":
            return schemas.missing_argument(path)
        case "too_long":
            return schemas.too_many_items(path, len(value))
        case "less_than_equal":
            return InvalidInput(f"`{path}` is too large. Pass at most {schema['maximum']:,}.")
    if "enum" in schema and isinstance(value, str):
        values.check_choice(value, f"`{path}`", schema["enum"])  # This raises.
    return schemas.wrong_type(path, schema["type"], value)
