"""Reads what mem0's `get_all` returns."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time, timedelta

from decklog._importing.sources import records, times
from decklog._importing.sources.records import Fact, Item, MalformedInput, Notice, Record, Skipped, field

_GET_ALL_LIMIT = 20  # By default, the library's `get_all` returns this many memories.


def recognises(record: Record) -> bool:
    markers = record.keys() & {"id", "hash", "user_id", "agent_id", "run_id", "created_at"}
    return "memory" in record and bool(markers or len(record) == 1)


def read(record: Record) -> Iterator[Item]:
    if not (text := field(record, "memory", str)).strip():
        yield Skipped("memory without text")
        return
    try:
        expires_at = _parse_expiry(record)
    except MalformedInput as error:  # mem0 keeps such a memory too.
        expires_at = None
        yield Notice(f"A memory is stored without its `expiration_date`: {error}.")
    yield from records.split_fact(
        Fact(
            text,
            "mem0",
            id=records.to_name(record.get("id")),
            at=times.parse_time(record.get("updated_at")) or times.parse_time(record.get("created_at")),
            agent=records.to_name(record.get("agent_id")),
            subject=records.to_name(record.get("user_id")),
            expires_at=expires_at,
        )
    )


def _parse_expiry(record: Record) -> datetime | None:
    """A memory holds through the whole of its last day, in UTC."""
    given = record.get("expiration_date")
    if (found := times.parse_time(given)) is None or found.year == datetime.max.year:
        return None
    is_bare_date = found.time() == time.min and ":" not in str(given)
    return found + timedelta(days=1, microseconds=-1) if is_bare_date else found


class Pages:
    """Tells whether the files of one import are all the pages of what mem0 was asked for."""

    def __init__(self) -> None:
        self._ids_by_total: defaultdict[int, set[int]] = defaultdict(set)
        self._notices: list[Notice] = []

    def add(self, envelope: Record, ids: set[int]) -> None:
        """Take one file's memories, by the hashes of their ids, and the fields that stood beside them."""
        total = str(envelope.get("count")).strip().removesuffix(".0")
        if total.isdecimal() and len(total) < 20:
            self._ids_by_total[int(total)] |= ids
        elif envelope.get("next"):
            self._notices.append(
                Notice("This is one page of mem0's memories. Save the next ones, and import them too.")
            )
        elif len(ids) == _GET_ALL_LIMIT:
            self._notices.append(
                Notice(
                    f"mem0's get_all stops at {_GET_ALL_LIMIT} memories unless told otherwise, so there may be more."
                )
            )

    def notices(self) -> Iterator[Notice]:
        yield from self._notices
        for total, ids in self._ids_by_total.items():
            if len(ids) < total:
                yield Notice(
                    f"mem0 has {total:,} memories, and only {len(ids):,} of them were given. Save the other pages of "
                    "get_all, and import them too."
                )
