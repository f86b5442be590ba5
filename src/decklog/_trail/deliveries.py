"""Which endpoints have taken each open alert, and who is sending it now. `on_alert` keeps its own account."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from decklog._runtime import holders
from decklog._runtime.holders import Holder
from decklog._storage import Address, Select, Transaction, values
from decklog._trail.alerts import Alert

# Several times what Apprise allows for a request. A death on the same host frees a claim at once.
_CLAIM_SECONDS = 60
_IS_UNSENT = "(sent_to IS NULL OR sent_to NOT LIKE ?)"
_THIS_ALERT = "scope = ? AND key = ? AND kind = ?"


class Unsent(NamedTuple):
    scope: Address
    key: str
    kind: str
    at: int
    """This tells it from a later alert under the same key."""


@dataclass(frozen=True)
class Delivery:
    """One try at sending an alert to an endpoint, which is named by a hash of fixed length."""

    alert: Unsent
    endpoint: str
    nonce: str

    @property
    def row(self) -> tuple[str, str, str]:
        return self.alert.scope.id, self.alert.key, self.alert.kind


def list_unsent(tx: Transaction, endpoint: str, agent: str | None) -> list[Unsent]:
    """The open alerts of an agent and its subjects, or of the whole store, that the endpoint lacks, oldest first."""
    # CROSS JOIN makes SQLite go through the alerts, which are few, and not through the subjects.
    found = Select("agent, subject, key, kind, at", "decklog_alerts a CROSS JOIN decklog_scopes s")
    found.where("a.scope = s.scope").equal("agent", agent).where(_IS_UNSENT, f"%{endpoint}%")
    return found.newest(tx, lambda row: Unsent(Address(*row[:2]), *row[2:]), None)


def claim(tx: Transaction, delivery: Delivery, holder: Holder) -> Alert | None:
    """Return the alert to send, or `None` if it is settled or sent, or another process is sending it."""
    scope, key, kind, _ = delivery.alert
    tx.lock(scope.id, "delivery", key)
    query = f"SELECT message, at, sending FROM decklog_alerts WHERE {_THIS_ALERT} AND {_IS_UNSENT}"
    if (row := tx.one(query, *delivery.row, f"%{delivery.endpoint}%")) is None:
        return None
    message, at, sending = row[0], row[1], json.loads(row[2] or "{}")
    if delivery.endpoint in sending:
        nonce, sender, expires_at = sending[delivery.endpoint]
        if nonce != delivery.nonce and expires_at > tx.now and not holders.from_stored(sender).is_dead():
            return None
    sending[delivery.endpoint] = [delivery.nonce, holders.to_stored(holder), tx.now + _CLAIM_SECONDS * values.SECOND]
    tx.execute(f"UPDATE decklog_alerts SET sending = ? WHERE {_THIS_ALERT}", json.dumps(sending), *delivery.row)
    return Alert(scope.agent, scope.subject, kind, key, message, values.to_datetime(at))


def finish(tx: Transaction, delivery: Delivery, *, sent: bool) -> None:
    """Give up the claim. One that is gone was taken over, or its alert was settled and perhaps raised anew."""
    tx.lock(delivery.alert.scope.id, "delivery", delivery.alert.key)
    row = tx.one(f"SELECT sent_to, sending FROM decklog_alerts WHERE {_THIS_ALERT}", *delivery.row)
    sent_to, sending = (row[0], json.loads(row[1] or "{}")) if row else (None, {})
    if sending.pop(delivery.endpoint, [None])[0] != delivery.nonce:
        return
    if sent:
        sent_to = f"{sent_to or ''} {delivery.endpoint}".lstrip()
    tx.execute(
        f"UPDATE decklog_alerts SET sent_to = ?, sending = ? WHERE {_THIS_ALERT}",
        *(sent_to, json.dumps(sending) if sending else None, *delivery.row),
    )
