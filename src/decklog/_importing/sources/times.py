"""Times as exports spell them, and as the programs that they pass through spell them again."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from decklog._importing.sources.records import Damaged, quoted

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_SECOND = 1e11  # The year 5138. A larger number counts milliseconds, microseconds or nanoseconds.
_LONGEST = 80
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e\+?\d+)?", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?P<day>.+?)(?:(?:,? at |,? |T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DECORATION = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|[-/.,]", re.IGNORECASE)


def moment(value: object) -> datetime | None:
    """The time in UTC, or `None` if there is none. One without a zone is UTC."""
    text = " ".join(value.split()) if isinstance(value, str) else str(value)
    if value is None or not text:
        return None
    if len(text) <= _LONGEST:
        with suppress(ValueError, OverflowError):
            if _NUMBER.fullmatch(text) and not re.fullmatch(r"(19|20)\d{6}", text):
                return _counted(float(text))
            found = _spelled(text)
            return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    raise Damaged(f"{quoted(value)} is not a time such as 2026-03-01T09:30:00Z")


def _counted(number: float) -> datetime | None:
    scale = next((scale for scale in (1, 1e3, 1e6) if number < _LAST_SECOND * scale), 1e9)
    return _EPOCH + timedelta(seconds=number / scale) if number else None


def _spelled(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if (parts := _CLOCK.fullmatch(text)) is None:
        raise ValueError(text)
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    return datetime.fromisoformat(f"{_day(parts['day'])}T{hour:02}{parts['rest'] or ''}{parts['offset'] or ''}")


def _day(text: str) -> str:
    plain = " ".join(_DECORATION.sub(" ", text).split())
    readings = set()
    for form in _DAYS:
        with suppress(ValueError):
            readings.add(datetime.strptime(plain, form).date().isoformat())
    if len(readings) > 1 and "." not in text:
        raise Damaged(f"the date {text!r} could be {' or '.join(sorted(readings))}, so write it as one of those")
    if len(readings) > 1:  # Nobody who writes a date with dots puts the month first.
        return datetime.strptime(plain, "%d %m %Y").date().isoformat()
    if not readings:
        raise ValueError(text)
    return readings.pop()
