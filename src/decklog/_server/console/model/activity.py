"""Counts runs and effects by the day of their last change, as the lists' filter of dates does."""

from dataclasses import dataclass
from datetime import date, timedelta

from decklog._runs import records as run_records
from decklog._server.console.model import effect_list, run_list
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Transaction, values, zones

DAYS = 14  # Two weeks let a day be compared with the same weekday before it.


@dataclass
class Day:
    date: date
    total: int = 0
    good: int = 0
    """Runs that succeeded, or effects that are done."""
    bad: int = 0


def runs_by_day(tx: Transaction, viewer: Viewer) -> list[Day]:
    status = run_list.status_now(tx, viewer)
    return _by_day(tx, viewer, "decklog_runs", run_records.LAST_CHANGE, status, "success", ("failed",))


def effects_by_day(tx: Transaction, viewer: Viewer) -> list[Day]:
    status = effect_list.status_now(tx, viewer)
    return _by_day(tx, viewer, "decklog_effects", "updated_at", status, "done", effect_list.WENT_WRONG)


def _by_day(
    tx: Transaction, viewer: Viewer, table: str, time: str, status: str, good: str, bad: tuple[str, ...]
) -> list[Day]:
    """This reads the whole table once, since an index of times would slow every run and every effect."""
    zone = viewer.core.zone
    today = zones.local_time(values.to_datetime(tx.now), zone).date()
    days = [Day(today - timedelta(back)) for back in reversed(range(DAYS))]
    ends = [zones.last_moment(day.date, "day", zone) for day in days]  # A day may have 23 hours, or 25.
    place = " ".join(f"WHEN {time} <= {end} THEN {number}" for number, end in enumerate(ends))
    condition, params = viewer.covers()
    query = f"SELECT CASE {place} END, {status}, COUNT(*) FROM {table} t WHERE {time} BETWEEN ? AND ? AND {condition}"
    first = zones.first_moment(days[0].date, "day", zone)
    for number, read_as, count in tx.all(f"{query} GROUP BY 1, 2", first, ends[-1], *params):
        days[number].total += count
        days[number].good += count * (read_as == good)
        days[number].bad += count * (read_as in bad)
    return days
