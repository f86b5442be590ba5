"""Formats stored values as plain text, which the templates then escape."""

import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import urlencode

from markupsafe import Markup

from decklog._server.security import CONSOLE
from decklog._storage import values

T = TypeVar("T")

LISTED = 20
"""A question lists this many things, and counts the rest."""

_MAX_INDENTED_LENGTH = 20_000  # Indenting a large, deep value could make it a hundred times larger.


# Control, direction and tag characters can make text read as something else.
_DECEPTIVE = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_NOT_ASCII = re.compile(r"[^\n -~]")
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def link(page: str = "", owner: Any = None, /, **query: object) -> str:
    """Build a console URL. `owner` is anything with an `agent` and a `subject`.

    Names go in the query, for forms too: a path cannot hold every name, and a browser rewrites a field's line breaks.
    """
    if owner is not None:
        query = {"agent": owner.agent, "subject": owner.subject, **query}
    given = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
    return f"{CONSOLE}{'/' if page else ''}{page}{'?' if given else ''}{given}"


def escape_deceptive(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _DECEPTIVE.sub(lambda found: _escape(found[0]), value)
    return value


def as_json(value: object) -> str:
    """Invisible characters are escaped, since a person approves what they see."""
    text = json.dumps(value, ensure_ascii=False)
    if 60 < len(text) <= _MAX_INDENTED_LENGTH:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    return _NOT_ASCII.sub(lambda found: found[0] if found[0].isprintable() else _escape(found[0]), text)


def amount(args: str | None, spends: Mapping[str, int]) -> str:
    """Say in a few words what an effect would send. Numbers come first, so that long texts never hide an amount."""
    named = sorted(json.loads(args or "{}").items(), key=lambda item: not isinstance(item[1], int | float))
    words = [
        f"{as_json(name)[1:-1]} {values.excerpt(' '.join(as_json(value).split()), 60)}" for name, value in named[:6]
    ]
    said = ", ".join(words) + (" and more" if named[6:] else "") if words else "no arguments"
    spent = " and ".join(f"{count:,} of {name}" for name, count in spends.items())
    return f"{said} (spending {spent})" if spent else said


def command(line: str, store: str | None) -> str:
    """Add --store to a command line, after its verb, since a key that follows "--" must stay last."""
    verb = 3 if line.startswith("decklog token ") else 2
    words = line.split(" ", verb)
    return line if store is None else " ".join([*words[:verb], "--store", shlex.quote(store), *words[verb:]])


def cut_list(things: Sequence[T], line: Callable[[T], str] = str) -> list[str]:
    more = [f"And {len(things) - LISTED:,} more."] if len(things) > LISTED else []
    return [*map(line, things[:LISTED]), *more]


def stamp(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def duration(length: timedelta) -> str:
    seconds = max(0.0, length.total_seconds())
    for unit, size in _UNITS:
        if seconds >= 2 * size or (size == 1 and seconds >= 1):
            return f"{int(seconds / size):,} {unit}"
    return f"{int(seconds * 1000)} ms"


def ago(moment: datetime, now: datetime) -> str:
    passed = now - moment
    if abs(passed) > timedelta(days=30):
        return f"{moment.day} {moment:%b %Y}"
    if abs(passed) < timedelta(seconds=5):
        return "just now"
    return f"{duration(passed)} ago" if moment < now else f"in {duration(-passed)}"


def pluralize(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or f'{one}s'}"


def humanize(name: str) -> str:
    return name.replace("_", " ").replace(".", " ").capitalize()


def _escape(character: str) -> str:
    return json.dumps(character)[1:-1] if character != "\x7f" else "\\u007f"
