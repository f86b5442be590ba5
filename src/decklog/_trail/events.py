"""The trail: who did what, when and why, written in the transaction of the change."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from decklog._storage import Address, Listing, Row, Select, Transaction, values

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
        *(scope.id, tx.now, tx.actor, kind, key, run, reason, json.dumps(detail) if detail else None),
    )


def list_events(
    tx: Transaction, scope: Address, *, run: str | None, key: str | None, limit: int | None
) -> Listing[Event]:
    events = Select(EVENT_COLUMNS, "decklog_events")
    return events.equal("scope", scope.id).equal("run", run).equal("key", key).newest(tx, to_event, limit)


def to_event(row: Row) -> Event:
    at, actor, kind, key, run, reason, detail = row
    return Event(values.to_datetime(at), actor, kind, key, run, reason, values.from_json(detail) or {})
