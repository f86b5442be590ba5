"""Converts records and errors to JSON values."""

import dataclasses
from datetime import datetime
from typing import Any

from decklog._storage import Listing
from decklog.errors import DecklogError


def serialize(value: Any) -> Any:
    """Convert a record to an object, a listing to `items` and `omitted`, and a time to ISO 8601 text."""
    if isinstance(value, Listing):
        return {"items": [serialize(item) for item in value], "omitted": value.omitted}
    if isinstance(value, tuple):
        return [serialize(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return _public({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    return value


def serialize_error(error: DecklogError) -> dict[str, Any]:
    """Include the error's attributes, such as the `result` of a run that is already done."""
    return {**_public(vars(error)), "code": error.code, "message": str(error)}


def _public(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        name: [serialize(item) for item in value] if isinstance(value, list) else serialize(value)
        for name, value in attributes.items()
        if not name.startswith("_")
    }
