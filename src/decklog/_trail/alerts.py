"""Alerts call for a person. Each is stored with the change that caused it, and kept until it is settled."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from decklog._storage import Address, Listing, Row, Select, Transaction, placeholders, values

Kind: TypeAlias = Literal[
    "unknown_effect",
    "unwatched_effect",
    "duplicate_effect",
    "approval",
    "arguments_changed",
    "loop",
    "gave_up",
    "overdue_run",
    "failing_schedule",
]

STATUS_KINDS: tuple[Kind, ...] = ("unknown_effect", "unwatched_effect", "approval", "arguments_changed")
"""These alerts are settled as soon as their effect's status changes."""
EFFECT_KINDS: tuple[Kind, ...] = (*STATUS_KINDS, "duplicate_effect")
RUN_KINDS: tuple[Kind, ...] = ("loop", "gave_up", "overdue_run")


@dataclass(frozen=True)
class Alert:
    """Something that needs a person. `message` ends with the command that settles it.

    `on_alert` gets it at least once. If the callback raises, or the process that raised the alert has none, a process
    with a callback passes it on when it opens the store, ends a run, raises another alert or closes. A worker that dies
    raises no alert itself. A live worker of its agent does, or the next process to enter its run or call its effect.
    """

    agent: str
    subject: str | None
    kind: str
    """What it is about, which says how it is settled.

    - `unknown_effect`: nothing but a person can settle an effect in doubt. `resolve`, a probe or a late outcome ends
      it.
    - `unwatched_effect`: an accepted effect was called again with no probe. `resolve` or a probe ends it.
    - `duplicate_effect`: an attempt succeeded after it had been written off and sent again. `resolve` it as having
      happened.
    - `approval`: an effect waits until it is approved, denied or dropped.
    - `arguments_changed`: an approved effect is called with other arguments. `deny` it, or call it with the approved
      ones.
    - `loop`: a run raised `Looping`. Its success, `cancel` or `reopen` ends it.
    - `gave_up`: a run is not tried again until `reopen`. `cancel` ends it too.
    - `overdue_run`: no worker has taken a run that is due. Its next attempt or `cancel` ends it.
    - `failing_schedule`: a `subjects` function fails. The next complete tick ends it, as does pausing or removing the
      schedule.
    """
    key: str
    """The key of the effect, or of the run for `loop`, `gave_up` and `overdue_run`, or a schedule's name."""
    message: str
    at: datetime

    @property
    def scope(self) -> str:
        """The agent, followed by a slash and the subject if there is one."""
        return str(Address(self.agent, self.subject))


@dataclass(frozen=True)
class AlertNotice:
    """Tells the store, after the commit, that a transaction has raised an alert or met one that is undelivered."""

    alert: Alert
    new: bool


def raise_alert(tx: Transaction, scope: Address, kind: Kind, key: str, message: str) -> None:
    """An alert that is already open only takes the new message, so a retry pages nobody again."""
    where = (scope.id, key, kind)
    row = tx.one("SELECT at, delivered, message FROM decklog_alerts WHERE scope = ? AND key = ? AND kind = ?", *where)
    at, delivered, old_message = row or (tx.now, False, None)
    if old_message != message:
        tx.insert(
            "decklog_alerts (scope, key, kind, message, at, delivered)",
            [(*where, message, at, 0)],
            "ON CONFLICT (scope, key, kind) DO UPDATE SET message = excluded.message",
        )
    if not delivered:
        tx.notices.append(AlertNotice(_to_alert((scope.agent, scope.subject, kind, key, message, at)), new=row is None))


def settle(tx: Transaction, scope: Address, key: str, kinds: tuple[Kind, ...]) -> None:
    marks = placeholders(kinds)
    tx.execute(f"DELETE FROM decklog_alerts WHERE scope = ? AND key = ? AND kind IN ({marks})", scope.id, key, *kinds)


def list_alerts(tx: Transaction, scope: Address, limit: int | None) -> Listing[Alert]:
    return _select().equal("scope", scope.id).newest(tx, _to_alert, limit)


def list_undelivered(tx: Transaction) -> list[Alert]:
    return _select().where("delivered = 0").newest(tx, _to_alert, None)


def mark_delivered(tx: Transaction, alert: Alert) -> None:
    # The time tells this alert from a later one under the same key, which has yet to be delivered.
    tx.execute(
        "UPDATE decklog_alerts SET delivered = 1 WHERE scope = ? AND key = ? AND kind = ? AND at = ?",
        *(Address(alert.agent, alert.subject).id, alert.key, alert.kind, values.parse_timestamp(alert.at, "at")),
    )


def _select() -> Select:
    return Select("agent, subject, kind, key, message, at", "decklog_alerts JOIN decklog_scopes USING (scope)")


def _to_alert(row: Row) -> Alert:
    agent, subject, kind, key, message, at = row
    return Alert(agent, subject, kind, key, message, values.to_datetime(at))
