"""Changes that a model has asked for and may not make, which wait in a person's inbox."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from decklog._memory import memories
from decklog._memory.memories import Memory, MemoryRow
from decklog._storage import Address, Listing, Select, Transaction, placeholders, values
from decklog._storage.rows import ScopedRow, Table
from decklog._trail import events
from decklog.errors import NotFound

Action: TypeAlias = Literal["replace", "expire", "retire", "erase"]


@dataclass(frozen=True)
class Request:
    id: str
    action: str
    """This is `replace`, `expire`, `retire` or `erase`."""
    memory: Memory
    successor: Memory | None
    """This is the memory that would replace it."""
    until: datetime | None
    """This is when it would expire."""
    at: datetime


@dataclass
class RequestRow(ScopedRow):
    id: str
    memory: str
    action: str
    successor: str | None
    until: int | None
    at: int


TABLE = Table("decklog_requests", RequestRow, "id memory action successor until at")


def add(
    tx: Transaction, memory: MemoryRow, action: Action, *, successor: str | None = None, until: int | None = None
) -> Request:
    """A memory has one request of each kind. Another wish takes its place under a new id, so no old answer fits it."""
    for earlier in select_where(tx, memory.scope, "memory = ? AND action = ?", memory.id, action):
        if (earlier.successor, earlier.until) == (successor, until):
            return to_request(tx, earlier)
        TABLE.delete(tx, memory.scope, earlier.id)
    row = RequestRow(memory.scope, values.new_id(), memory.id, action, successor, until, tx.now)
    TABLE.save(tx, row)
    events.record(tx, memory.scope, "memory.requested", memory.id, action=action)
    return to_request(tx, row)


def get_existing(tx: Transaction, scope: Address, request_id: str) -> RequestRow:
    if (row := TABLE.get(tx, scope, request_id)) is None:
        raise NotFound(
            f"There is no request {request_id!r} in {scope}: it has been settled, or its memory has changed. Review "
            "what is there now."
        )
    return row


def list_open(tx: Transaction, scope: Address, limit: int | None) -> Listing[Request]:
    """List the scope's own requests, oldest first."""
    found = filter_open(Select(TABLE.columns, f"{TABLE.name} t").equal("scope", scope.id), tx.now)
    return found.newest(tx, lambda row: to_request(tx, TABLE.build(scope, row)), limit)


def filter_open(found: Select, now: int) -> Select:
    """Nothing is left to end of a memory that has expired. The table of requests must go by the name `t`."""
    is_open = (
        "EXISTS (SELECT 1 FROM decklog_memories m WHERE m.scope = t.scope AND m.id = t.memory "
        "AND (t.action = 'erase' OR (m.ended_at IS NULL AND m.expires_at > ?)))"
    )
    return found.where(is_open, now)


def select_where(tx: Transaction, scope: Address, condition: str, *params: object) -> list[RequestRow]:
    found = Select(TABLE.columns, TABLE.name).equal("scope", scope.id).where(condition, *params)
    return found.newest(tx, lambda row: TABLE.build(scope, row), None)


def drop_for(tx: Transaction, scope: Address, memory_ids: list[str], *, keep_erasures: bool) -> None:
    """Forget the requests that concern these memories, which have ended, come back or been deleted."""
    marks = placeholders(memory_ids)
    spared = " AND action <> 'erase'" if keep_erasures else ""
    tx.execute(f"DELETE FROM {TABLE.name} WHERE scope = ? AND memory IN ({marks}){spared}", scope.id, *memory_ids)
    tx.execute(f"DELETE FROM {TABLE.name} WHERE scope = ? AND successor IN ({marks})", scope.id, *memory_ids)


def to_request(tx: Transaction, row: RequestRow) -> Request:
    memory = memories.TABLE.get(tx, row.scope, row.memory)
    assert memory is not None  # A request is deleted with its memory.
    successor = None if row.successor is None else memories.TABLE.get(tx, row.scope, row.successor)
    shown = None if successor is None else successor.record()
    return Request(
        row.id, row.action, memory.record(), shown, values.to_datetime(row.until), values.to_datetime(row.at)
    )
