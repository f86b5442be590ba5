"""Reads the `since` and `until` of a list as people type them. Days are those of a search's query."""

import re
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from typing import TypeAlias

from decklog._storage import Address, values, zones
from decklog._storage.extent import Extent
from decklog.errors import InvalidInput

When: TypeAlias = datetime | date | str
_Span: TypeAlias = tuple[int, int]
"""A first and a last microsecond."""

_MAX_CHARACTERS = 100
_UNIT_SECONDS = {
    spelling: seconds
    for spellings, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86_400,
        "w week weeks": 7 * 86_400,
    }.items()
    for spelling in spellings.split()
}
_DURATION = r"(\d{1,12}(?:\.\d{1,6})?) ?([a-z]+)"
_DAY_AND_TIME = r"(?:(.+?),? (?:at )?)?(\d\d?):(\d\d)(?::(\d\d))?"


def parse_extent(scope: Address, all_subjects: object, since: object, until: object, now: int, zone: tzinfo) -> Extent:
    """A day, a week or a month counts in full: from its start for `since`, and to its end for `until`."""
    if values.check_flag(all_subjects, "all_subjects") and scope.subject is not None:
        raise InvalidInput(f"{scope} is one subject, and has none below it. Leave out the subject, or `all_subjects`.")
    first = None if since is None else _latest_begun(_spans(since, "since", now, zone), now)[0]
    last = None
    if until is not None:
        spans = _spans(until, "until", now, zone)
        following = [span for span in spans if first is not None and span[1] >= first]
        last = (following[0] if following else _latest_begun(spans, now))[1]
    if first is not None and last is not None and first > last:
        raise InvalidInput(
            f"`since` is {values.format_time(first)}, which is after `until`, {values.format_time(last)}. Swap them."
        )
    return Extent(scope, bool(all_subjects), first, last)


def duration_in(text: str) -> float | None:
    """The seconds that a text such as `90m` or `2 days` stands for, if it is one."""
    found = re.fullmatch(_DURATION, text.strip(), re.ASCII)
    return float(found[1]) * _UNIT_SECONDS[found[2]] if found and found[2] in _UNIT_SECONDS else None


def parse_window(text: str, what: str) -> float:
    """Read a limit's window as seconds. A bare unit is one of it, and a bare number counts seconds."""
    seconds = duration_in(text) or duration_in(f"1{text}" if text.isalpha() else f"{text}s")
    with suppress(InvalidInput):
        return values.parse_duration(seconds, what) / values.SECOND
    raise InvalidInput(
        f"{what} is {values.excerpt(repr(text), 60)}, which is not a length of time above zero. Write it as in 90s, "
        "15m, 12h, 1d or 2w. For a month, write 30d."
    )


def duration_text(seconds: float) -> str:
    """Write a duration as `duration_in` reads it, in the largest unit that leaves nothing over."""
    unit = next((unit for unit in "dhm" if seconds % _UNIT_SECONDS[unit] == 0), "s")
    return f"{seconds / _UNIT_SECONDS[unit]:f}".rstrip("0").rstrip(".") + unit


def _latest_begun(spans: list[_Span], now: int) -> _Span:
    return max((span for span in spans if span[0] <= now), default=spans[0])


def _spans(value: object, what: str, now: int, zone: tzinfo) -> list[_Span]:
    """What the value may mean, earliest first. Only a date without a year has several meanings."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, date):
            return [(zones.first_moment(value, what, zone), zones.last_moment(value, what, zone))]
        if isinstance(value, str) and len(value) <= _MAX_CHARACTERS:
            text = " ".join(value.lower().split())
            if spans := _iso(value.strip(), zone) or _named_days(text, now, zone) or _moment(text, now, zone):
                return spans
    raise InvalidInput(
        f"`{what}` is {values.excerpt(repr(value), 60)}, which is not a known date or time. Write it as in "
        "2026-03-01, 2026-03-01T09:30Z, '1 March', yesterday, 'last week' or, for twelve hours ago, 12h."
    )


def _iso(text: str, zone: tzinfo) -> list[_Span]:
    with suppress(ValueError):
        date.fromisoformat(text)
        return [(zones.first_moment(text, "date", zone), zones.last_moment(text, "date", zone))]
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return _instant(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    return []


def _named_days(text: str, now: int, zone: tzinfo) -> list[_Span]:
    from decklog._search import dates

    local_now = zones.local_time(values.to_datetime(now), zone)
    for phrase in (text, f"in {text}", f"on {text}"):  # In a query, a month or a weekday needs a word before it.
        for mention in dates.find_dates(phrase, local_now):
            if mention.text == phrase:
                return [(start, end - 1) for start, end in mention.spans]
    return []


def _moment(text: str, now: int, zone: tzinfo) -> list[_Span]:
    if (seconds := 0 if text == "now" else duration_in(text.removesuffix(" ago"))) is not None:
        return _instant(values.to_datetime(now - round(seconds * values.SECOND)))
    found = re.fullmatch(_DAY_AND_TIME, text, re.ASCII)
    if found is None or not (days := _named_days(found[1] or "today", now, zone)):
        return []
    start, end = (zones.local_time(values.to_datetime(edge), zone).date() for edge in _latest_begun(days, now))
    hour, minute, second = (int(part or 0) for part in found.groups()[1:])
    return _instant(datetime.combine(start, time(hour, minute, second), zone)) if start == end else []


def _instant(moment: datetime) -> list[_Span]:
    micros = values.parse_timestamp(moment, "time")
    return [(micros, micros)]
