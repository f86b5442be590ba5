"""Turns the name of a time zone into the zone, and a bare date into that zone's day."""

import os
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TYPE_CHECKING

from decklog._storage import values
from decklog.errors import InvalidInput

if TYPE_CHECKING:  # Most processes name no zone, and never load the module.
    from zoneinfo import ZoneInfo

_MAX_NAME_CHARACTERS = 100  # The longest real name has about 40.
_WHOLE_WEEK = re.compile(r"\d{4}-?W\d\d")


def parse_zone(name: object, what: str = "`zone`") -> "ZoneInfo":
    """Return the zone with this IANA name. `what` tells the reader of an error where the name was given."""
    from zoneinfo import ZoneInfo

    if isinstance(name, ZoneInfo):
        return name
    if isinstance(name, str) and len(name) <= _MAX_NAME_CHARACTERS:
        try:
            return ZoneInfo(name)
        except (LookupError, ValueError, OSError):
            pass
    raise InvalidInput(f"{what} is {values.excerpt(repr(name), 60)}, which is not a known time zone. {_advice(name)}")


def store_zone(name: object) -> tzinfo:
    """Resolve `decklog.open(zone=)`."""
    if name is not None:
        return parse_zone(name)
    return parse_zone(setting, "$DECKLOG_ZONE") if (setting := os.environ.get("DECKLOG_ZONE")) else UTC


def first_moment(value: object, what: str, zone: tzinfo) -> int:
    """Convert a time to microseconds since 1970. A bare date gives the start of that day in the zone."""
    days = _bare_days(value)
    return values.parse_timestamp(value, what) if days is None else _moment(days[0], time.min, zone)


def last_moment(value: object, what: str, zone: tzinfo) -> int:
    """Convert a time to microseconds since 1970. A bare date gives the end of that day in the zone."""
    if (days := _bare_days(value)) is None:
        return values.parse_timestamp(value, what)
    if days[1] == date.max:
        return _moment(date.max, time.max, UTC)
    return _moment(days[1] + timedelta(1), time.min, zone) - 1  # A day's last hour may come twice, or not at all.


def local_time(moment: datetime, zone: tzinfo) -> datetime:
    """A moment at the very edge of the calendar stays as it is."""
    try:
        return moment.astimezone(zone)
    except OverflowError:
        return moment


def _bare_days(value: object) -> tuple[date, date] | None:
    """Return the first and last day of a date without a time, which ISO 8601 also lets be a week."""
    if not isinstance(value, str):
        return (value, value) if isinstance(value, date) and not isinstance(value, datetime) else None
    try:
        first = date.fromisoformat(value.strip())
        return first, first + timedelta(6 if _WHOLE_WEEK.fullmatch(value.strip()) else 0)
    except (ValueError, OverflowError):
        return None


def _moment(day: date, at: time, zone: tzinfo) -> int:
    try:
        return values.parse_timestamp(datetime.combine(day, at, zone), "date")
    except InvalidInput:  # East of Greenwich, the first day of year 1 begins before any time that can be stored.
        return values.parse_timestamp(datetime.min, "date")


def _advice(name: object) -> str:
    import difflib
    from zoneinfo import available_timezones

    known = sorted(available_timezones())
    if not known:
        return "This machine has no time zone database. Install one with: pip install tzdata"
    spellings = {spelling.lower(): zone for zone in known for spelling in (zone, zone.rpartition("/")[2])}
    typed = name[:_MAX_NAME_CHARACTERS].strip().lower().replace(" ", "_") if isinstance(name, str) else ""
    # An offset gets no suggestion, since the sign in a name such as Etc/GMT+9 is the reverse of the usual one.
    close = [] if any(map(str.isdigit, typed)) else difflib.get_close_matches(typed, spellings, n=1, cutoff=0.8)
    suggestion = f"Did you mean {spellings[close[0]]!r}? " if close else ""
    return f"{suggestion}Use an IANA name, such as 'Europe/Berlin', 'Asia/Tokyo' or 'UTC'."
