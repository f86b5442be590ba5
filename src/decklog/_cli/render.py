"""Prints records as text or JSON. Stored text is escaped, so that it cannot control the terminal."""

import dataclasses
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Any

import click

from decklog._storage import zones
from decklog._waits.records import Wait

if TYPE_CHECKING:
    from decklog._memory.memories import Memory

# Control characters, line separators, the marks that reorder text on screen, and surrogates, which cannot be printed.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape(text: str) -> str:
    return _UNSAFE_CHARACTERS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def line(text: str = "", *, err: bool = False) -> None:
    click.echo(escape(text), err=err)


def warn(message: str) -> None:
    line(f"decklog: {message}", err=True)


def paragraph(text: str, *, err: bool = False) -> None:
    """Print text with its line breaks kept."""
    for part in text.removesuffix("\n").split("\n"):
        line(part, err=err)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], zone: tzinfo = UTC) -> None:
    """Print aligned columns. Nothing is cut or wrapped, so keys can be copied and searched for."""
    cells = [list(header), *([_cell(value, zone) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def note_omitted(omitted: int) -> None:
    if omitted:
        line(f"{omitted:,} more not shown. Raise --limit to see them.", err=True)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, default=_to_json_type))


def public_fields(record: Any) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(record))
    return {name: getattr(record, name) for name in names if not name.startswith("_")}


def json_text(stored: object) -> str:
    return json.dumps(stored, ensure_ascii=False)


def timestamp(moment: datetime, zone: tzinfo = UTC) -> str:
    local = zones.local_time(moment, zone)
    return local.isoformat(" ", "seconds") if local.utcoffset() else f"{local:%Y-%m-%d %H:%M:%S}Z"


def waits(awaited: Sequence[Wait], due_at: datetime | None, zone: tzinfo = UTC) -> str | None:
    """What a run waits for and until when, to follow the words "waits for"."""
    if not awaited:
        return None if due_at is None else f"a worker, from {timestamp(due_at, zone)}"
    return ", or ".join(f"{wait}, until {timestamp(wait.until, zone)}" if wait.until else str(wait) for wait in awaited)


def changed_files(memory: "Memory") -> list[str]:
    return [f"{path!r} {'is gone' if path in memory.gone else 'has changed'}" for path in memory.changed]


def shell_quote(word: str) -> str:
    """Quote a word for a shell, in a form that `escape` leaves unchanged."""
    if not _UNSAFE_CHARACTERS.search(word):
        return shlex.quote(word)
    raw = word.encode(errors="surrogateescape")
    spelled = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\!" else f"\\{byte:03o}" for byte in raw)
    return f"$'{''.join(spelled)}'"


def _cell(value: object, zone: tzinfo) -> str:
    if isinstance(value, datetime):
        return timestamp(value, zone)
    return "-" if value is None else escape(str(value))


def _to_json_type(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else public_fields(value)
