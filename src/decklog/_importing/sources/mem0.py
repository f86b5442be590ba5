"""Reads what mem0's `get_all` returns."""

from collections.abc import Iterator

from decklog._importing.sources import records, times
from decklog._importing.sources.records import Fact, Item, Record, Skipped, field

GET_ALL_LIMIT = 20
"""By default, `get_all` returns this many memories."""


def recognises(record: Record) -> bool:
    markers = record.keys() & {"id", "hash", "user_id", "agent_id", "run_id", "created_at"}
    return "memory" in record and bool(markers or len(record) == 1)


def read(record: Record) -> Iterator[Item]:
    if not (text := field(record, "memory", str)).strip():
        yield Skipped("memory without text")
        return
    yield from records.split_fact(
        Fact(
            text,
            "mem0",
            id=records.to_name(record.get("id")),
            at=times.parse_time(record.get("updated_at")) or times.parse_time(record.get("created_at")),
            agent=records.to_name(record.get("agent_id")),
            subject=records.to_name(record.get("user_id")),
        )
    )
