"""Reads the date on which a promise is due. A bare date is stored as the start of its day in the store's zone."""

from datetime import datetime, time, tzinfo

from decklog._storage import zones


def spell(due: datetime, zone: tzinfo) -> str:
    local = zones.local_time(due, zone)
    return str(local.date()) if local.time() == time.min else f"{local.date()} {local:%H:%M %Z}"


def is_overdue(due: datetime, now: datetime, zone: tzinfo) -> bool:
    """A promise for a bare date is not overdue until that day is over."""
    local = zones.local_time(due, zone)
    return local.date() < zones.local_time(now, zone).date() if local.time() == time.min else due < now
