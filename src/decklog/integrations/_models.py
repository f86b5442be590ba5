"""Finds which parts of a model or dataclass argument may differ between calls, and restores stored parts."""

import dataclasses
import json
import typing
from collections.abc import Iterator
from datetime import date, time
from typing import Any, Literal, NamedTuple, TypeAlias
from uuid import UUID

from decklog._effects.arguments import Path
from decklog._storage import values
from decklog.errors import InvalidInput

ToleranceKind: TypeAlias = Literal["varying", "defaulted", "decimals"]
"""A field of `Tolerance`."""

# A list or a model may have been filled in place since its factory made it, so only these count as generated.
_IMMUTABLE = (UUID, str, int, float, date, time)


class _Part(NamedTuple):
    """An item of a container, or a field of a model or dataclass, that the JSON has."""

    name: Any
    value: Any
    relative_path: Path
    """The path from the parent's JSON. It is empty for a `RootModel`, which is written as its one field."""
    as_json: Any


def tolerated_paths(value: Any, as_json: Any, hint: Any, path: Path) -> Iterator[tuple[ToleranceKind, Path]]:
    """Yield the parts that are decimals, are at their defaults, or were generated for this call."""
    if type(value) in (str, int, float, bool):
        return
    if values.is_instance(value, "decimal", "Decimal"):
        yield "decimals", path
    # Where several classes are allowed, a field that the stored one lacks may mean that this is another class.
    is_the_only_class = set(_classes_in(hint)) <= {type(value)}
    for part in _parts(value, as_json):
        part_path, field = (*path, *part.relative_path), _field(value, part.name)
        if field is not None and is_the_only_class and part.relative_path:
            if _is_generated(value, part):
                yield "varying", part_path
            elif _is_default(field, part.value):
                yield "defaulted", part_path
        part_hint = hint if field is None else getattr(field, "annotation", None) or getattr(field, "type", None)
        yield from tolerated_paths(part.value, part.as_json, part_hint, part_path)


def with_stored_ids(value: Any, as_json: Any, stored: Any) -> Any:
    """Give each generated field its stored value, since that is what was approved or sent before."""
    changes = {}
    for part in _parts(value, as_json):
        if part.relative_path and not _has_key(stored, part.relative_path[0]):
            continue
        stored_part = stored[part.relative_path[0]] if part.relative_path else stored
        if stored_part == part.as_json:
            continue
        if _is_generated(value, part):
            changes[part.name] = _validate(_field(value, part.name).annotation, stored_part)
        elif (replaced := with_stored_ids(part.value, part.as_json, stored_part)) is not part.value:
            changes[part.name] = replaced
    return _copy_with(value, changes) if changes else value


def rebuild(value: Any, hint: Any, stored: Any) -> Any:
    """Turn stored JSON back into a model, if the annotation or this call's value is one."""
    if any(map(is_model, _classes_in(hint))) and not isinstance(value, dict) and not isinstance(stored, str | None):
        return _validate(hint if len(set(_classes_in(hint))) > 1 or not is_model(value) else type(value), stored)
    if is_model(value) and (isinstance(stored, dict) or values.is_instance(value, "pydantic", "RootModel")):
        return _validate(type(value), stored)
    return stored


def is_model(value_or_class: Any) -> bool:
    return hasattr(value_or_class, "model_validate_json")


def is_same(value: Any, other: Any) -> bool:
    if type(value) is type(other) and type(value) in (str, int):
        return bool(value == other)
    try:
        return value is other or _canonical(value) == _canonical(other)
    except InvalidInput:
        return False


def _canonical(value: Any) -> str:
    return values.canonical_json(values.result_to_json(value, "value"))


def _parts(value: Any, as_json: Any) -> Iterator[_Part]:
    """Yield only parts that the JSON has, since hidden fields may lead back to their parent."""
    if values.is_instance(value, "pydantic", "RootModel"):
        yield _Part("root", value.root, (), as_json)
    elif isinstance(value, dict | list | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if _has_key(as_json, name):
                yield _Part(name, item, (name,), as_json[name])
    else:
        for name, field in _fields(value).items():
            key = name if _has_key(as_json, name) else getattr(field, "serialization_alias", None)
            if key is not None and _has_key(as_json, key):
                yield _Part(name, getattr(value, name), (key,), as_json[key])


def _has_key(as_json: Any, key: object) -> bool:
    if isinstance(key, str):
        return isinstance(as_json, dict) and key in as_json
    return isinstance(as_json, list) and isinstance(key, int) and key < len(as_json)


def _fields(value: Any) -> dict[str, Any]:
    kind = type(value)
    return dict(kind.model_fields if is_model(kind) else getattr(kind, "__dataclass_fields__", {}))


def _field(owner: Any, name: Any) -> Any:
    return None if isinstance(owner, dict | list | tuple) else _fields(owner)[name]


def _classes_in(hint: Any) -> Iterator[type]:
    """The models and dataclasses that an annotation names."""
    if isinstance(hint, type) and (is_model(hint) or dataclasses.is_dataclass(hint)):
        yield hint
    for part in typing.get_args(hint):
        yield from _classes_in(part)


def _is_generated(owner: Any, part: _Part) -> bool:
    """Whether a model's `default_factory` made the field, as with a fresh id. A dataclass does not record that."""
    if not is_model(owner) or part.name in owner.model_fields_set or not isinstance(part.value, _IMMUTABLE):
        return False
    return _field(owner, part.name).default_factory is not None


def _is_default(field: Any, value: Any) -> bool:
    """Only a factory that is a class, such as `list`, is called to see what it gives. A function may have effects."""
    if isinstance(field.default_factory, type):
        try:
            return is_same(value, field.default_factory())
        except (TypeError, ValueError):
            return False
    return is_same(value, field.default)


def _validate(hint: Any, stored: Any) -> Any:
    import pydantic  # The caller's model has loaded it already.

    try:
        return pydantic.TypeAdapter(hint).validate_json(json.dumps(stored), by_name=True)
    except (ValueError, TypeError) as error:
        raise InvalidInput(
            f"The stored arguments no longer fit the tool's types ({values.excerpt(str(error))}). Put the types back, "
            "or drop the effect and call it again."
        ) from error


def _copy_with(value: Any, changes: dict[Any, Any]) -> Any:
    if isinstance(value, dict):
        return {**value, **changes}
    if isinstance(value, list | tuple):
        items = [changes.get(index, item) for index, item in enumerate(value)]
        return getattr(type(value), "_make", type(value))(items)
    return value.model_copy(update=changes) if is_model(value) else dataclasses.replace(value, **changes)
