"""What a source yields. Messages and facts are made fit for the store here, so none is refused half way through."""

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
_NAME_KEPT = 100  # Characters of a name that is cut. With its hash they fit, even at four bytes each.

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


@dataclass(frozen=True)
class Fact:
    text: str
    system: str
    id: str | None = None
    """What its system knows it by, even once the text has changed."""
    about: str | None = None
    at: datetime | None = None
    agent: str | None = None
    subject: str | None = None


@dataclass(frozen=True)
class Skipped:
    reason: str
    count: int = 1


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, though the import goes on."""

    text: str


Item: TypeAlias = Message | Fact | Skipped | Notice

MENDED = Notice("Some text had a NUL or half of a character, which is stored as U+FFFD.")
_DIVIDED = Notice("Some text was too long for one message or memory, and is stored in several parts.")


class Damaged(Exception):
    """The input cannot be read, for the cause given. Whoever walks the file adds the place."""


def field(record: Record, key: str, kind: type[T]) -> T:
    """The value under the key, or an empty one if it is missing or null."""
    if (value := record.get(key)) is None:
        return kind()
    if not isinstance(value, kind):
        raise Damaged(f"`{values.excerpt(key, 60)}` is {quoted(value)}, where {_JSON_NAMES[kind]} belongs")
    return value


def keyword(record: Record, key: str) -> str:
    """A role or a type, in lower case, or nothing if it is not text."""
    value = record.get(key)
    return value.strip().lower() if isinstance(value, str) else ""


def flag(record: Record, key: str) -> bool:
    value = record.get(key)
    return value.strip().lower() in ("true", "yes", "1") if isinstance(value, str) else bool(value)


def quoted(value: object) -> str:
    return _JSON_NAMES[type(value)] if isinstance(value, dict | list) else values.excerpt(repr(value), 60)


def name(value: object) -> str | None:
    """An id or a name as the store takes it, or `None` if there is none. Different ones stay different."""
    if isinstance(value, dict | list):
        raise Damaged(f"an id or a name is {quoted(value)}, where text belongs")
    if value is None or not (given := str(value)).strip():
        return None
    if not _UNSTORABLE.search(given) and len(given.encode()) <= values.MAX_NAME_BYTES:
        return given
    return f"{_storable(given[:_NAME_KEPT])}~{content_id(given)}"


def content_id(*parts: object) -> str:
    """An id for what its source gave none."""
    return values.digest(*map(ascii, parts))


def message(conversation: str, message_id: str, speaker: str, text: str, at: datetime | None) -> Iterator[Item]:
    for number, part in enumerate((yield from _parts(text, values.MAX_VALUE_BYTES))):
        yield Message(conversation, _numbered(message_id, number), speaker, part, at)


def fact(whole: Fact) -> Iterator[Item]:
    for number, part in enumerate((yield from _parts(whole.text, _MAX_FACT_BYTES))):
        yield replace(whole, text=part, id=whole.id and _numbered(whole.id, number))


def _parts(text: str, limit: int) -> Generator[Notice, None, list[str]]:
    if (mended := _storable(text)) != text:
        yield MENDED
    if len(mended.encode()) <= limit:
        return [mended]
    yield _DIVIDED
    step = limit if mended.isascii() else limit // 4
    return [part for start in range(0, len(mended), step) if not (part := mended[start : start + step]).isspace()]


def _numbered(first: str, number: int) -> str:
    return content_id(first, number) if number else first


def _storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)
