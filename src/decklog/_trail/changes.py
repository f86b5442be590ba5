"""The one place that sees each change of a run's or an effect's status, in the transaction that makes it.

Whatever must follow such a change, wherever it came from, belongs here.
"""

from typing import Any, Literal, NamedTuple

from decklog._storage import Address, Transaction
from decklog._trail import alerts, events

# Leaving one of these statuses settles an effect's alerts.
_ALERTING_STATUSES = ("unknown", "accepted", "awaiting_approval", "approved")


class Change(NamedTuple):
    entity: Literal["run", "effect"]
    scope: Address
    key: str
    before: str
    after: str
    event: str
    """What the trail calls it, such as `effect.done` or `run.reopened`."""
    run: str | None
    reason: str | None
    detail: dict[str, Any]


def record(tx: Transaction, change: Change) -> None:
    """Add the change to the trail, and settle the alerts that it ends."""
    events.record(tx, change.scope, change.event, change.key, run=change.run, reason=change.reason, **change.detail)
    if ended := _alerts_ended_by(change):
        alerts.settle(tx, change.scope, change.key, ended)


def _alerts_ended_by(change: Change) -> tuple[alerts.Kind, ...]:
    if change.entity == "effect":
        return alerts.STATUS_KINDS if change.before in _ALERTING_STATUSES and change.after != change.before else ()
    if change.event in ("run.succeeded", "run.cancelled", "run.reopened"):
        return alerts.RUN_KINDS
    return ("gave_up", "overdue_run") if change.event == "run.started" else ()
