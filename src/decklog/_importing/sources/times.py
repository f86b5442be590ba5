"""Parses times as exports write them, and as other programs rewrite them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from decklog._importing.sources.records import MalformedInput, describe

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_SECOND = 1e11  # This is the year 5138. A larger number counts milliseconds, microseconds or nanoseconds.
_MAX_LENGTH = 80
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e\+?\d+)?", re.IGNORECASE)
_DATE_TIME = re.compile(
    r"(?P<day>.+?)(?:(?:,? at |,? |T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DECORATION = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|[-/.,]", re.IGNORECASE)


class AmbiguousDate(MalformedInput):
    """The day and the month can be read either way round."""


def parse_time(value: object) -> datetime | None:
    """Return the time in UTC, or `None` if it is blank. A missing zone means UTC."""
    text = " ".join(value.split()) if isinstance(value, str) else str(value)
    if value is None or not text:
        return None
    if len(text) <= _MAX_LENGTH:
        with suppress(ValueError, OverflowError):
            if _NUMBER.fullmatch(text) and not re.fullmatch(r"(19|20)\d{6}", text):
                return _from_epoch(float(text))
            found = _from_text(text)
            return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    raise MalformedInput(f"{describe(value)} is not a time such as 2026-03-01T09:30:00Z")


def _from_epoch(number: float) -> datetime | None:
    scale = next((scale for scale in (1, 1e3, 1e6) if number < _LAST_SECOND * scale), 1e9)
    return _EPOCH + timedelta(seconds=number / scale) if number else None


def _from_text(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if (parts := _DATE_TIME.fullmatch(text)) is None:
        raise ValueError(text)
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    return datetime.fromisoformat(f"{_parse_date(parts['day'])}T{hour:02}{parts['rest'] or ''}{parts['offset'] or ''}")


def _parse_date(text: str) -> str:
    plain = " ".join(_DECORATION.sub(" ", text).split())
    candidates = set()
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            candidates.add(datetime.strptime(plain, date_format).date().isoformat())
    if len(candidates) > 1 and "." not in text:
        raise AmbiguousDate(
            f"the date {text!r} could be {' or '.join(sorted(candidates))}, so write it as one of those"
        )
    if len(candidates) > 1:  # Nobody who writes a date with dots puts the month first.
        return datetime.strptime(plain, "%d %m %Y").date().isoformat()
    if not candidates:
        raise ValueError(text)
    return candidates.pop()
