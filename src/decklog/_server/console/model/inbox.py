"""Lists everything that waits for a person, longest wait first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from decklog._audit.findings import split_off_fix
from decklog._effects import records as effect_records
from decklog._memory import memories, review
from decklog._memory.memories import Memory
from decklog._runs import unfinished
from decklog._runs.unfinished import OpenEffect
from decklog._server.console.model import effects
from decklog._server.console.model.viewer import Page, Viewer, omit_columns, paginate
from decklog._storage import Address, Row, Transaction, values
from decklog._trail import alerts
from decklog._trail.alerts import Alert

CATEGORIES = ("unknown", "approvals", "alerts", "failed", "review")

_CARDS_PER_PAGE = 20


@dataclass(frozen=True)
class Category:
    total: int
    page: Page[Any]


@dataclass(frozen=True)
class OpenAlert:
    scope: Address
    kind: str
    key: str
    problem: str
    at: datetime
    loaded: effects.LoadedEffect | None


@dataclass(frozen=True)
class DueMemory:
    memory: Memory
    would_replace: Memory | None


def categories(tx: Transaction, viewer: Viewer, only: str | None, start: int) -> dict[str, Category]:
    """With `only`, the other categories are counted but not loaded."""
    if only is not None:
        values.check_choice(only, "part of the inbox", CATEGORIES)

    def category(name: str, waiting: Sequence[Row], load: Callable[..., Any]) -> Category:
        page = paginate(waiting if only in (None, name) else [], start, _CARDS_PER_PAGE)
        return Category(len(waiting), page.map(lambda row: load(Address(*row[:2]), *row[2:])))

    open_effects = _open_effects(tx, viewer)
    # Until it is overdue, a failed effect is the agent's to try again, and waits for nobody.
    overdue = [name for name in _in_state(open_effects, "failed") if open_effects[name].is_overdue(tx.now, None)]
    return {
        "unknown": category("unknown", _in_state(open_effects, "unknown"), partial(effects.get, tx)),
        "approvals": category("approvals", _in_state(open_effects, "awaiting_approval"), partial(effects.get, tx)),
        "alerts": category("alerts", _alerts(tx, viewer, open_effects), partial(_load_alert, tx)),
        "failed": category("failed", overdue, partial(effects.get, tx)),
        "review": category("review", _due_for_review(tx, viewer), partial(_load_review, tx)),
    }


def _open_effects(tx: Transaction, viewer: Viewer) -> dict[Row, OpenEffect]:
    """Map agent, subject and key to each open effect, longest wait first."""
    found = viewer.select_in_view(
        f"agent, subject, {omit_columns(effect_records.TABLE.columns, effects.LARGE_COLUMNS)}",
        effect_records.TABLE.name,
    )
    found.where(unfinished.OPEN_EFFECTS)
    stored = found.newest(tx, lambda row: effect_records.TABLE.build(Address(*row[:2]), row[2:]), None)
    return {
        (effect.scope.agent, effect.scope.subject, effect.key): unfinished.open_effect(effect, tx.now)
        for effect in sorted(stored, key=lambda effect: effect.since)
    }


def _in_state(open_effects: dict[Row, OpenEffect], state: str) -> list[Row]:
    return [name for name, effect in open_effects.items() if effect.state == state]


def _alerts(tx: Transaction, viewer: Viewer, open_effects: dict[Row, OpenEffect]) -> list[Row]:
    """Leave out alerts that only repeat a listed effect."""
    found = viewer.select_in_view("agent, subject, kind, key, message, at", "decklog_alerts")
    found.where("kind <> 'approval'")
    rows = []
    for agent, subject, kind, key, message, at in found.newest(tx, tuple, None):
        stored = Alert(agent, subject, kind, key, message, values.to_datetime(at))
        if (alert := unfinished.unless_redundant(stored, open_effects.get((agent, subject, key)))) is not None:
            rows.append((agent, subject, alert))
    return rows


def _load_alert(tx: Transaction, scope: Address, alert: Alert) -> OpenAlert:
    loaded = effects.get(tx, scope, alert.key) if alert.kind in alerts.EFFECT_KINDS else None
    # A schedule has no buttons, so its alert keeps the command.
    problem = alert.message if alert.kind == "failing_schedule" else split_off_fix(alert.message)[0]
    return OpenAlert(scope, alert.kind, alert.key, problem, alert.at, loaded)


def _due_for_review(tx: Transaction, viewer: Viewer) -> list[Row]:
    """Untrusted memories come first, since no brief includes them yet."""
    found = review.filter_due(viewer.select_in_view("agent, subject, id, trusted", memories.TABLE.name), tx.now)
    return [row[:3] for row in sorted(found.newest(tx, tuple, None), key=lambda row: row[3])]


def _load_review(tx: Transaction, scope: Address, memory_id: str) -> DueMemory:
    memory = memories.select_where(tx, scope, "id = ?", memory_id)[0].record()
    if memory.trusted or memory.key is None or memory.kind == "belief":
        return DueMemory(memory, None)
    same_key = memories.list_memories(tx, scope, key=memory.key, limit=None)
    trusted = (each for each in same_key if each.trusted and each.about == memory.about and each.kind != "belief")
    return DueMemory(memory, next(trusted, None))
