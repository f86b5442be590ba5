"""Records and errors as JSON."""

import dataclasses
from datetime import datetime
from typing import Any

from decklog._storage.listing import Listing
from decklog.errors import DecklogError


def plain(value: Any) -> Any:
    """A record as an object, a listing as `items` and `omitted`, and a time as ISO 8601 text."""
    if isinstance(value, Listing):
        return {"items": [plain(item) for item in value], "omitted": value.omitted}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {name: _member(getattr(value, name)) for name in public_fields(type(value))}
    return value


def public_fields(record: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(record) if not field.name.startswith("_")]


def of_error(error: DecklogError) -> dict[str, Any]:
    """Its code and message, and whatever else it carries, such as the `result` of a run that is already done."""
    carried = {name: _member(value) for name, value in vars(error).items() if not name.startswith("_")}
    return {**carried, "code": error.code, "message": str(error)}


def _member(value: Any) -> Any:
    if isinstance(value, list):
        return [plain(item) for item in value]
    return plain(value)
