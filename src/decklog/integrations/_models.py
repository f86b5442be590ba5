"""Pydantic models and dataclasses in a tool's arguments: which parts may differ, and how stored ones are put back."""

import dataclasses
import json
import typing
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from decklog._storage import plain, values
from decklog._work.arguments import Path
from decklog.errors import InvalidInput

Leeway: TypeAlias = Literal["varying", "defaulted", "decimals"]
"""The part of a `Tolerance` in which a path belongs."""


def leeways(value: Any, path: Path) -> Iterator[tuple[Leeway, Path]]:
    """The parts of an argument that are decimals, are at their defaults, or were generated for this call."""
    if plain.is_instance(value, "decimal", "Decimal"):
        yield "decimals", path
    elif len(path) <= values.MAX_DEPTH:
        for name, part in _parts(value):
            inner = path if _is_root(value, name) else (*path, name)
            if _is_generated(value, name):
                yield "varying", inner
            elif _has_default(value, name, part):
                yield "defaulted", inner
            yield from leeways(part, inner)


def with_stored_ids(value: Any, stored: Any) -> Any:
    """The argument with each generated field as it is stored, since that is what was approved or sent before."""
    changes: dict[Any, Any] = {}
    by_name = dict(_parts(stored))
    for name, part in _parts(value):
        if _is_root(value, name):
            earlier = stored
        elif name in by_name:
            earlier = by_name[name]
        else:
            continue
        if _is_generated(value, name):
            changes[name] = _validated(type(value).model_fields[name].annotation, earlier)
        elif (replaced := with_stored_ids(part, earlier)) is not part:
            changes[name] = replaced
    return _replaced(value, changes) if changes else value


def rebuilt(value: Any, hint: Any, stored: Any) -> Any:
    """A stored argument as the function expects it: a model if this call's value or the annotation is one."""
    if is_model(value) and (stored is not None or _is_root(value, "root")):
        return _validated(type(value), stored)
    if isinstance(stored, dict) and not isinstance(value, dict) and any(map(is_model, (hint, *typing.get_args(hint)))):
        return _validated(hint, stored)
    return stored


def is_model(value_or_class: Any) -> bool:
    return hasattr(value_or_class, "model_validate_json")


def is_same(value: Any, default: Any) -> bool:
    try:
        return (
            value is default or len({values.canonical(plain.to_json(each, "value")) for each in (value, default)}) == 1
        )
    except InvalidInput:
        return False


def _parts(value: Any) -> Iterator[tuple[str | int, Any]]:
    if isinstance(value, dict):
        yield from ((key, item) for key, item in value.items() if isinstance(key, str))
    elif isinstance(value, list | tuple):
        yield from enumerate(value)
    elif isinstance(value, type):
        return
    elif is_model(value):
        yield from ((name, getattr(value, name)) for name in type(value).model_fields)
    elif dataclasses.is_dataclass(value):
        yield from ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))


def _is_root(owner: Any, name: str | int) -> bool:
    """A `RootModel` is written as its one field, with nothing around it."""
    return name == "root" and plain.is_instance(owner, "pydantic", "RootModel")


def _is_generated(owner: Any, name: str | int) -> bool:
    """Whether a model's `default_factory` made the field, as with a fresh id. An empty list is only a default."""
    if not is_model(owner) or name in owner.model_fields_set:
        return False
    return type(owner).model_fields[name].default_factory is not None and bool(getattr(owner, str(name)))


def _has_default(owner: Any, name: str | int, part: Any) -> bool:
    if is_model(owner):
        field = type(owner).model_fields[name]
        if name not in owner.model_fields_set:
            return True
    elif dataclasses.is_dataclass(owner):
        field = owner.__dataclass_fields__[str(name)]
    else:
        return False
    if field.default_factory in (list, dict, set, tuple):
        return not part
    return is_same(part, field.default)


def _validated(hint: Any, stored: Any) -> Any:
    import pydantic  # The caller's model has loaded it already.

    try:
        return pydantic.TypeAdapter(hint).validate_json(json.dumps(stored), by_name=True)
    except (ValueError, TypeError) as error:
        raise InvalidInput(
            f"The stored arguments no longer fit the tool's types ({values.excerpt(str(error))}). Put the types back, "
            "or drop the effect and call it again."
        ) from error


def _replaced(value: Any, changes: dict[Any, Any]) -> Any:
    if isinstance(value, dict):
        return {**value, **changes}
    if isinstance(value, list | tuple):
        items = [changes.get(place, item) for place, item in enumerate(value)]
        return getattr(type(value), "_make", type(value))(items)
    return value.model_copy(update=changes) if is_model(value) else dataclasses.replace(value, **changes)
