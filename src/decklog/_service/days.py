"""Reads the dates that a model sends, and writes those that it is shown, in the store's time zone."""

from contextlib import suppress
from datetime import date, datetime, time, tzinfo

from decklog._storage import values, zones
from decklog.errors import InvalidInput


def parse(text: str | None, what: str, zone: tzinfo) -> date | datetime | None:
    """A time that names no zone is in this one, since that is what the user's words meant."""
    if text is None:
        return None
    with suppress(ValueError):
        return date.fromisoformat(text.strip())
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.strip())
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    raise InvalidInput(
        f"`{what}` is {values.excerpt(repr(text), 80)}, which cannot be read as a date, so nothing was changed. Write "
        "it as year-month-day, such as 2027-03-04 or 2027-03-04T15:00."
    )


def day(moment: datetime, zone: tzinfo) -> str:
    return zones.local_time(moment, zone).date().isoformat()


def minute(moment: datetime, zone: tzinfo) -> str:
    return zones.local_time(moment, zone).isoformat(timespec="minutes")


def deadline(moment: datetime, zone: tzinfo) -> str:
    """The first or last moment of a day was given as that day, and is shown so."""
    is_whole_day = zones.local_time(moment, zone).time() in (time.min, time.max)
    return day(moment, zone) if is_whole_day else minute(moment, zone)
