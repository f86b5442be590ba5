"""Checks and converts what may be stored: names, text, JSON, durations and times. Bad input raises `InvalidInput`."""

import dataclasses
import enum
import hashlib
import json
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, TypeAlias, overload

from decklog.errors import InvalidInput

Duration: TypeAlias = float | timedelta

# Times and durations are integer microseconds, on both databases.
SECOND = 1_000_000
DAY = 86_400 * SECOND

MAX_NAME_BYTES = 512
MAX_REASON_BYTES = 16 * 1024
MAX_VALUE_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 100
MAX_DURATION = 1000 * 365 * DAY  # Any sum of a time and a duration still makes a datetime.

_SCALARS = frozenset({str, int, float, bool, type(None)})
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_NON_STRING_KEY = re.compile(r'[{,]"(?:-?[0-9][0-9.e+-]*|true|false|null)":')


def check_text(value: object, what: str, *, limit: int) -> str:
    """Check that the text is not blank and fits in `limit` bytes, and return it unchanged."""
    if not isinstance(value, str):
        raise InvalidInput(f"The {what} must be a string, not {type(value).__name__}. Pass it as text.")
    if not value or value.isspace():
        raise InvalidInput(f"The {what} is blank. Pass one that has at least one visible character.")
    if "\0" in value:
        raise InvalidInput(f"The {what} contains a NUL character. Remove it, or encode binary data as base64.")
    _check_encoded_size(value, what, limit)
    return value


def check_name(value: object, what: str) -> str:
    return check_text(value, what, limit=MAX_NAME_BYTES)


def check_names(value: object, what: str) -> tuple[str, ...]:
    """A bare string is refused, since it would be read letter by letter."""
    if type(value) is tuple and not value:
        return ()
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise InvalidInput(f"`{what}` must be a list of names, not {type(value).__name__}. Write {what}=[...].")
    return tuple(check_name(item, f"name in `{what}`") for item in value)


def check_reason(value: object) -> str | None:
    return None if value is None else check_text(value, "reason", limit=MAX_REASON_BYTES)


def check_choice(value: object, what: str, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InvalidInput(f"Unknown {what} {excerpt(repr(value))}. Use one of: {', '.join(allowed)}.")
    return value


def check_flag(value: object, what: str) -> bool:
    """Only a real bool is accepted, because the string "false" is truthy."""
    if not isinstance(value, bool):
        raise InvalidInput(f"`{what}` must be True or False, not {excerpt(repr(value))}.")
    return value


def check_count(value: object, what: str, *, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value < 2**62:
        raise InvalidInput(f"`{what}` must be a whole number, {least} or more, not {excerpt(repr(value))}.")
    return value


def parse_duration(value: object, what: str, *, zero: bool = False) -> int:
    """Convert seconds or a `timedelta` to microseconds."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise InvalidInput(f"`{what}` must be seconds or a timedelta, not {type(value).__name__}.")
    if not (0 if zero else 1) <= seconds * SECOND <= MAX_DURATION:
        least = "zero or more" if zero else "more than zero"
        raise InvalidInput(f"`{what}` is {seconds} seconds. Pass {least}, and at most a thousand years.")
    return round(seconds * SECOND)


def parse_timestamp(value: object, what: str) -> int:
    """Convert a datetime or ISO 8601 text to microseconds since 1970. A naive time is UTC."""
    try:
        parsed = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if isinstance(parsed, datetime):
            aware = parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
            return (aware - _EPOCH) // _MICROSECOND
    except (ValueError, OverflowError):
        pass
    raise InvalidInput(
        f"`{what}` is {excerpt(repr(value))}. Pass a datetime, or ISO 8601 text such as 2026-03-01T09:30:00Z."
    )


def parse_zoned_timestamp(value: object, what: str) -> int:
    """Convert a time at which something is to happen. It must name its zone, since a guess could be hours off."""
    micros = parse_timestamp(value, what)
    given = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    if isinstance(given, datetime) and given.utcoffset() is None:
        raise InvalidInput(
            f"`{what}` is {excerpt(str(value))}, which has no time zone. Pass a datetime with a `tzinfo`, or text that "
            "ends in Z or an offset, such as 2026-03-01T09:30:00+01:00."
        )
    return micros


@overload
def to_datetime(micros: int) -> datetime: ...
@overload
def to_datetime(micros: int | None) -> datetime | None: ...
def to_datetime(micros: int | None) -> datetime | None:
    return None if micros is None else _EPOCH + timedelta(microseconds=micros)


def format_time(micros: int) -> str:
    return f"{to_datetime(micros):%Y-%m-%d %H:%M:%S} UTC"


def to_json(value: object, what: str) -> str:
    try:
        encoded = _ENCODER.encode(value)
        if _NON_STRING_KEY.search(encoded):
            json.loads(encoded, object_pairs_hook=_refuse_equal_keys)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(
            f"The {what} cannot be stored as JSON ({error}). Use dicts, lists, strings, finite numbers, booleans "
            "and None."
        ) from None
    _check_encoded_size(encoded, what, MAX_VALUE_BYTES)
    if len(encoded) > MAX_DEPTH and encoded.count("[") + encoded.count("{") > MAX_DEPTH and _is_too_deep(value):
        raise InvalidInput(f"The {what} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    return encoded


def result_to_json(value: object, what: str) -> str:
    return to_json(to_plain_data(value, what), what)


def to_plain_data(value: object, what: str) -> Any:
    """Convert models, dataclasses, dates and the like to JSON types, and leave other types alone."""
    try:
        return _to_plain_data(value)
    except RecursionError:
        return value  # Storing it reports how deep it is.
    except Exception as error:
        cause = excerpt(f"{type(error).__name__}: {safe_text(error)}")
        raise InvalidInput(f"The {what} cannot be converted to JSON ({cause}). Use plain data instead.") from error


def from_json(encoded: str | None) -> Any:
    return None if encoded is None else json.loads(encoded)


def canonical_json(encoded: str) -> str:
    """Spell equal JSON values alike: key order does not count, 1 is 1.0, and neither is `true`."""
    return json.dumps(json.loads(encoded, parse_float=_whole_if_possible), sort_keys=True)


def digest(*parts: str) -> str:
    """Hash the parts to 128 bits. None may contain a NUL."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def new_id() -> str:
    """Ids are random, so they reveal nothing about order or other scopes."""
    return os.urandom(12).hex()


def excerpt(value: str, limit: int = 200) -> str:
    """Shorten and clean any string, so that it can be stored or quoted."""
    cut = value if len(value) <= limit else value[: limit - 1] + "…"
    return cut.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def safe_text(value: object, convert: Callable[[object], str] = str) -> str:
    """Convert a user's value to text, even if its `__str__` or `__repr__` is broken."""
    try:
        return convert(value)
    except Exception:
        return "(its text could not be read)"


def is_instance(value: object, module: str, class_name: str) -> bool:
    """Test for an instance without importing the class's module."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def _refuse_equal_keys(pairs: list[tuple[str, Any]]) -> None:
    """JSON has only text keys, so of 1 and "1" one value would be lost."""
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise ValueError(f"two keys of one dict are both written as {excerpt(key, 50)!r}")
        seen.add(key)


def _check_encoded_size(value: str, what: str, limit: int) -> None:
    try:
        too_large = len(value) > limit or (not value.isascii() and len(value.encode()) > limit)
    except UnicodeEncodeError:
        raise InvalidInput(
            f"The {what} contains a lone surrogate, so it is not valid Unicode. Decode its source as UTF-8, with "
            "errors='replace' if need be."
        ) from None
    if too_large:
        raise InvalidInput(
            f"The {what} is too large: the limit is {limit:,} bytes. Shorten it, or keep it elsewhere and store a "
            "reference."
        )


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def _whole_if_possible(literal: str) -> float:
    number = float(literal)
    return int(number) if number.is_integer() else number


def _to_plain_data(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict):
        converted = {
            _to_plain_data(key) if isinstance(key, enum.Enum) else key: _to_plain_data(item)
            for key, item in value.items()
        }
        if len(converted) < len(value):
            raise ValueError("two keys of a dict have the same value")
        return converted
    if isinstance(value, list | tuple):
        return [_to_plain_data(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_to_plain_data, value), key=repr)  # Another process would go through it in another order.
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, enum.Enum):
        return _to_plain_data(value.value)
    if isinstance(value, date | time):
        return value.isoformat()
    if is_instance(value, "decimal", "Decimal"):
        digits = str(value)
        return digits.rstrip("0").rstrip(".") if "." in digits and "E" not in digits else digits
    if is_instance(value, "uuid", "UUID") or is_instance(value, "pathlib", "PurePath"):
        return str(value)
    if isinstance(value, type) or type(value).__module__.startswith(("decklog.", "langgraph.")):
        return value  # Objects such as Pending and Command mean more than their fields.
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: _to_plain_data(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def fold_name(name: str) -> str:
    """Drop the case, accents and extra spaces, which a person who looks for a name does not type."""
    letters = unicodedata.normalize("NFKD", name.casefold()).replace("\u0131", "i")
    return " ".join("".join(each for each in letters if not unicodedata.combining(each)).casefold().split())
