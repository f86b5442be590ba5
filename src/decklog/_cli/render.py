"""Records as text for a person, or as JSON for a program. Stored text is never trusted with the terminal."""

import dataclasses
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click

# Control characters, line separators, the marks that reorder text on screen, and surrogates, which cannot be printed.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """The text on one line, with whatever a terminal would obey spelled out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def line(text: str = "", *, err: bool = False) -> None:
    click.echo(escaped(text), err=err)


def paragraph(text: str, *, err: bool = False) -> None:
    """Text whose line breaks are its own layout."""
    for part in text.removesuffix("\n").split("\n"):
        line(part, err=err)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, never cut or wrapped, so that keys can be copied and lines searched."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def left_out(omitted: int) -> None:
    if omitted:
        line(f"{omitted:,} more not shown. Raise --limit to see them.", err=True)


def as_json(document: object) -> None:
    click.echo(json.dumps(document, default=_plain))


def fields(record: Any) -> dict[str, Any]:
    """The public fields of a dataclass."""
    names = (field.name for field in dataclasses.fields(record))
    return {name: getattr(record, name) for name in names if not name.startswith("_")}


def value(stored: object) -> str:
    """A stored value, whole, as JSON."""
    return json.dumps(stored, ensure_ascii=False)


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}Z"


def shell_word(word: str) -> str:
    """Quoted for a shell, in a form that `escaped` leaves alone."""
    if not _UNSAFE.search(word):
        return shlex.quote(word)
    raw = word.encode(errors="surrogateescape")
    spelled = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\!" else f"\\{byte:03o}" for byte in raw)
    return f"$'{''.join(spelled)}'"


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return when(value)
    return "-" if value is None else escaped(str(value))


def _plain(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else fields(value)
