"""Finds the dates that a query mentions, in English or in ISO form."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from decklog._storage import values

_MONTHS = "january february march april may june july august september october november december".split()
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
_YEARS_BACK = 10  # A date without a year is tried in this many years.
_MAX_DATES = 8
_COUNTS = {"a": 1} | {word: n for n, word in enumerate("one two three four five six seven eight nine ten".split(), 1)}
# Each of these runs from one hour to another, counted from the start of today. A part of today stands for all of it,
# since people disagree on where a morning ends.
_NEAR_HOURS = {
    **dict.fromkeys(["today", "tonight", "this morning", "this afternoon", "this evening"], (0, 24)),
    **dict.fromkeys(["yesterday morning", "yesterday afternoon", "yesterday evening", "yesterday"], (-24, 0)),
    "last night": (-7, 6),
    "day before yesterday": (-48, -24),
}

_MONTH = "|".join([*_MONTHS, "sept", *(name[:3] for name in _MONTHS)])
_DAY = r"\d{1,2}(?=(?:st|nd|rd|th)?\b)"
_DATE = re.compile(
    r"\b(?:(?P<iso>\d{4}-\d\d(?:-\d\d)?)"
    rf"|(?P<lead>(?:last|this|in|of|during|early|late|mid|since) )?"
    rf"(?:(?P<day>{_DAY})\w* (?:of )?)?(?P<month>{_MONTH})\b\.?"
    rf"(?: (?P<later_day>{_DAY})\w*)?(?:,? ?(?P<year>\d{{4}}))?"
    r"|(?:in|during|of) (?P<whole_year>(?:19|20)\d\d)"
    rf"|(?P<which>last|this|on) (?P<unit>week|month|year|{'|'.join(_WEEKDAYS)})"
    rf"|(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<units_ago>day|week|month|year)s? ago"
    rf"|(?:earlier )?(?P<near>{'|'.join(_NEAR_HOURS)}))(?!\w)",
    re.IGNORECASE | re.ASCII,
)


class DateMention(NamedTuple):
    text: str
    spans: list[tuple[int, int]]
    """Each is a half-open range of UTC time."""


def find_dates(query: str, now: datetime) -> list[DateMention]:
    """Days are those of the zone that `now` is in. They are counted on the calendar, so one may have 23 hours."""
    today = datetime(now.year, now.month, now.day)

    def moment(local: datetime) -> int:
        return values.parse_timestamp(local.replace(tzinfo=now.tzinfo), "date")

    found = []
    for match in _DATE.finditer(query):
        parts = {name: text.lower().strip() for name, text in match.groupdict().items() if text}
        with suppress(ValueError, OverflowError):  # An impossible date, such as 31 June, is only text.
            if spans := [(moment(start), moment(end)) for start, end in _spans(parts, today)]:
                found.append(DateMention(match[0], spans))
        if len(found) == _MAX_DATES:
            break
    return found


def _spans(parts: dict[str, str], today: datetime) -> Iterator[tuple[datetime, datetime]]:
    if "iso" in parts:
        yield _calendar_span(*map(int, parts["iso"].split("-")))
    elif "whole_year" in parts:
        yield _calendar_span(int(parts["whole_year"]))
    elif "month" in parts:
        yield from _month_spans(parts, today)
    elif "unit" in parts:
        yield _relative_span(parts["unit"], int(parts["which"] == "last"), today)
    elif "count" in parts:
        yield _relative_span(parts["units_ago"], _COUNTS.get(parts["count"]) or int(parts["count"]), today)
    else:
        first, last = _NEAR_HOURS[parts["near"]]
        yield today + timedelta(hours=first), today + timedelta(hours=last)


def _month_spans(parts: dict[str, str], today: datetime) -> Iterator[tuple[datetime, datetime]]:
    month = [name[:3] for name in _MONTHS].index(parts["month"][:3]) + 1
    day = int(parts.get("day") or parts.get("later_day") or 0) or None
    if "year" in parts:
        yield _calendar_span(int(parts["year"]), month, day)
    elif parts.get("lead") in ("last", "this"):
        yield _calendar_span(today.year - (parts["lead"] == "last" and month >= today.month), month, day)
    elif day or "lead" in parts:  # By itself, "may" is a verb and "June" may be a person.
        for year in range(today.year - _YEARS_BACK + 1, today.year + 1):
            with suppress(ValueError):  # Most years have no 29 February.
                yield _calendar_span(year, month, day)


def _relative_span(unit: str, back: int, today: datetime) -> tuple[datetime, datetime]:
    if unit == "year":
        return _calendar_span(today.year - back)
    if unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 - back, 12)
        return _calendar_span(year, month + 1)
    if unit == "day":
        return _day_span(today - timedelta(back), 1)
    if unit == "week":
        return _day_span(today - timedelta(today.weekday() + 7 * back), 7)
    return _day_span(today - timedelta((today.weekday() - _WEEKDAYS.index(unit)) % 7 or 7 * back), 1)


def _calendar_span(year: int, month: int | None = None, day: int | None = None) -> tuple[datetime, datetime]:
    start = datetime(year, 1 if month is None else month, 1 if day is None else day)
    if day is not None:
        return _day_span(start, 1)
    return start, (start + timedelta(31 if month else 366)).replace(day=1)


def _day_span(start: datetime, count: int) -> tuple[datetime, datetime]:
    return start, start + timedelta(count)
