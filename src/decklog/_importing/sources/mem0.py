"""What mem0's `get_all` returns."""

from collections.abc import Iterator

from decklog._importing.sources import records, times
from decklog._importing.sources.records import Fact, Item, Record, Skipped, field

SYSTEM = "mem0"
DEFAULT_PAGE = 20
"""How many memories `get_all` returns unless told otherwise."""


def recognises(record: Record) -> bool:
    signs = record.keys() & {"id", "hash", "user_id", "agent_id", "run_id", "created_at"}
    return "memory" in record and bool(signs or len(record) == 1)


def read(record: Record) -> Iterator[Item]:
    if not (text := field(record, "memory", str)).strip():
        yield Skipped("memory without text")
        return
    yield from records.fact(
        Fact(
            text,
            SYSTEM,
            id=records.name(record.get("id")),
            at=times.moment(record.get("updated_at")) or times.moment(record.get("created_at")),
            agent=records.name(record.get("agent_id")),
            subject=records.name(record.get("user_id")),
        )
    )
