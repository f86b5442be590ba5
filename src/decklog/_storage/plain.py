"""The one conversion of Python's usual data types to JSON, for the results of effects, steps and tools."""

import dataclasses
import enum
import sys
from datetime import date, time, timedelta
from typing import Any

from decklog._storage import values
from decklog.errors import InvalidInput

_SCALARS = frozenset({str, int, float, bool, type(None)})


def to_json(value: object, what: str) -> str:
    """The value as JSON text, after `convert`. Whatever goes wrong in the conversion is raised as `InvalidInput`."""
    return values.to_json(convert(value, what), what)


def convert(value: object, what: str) -> Any:
    """The value with its models, dataclasses, dates and the like as JSON has them. Other types are left as they are."""
    try:
        return _convert(value)
    except RecursionError:
        return value  # Storing it reports how deep it is.
    except Exception as error:
        cause = values.excerpt(f"{type(error).__name__}: {values.message_of(error)}")
        raise InvalidInput(f"The {what} cannot be converted to JSON ({cause}). Use plain data instead.") from error


def is_instance(value: object, module: str, name: str) -> bool:
    """As `isinstance`, without loading the class's module. If nobody has loaded it, nothing is an instance."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _convert(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict):
        converted = {
            _convert(key) if isinstance(key, enum.Enum) else key: _convert(item) for key, item in value.items()
        }
        if len(converted) < len(value):
            raise ValueError("two keys of a dict have the same value")
        return converted
    if isinstance(value, list | tuple):
        return [_convert(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_convert, value), key=repr)  # Another process would go through it in another order.
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, enum.Enum):
        return _convert(value.value)
    if isinstance(value, date | time):
        return value.isoformat()
    if is_instance(value, "decimal", "Decimal"):
        text = str(value)
        return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text
    if is_instance(value, "uuid", "UUID") or is_instance(value, "pathlib", "PurePath"):
        return str(value)
    if isinstance(value, type) or type(value).__module__.startswith(("decklog.", "langgraph.")):
        return value  # Such as Pending or Command, which mean more than their fields.
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: _convert(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value
