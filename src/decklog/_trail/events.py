"""The trail: who did what, when and why, written in the transaction of the change."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from decklog._storage import Address, Listing, Row, Transaction, values
from decklog._storage.extent import Extent

EVENT_COLUMNS = "at, actor, kind, key, run, reason, detail"


@dataclass(frozen=True)
class Event:
    """One change. It holds ids and the reason given, never content."""

    at: datetime
    actor: str
    kind: str
    """What changed and how, such as `effect.done`."""
    key: str | None
    """The key, name or id of what changed."""
    run: str | None
    reason: str | None
    detail: dict[str, Any]
    """Numbers, keys and fixed words, such as the attempt."""
    subject: str | None = None
    """The subject in whose scope it happened, or `None` in the agent-wide scope."""


def record(
    tx: Transaction,
    scope: Address,
    kind: str,
    key: str | None,
    *,
    run: str | None = None,
    reason: str | None = None,
    **detail: Any,
) -> None:
    tx.recorded.append((kind, key))
    tx.execute(
        "INSERT INTO decklog_events (scope, at, actor, kind, key, run, reason, detail) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(scope.id, tx.now, tx.actor, kind, key, run, reason, _encode(detail) if detail else None),
    )


def _encode(detail: dict[str, Any]) -> str:
    """Most details are the same few counts, such as a first attempt, so their JSON is kept."""
    return _encode_counts(*detail.items()) if set(map(type, detail.values())) == {int} else json.dumps(detail)


@lru_cache(maxsize=64)
def _encode_counts(*counts: tuple[str, int]) -> str:
    return json.dumps(dict(counts))


def list_events(
    tx: Transaction, extent: Extent, *, run: str | None, key: str | None, limit: int | None
) -> Listing[Event]:
    events = extent.select(EVENT_COLUMNS, "decklog_events", "at").equal("run", run).equal("key", key)
    return events.newest(tx, lambda row: to_event(extent.address(row[0]), row[1:]), limit)


def to_event(scope: Address, row: Row) -> Event:
    at, actor, kind, key, run, reason, detail = row
    return Event(values.to_datetime(at), actor, kind, key, run, reason, values.from_json(detail) or {}, scope.subject)
