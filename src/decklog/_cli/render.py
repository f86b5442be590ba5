"""Prints records as text or JSON. Stored text is escaped, so that it cannot control the terminal."""

import dataclasses
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click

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


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Nothing is cut or wrapped, so keys can be copied and searched for."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def listing(name: str, scope: str, header: Sequence[str], rows: Sequence[Sequence[object]], omitted: int) -> None:
    if rows:
        table(header, rows)
    elif not omitted:
        line(f"No {name} found in {scope}. Choose a scope with --agent and --subject.", err=True)
    note_omitted(omitted)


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


def timestamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}Z"


def shell_quote(word: str) -> str:
    """Quote a word for a shell, in a form that `escape` leaves unchanged."""
    if not _UNSAFE_CHARACTERS.search(word):
        return shlex.quote(word)
    raw = word.encode(errors="surrogateescape")
    spelled = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\!" else f"\\{byte:03o}" for byte in raw)
    return f"$'{''.join(spelled)}'"


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return timestamp(value)
    return "-" if value is None else escape(str(value))


def _to_json_type(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else public_fields(value)
