"""Defines the items that sources yield, and makes them storable so that none is refused mid-import."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeAlias, TypeVar

from decklog._storage import values

T = TypeVar("T")
Record: TypeAlias = dict[str, Any]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_JSON_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}
_MAX_FACT_BYTES = 64 * 1024
_NAME_PREFIX_LENGTH = 100  # This many characters fit beside the hash, even at four bytes each.

EMPTY = "empty conversation"
NO_TEXT = "message without text"
OFF_BRANCH = "message on an abandoned branch"
HIDDEN = "hidden or system message"
REASONING = "reasoning"
TOOL = "tool call or result"
REPEATED = "repeated id"
UNKNOWN = "record of another kind"


@dataclass(frozen=True)
class Message:
    conversation: str
    id: str
    speaker: str
    text: str
    at: datetime | None
    forkable: bool = False
    """Whether another conversation may hold a copy of it, under the same id."""


@dataclass(frozen=True)
class Fact:
    text: str
    system: str
    id: str | None = None
    """The source's id stays the same when the text changes."""
    about: str | None = None
    at: datetime | None = None
    agent: str | None = None
    subject: str | None = None
    expires_at: datetime | None = None


@dataclass(frozen=True)
class Skipped:
    reason: str
    count: int = 1


@dataclass(frozen=True)
class Notice:
    """A notice warns the user without stopping the import."""

    text: str


Item: TypeAlias = Message | Fact | Skipped | Notice

REPAIRED = Notice("Some text had a NUL or half of a character, which is stored as U+FFFD.")
_SPLIT = Notice("Some text was too long for one message or memory, and is stored in several parts.")


class MalformedInput(Exception):
    """The message gives the cause, and the caller adds the location."""


def field(record: Record, key: str, kind: type[T]) -> T:
    """Return the value under the key, or an empty one if it is missing or null."""
    if (value := record.get(key)) is None:
        return kind()
    if not isinstance(value, kind):
        raise MalformedInput(f"`{values.excerpt(key, 60)}` is {describe(value)}, where {_JSON_NAMES[kind]} belongs")
    return value


def keyword(record: Record, key: str) -> str:
    """Return a role or type in lower case, or "" if it is not text."""
    value = record.get(key)
    return value.strip().lower() if isinstance(value, str) else ""


def flag(record: Record, key: str) -> bool:
    value = record.get(key)
    return value.strip().lower() in ("true", "yes", "1") if isinstance(value, str) else bool(value)


def describe(value: object) -> str:
    return _JSON_NAMES[type(value)] if isinstance(value, dict | list) else values.excerpt(repr(value), 60)


def to_name(value: object) -> str | None:
    """Return a storable id or name, or `None` for a blank one. Distinct values stay distinct."""
    if isinstance(value, dict | list):
        raise MalformedInput(f"an id or a name is {describe(value)}, where text belongs")
    if value is None or not (given := str(value)).strip():
        return None
    if not _UNSTORABLE.search(given) and len(given.encode()) <= values.MAX_NAME_BYTES:
        return given
    return f"{_make_storable(given[:_NAME_PREFIX_LENGTH])}~{content_id(given)}"


def content_id(*parts: object) -> str:
    return values.digest(*map(ascii, parts))


def split_message(
    conversation: str, message_id: str, speaker: str, text: str, at: datetime | None, *, forkable: bool = False
) -> Iterator[Item]:
    for number, part in enumerate((yield from _split_text(text, values.MAX_VALUE_BYTES))):
        yield Message(conversation, _part_id(message_id, number), speaker, part, at, forkable)


def split_fact(whole: Fact) -> Iterator[Item]:
    for number, part in enumerate((yield from _split_text(whole.text, _MAX_FACT_BYTES))):
        yield replace(whole, text=part, id=whole.id and _part_id(whole.id, number))


def _split_text(text: str, limit: int) -> Generator[Notice, None, list[str]]:
    if (repaired := _make_storable(text)) != text:
        yield REPAIRED
    if len(repaired.encode()) <= limit:
        return [repaired]
    yield _SPLIT
    step = limit if repaired.isascii() else limit // 4
    return [part for start in range(0, len(repaired), step) if not (part := repaired[start : start + step]).isspace()]


def _part_id(first: str, number: int) -> str:
    return content_id(first, number) if number else first


def _make_storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)
