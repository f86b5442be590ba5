"""The inbox: all that waits for a person, the longest wait first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from decklog._audit.findings import fault_and_fix
from decklog._effects import records as effect_records
from decklog._memory import memories, review
from decklog._memory.memories import Memory
from decklog._runs import unfinished
from decklog._runs.unfinished import OpenEffect
from decklog._server.console.model import cases
from decklog._server.console.model.viewer import Page, Viewer, sliced, without
from decklog._storage import values
from decklog._storage.database import Row, Transaction
from decklog._storage.scopes import Address
from decklog._trail import alerts
from decklog._trail.alerts import Alert

TRAYS = ("unknown", "approvals", "alerts", "failed", "review")

_SHOWN = 20  # Of each tray. Each item is a card with its own buttons.


@dataclass(frozen=True)
class Tray:
    total: int
    page: Page[Any]


@dataclass(frozen=True)
class OpenAlert:
    scope: Address
    kind: str
    key: str
    fault: str
    """Its message, without the command that settles it."""
    at: datetime
    case: cases.Case | None
    """The effect, if it is about one."""


@dataclass(frozen=True)
class Due:
    memory: Memory
    contests: Memory | None
    """The value that an untrusted memory would replace or shadow."""


def trays(viewer: Viewer, only: str | None, start: int) -> dict[str, Tray]:
    """Each of `TRAYS`. With `only`, the others are just counted."""
    if only is not None:
        values.choice(only, "part of the inbox", TRAYS)

    def read(tx: Transaction) -> dict[str, Tray]:
        def tray(name: str, waiting: Sequence[Row], load: Callable[..., Any]) -> Tray:
            page = sliced(waiting if only in (None, name) else [], start, _SHOWN)
            return Tray(len(waiting), page.map(lambda row: load(Address(*row[:2]), *row[2:])))

        open_ = _open_effects(tx, viewer)
        # Until it is overdue, a failed effect is the agent's to try again, and waits for nobody.
        overdue = [name for name in _in_state(open_, "failed") if open_[name].is_overdue(tx.now, None)]
        return {
            "unknown": tray("unknown", _in_state(open_, "unknown"), partial(cases.get, tx)),
            "approvals": tray("approvals", _in_state(open_, "awaiting_approval"), partial(cases.get, tx)),
            "alerts": tray("alerts", _alerts(tx, viewer, open_), partial(_alert, tx)),
            "failed": tray("failed", overdue, partial(cases.get, tx)),
            "review": tray("review", _due(tx, viewer), partial(_to_review, tx)),
        }

    return viewer.read(read)


def _open_effects(tx: Transaction, viewer: Viewer) -> dict[Row, OpenEffect]:
    """By agent, subject and key, the longest wait first. One query serves every scope in view."""
    found = viewer.across(
        f"agent, subject, {without(effect_records.TABLE.columns, cases.LARGE)}", effect_records.TABLE.name
    )
    found.where(unfinished.OPEN_EFFECTS)
    stored = found.newest(tx, lambda row: effect_records.TABLE.build(Address(*row[:2]), row[2:]), None)
    return {
        (effect.scope.agent, effect.scope.subject, effect.key): unfinished.open_effect(effect, tx.now)
        for effect in sorted(stored, key=lambda effect: effect.since)
    }


def _in_state(open_: dict[Row, OpenEffect], state: str) -> list[Row]:
    return [name for name, effect in open_.items() if effect.state == state]


def _alerts(tx: Transaction, viewer: Viewer, open_: dict[Row, OpenEffect]) -> list[Row]:
    """Those that say more than the effects which are listed already."""
    found = viewer.across("agent, subject, kind, key, message, at", "decklog_alerts").where("kind <> 'approval'")
    rows = []
    for agent, subject, kind, key, message, at in found.newest(tx, tuple, None):
        stored = Alert(agent, subject, kind, key, message, values.to_datetime(at))
        if (alert := unfinished.as_it_stands(stored, open_.get((agent, subject, key)))) is not None:
            rows.append((agent, subject, alert))
    return rows


def _alert(tx: Transaction, scope: Address, alert: Alert) -> OpenAlert:
    case = None if alert.kind in alerts.OF_RUNS else cases.get(tx, scope, alert.key)
    return OpenAlert(scope, alert.kind, alert.key, fault_and_fix(alert.message)[0], alert.at, case)


def _due(tx: Transaction, viewer: Viewer) -> list[Row]:
    """The untrusted come first, since no brief has them yet."""
    found = review.only_due(viewer.across("agent, subject, id, trusted", memories.TABLE.name), tx.now)
    return [row[:3] for row in sorted(found.newest(tx, tuple, None), key=lambda row: row[3])]


def _to_review(tx: Transaction, scope: Address, memory_id: str) -> Due:
    memory = memories.own(tx, scope, "id = ?", memory_id)[0].record()
    if memory.trusted or memory.key is None or memory.kind == "belief":
        return Due(memory, None)
    same_key = memories.list_memories(tx, scope, key=memory.key, limit=None)
    rivals = (each for each in same_key if each.trusted and each.about == memory.about and each.kind != "belief")
    return Due(memory, next(rivals, None))
