"""Lists everything that waits for a person, longest wait first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from decklog._audit.findings import split_off_fix
from decklog._effects import records as effect_records
from decklog._memory import memories, piles, requests, review
from decklog._memory.memories import STANDING_KINDS
from decklog._runs import unfinished
from decklog._runs.unfinished import OpenEffect
from decklog._server.console.model import effects
from decklog._server.console.model.viewer import Page, Viewer, omit_columns, paginate
from decklog._storage import Address, Row, Transaction, values
from decklog._trail import alerts
from decklog._trail.alerts import Alert

CATEGORIES = ("unknown", "approvals", "alerts", "failed", "requests", "contradictions", "review")

_CARDS_PER_PAGE = 20
_SCOPES_COMPARED = 100  # Comparing the rules of a scope costs a few queries, on every load of the inbox.


@dataclass(frozen=True)
class Category:
    total: int
    page: Page[Any]
    scopes_left_out: int = 0


@dataclass(frozen=True)
class OpenAlert:
    scope: Address
    kind: str
    key: str
    problem: str
    at: datetime
    loaded: effects.LoadedEffect | None


def categories(viewer: Viewer, only: str | None, start: int) -> dict[str, Category]:
    """With `only`, the other categories are counted but not loaded."""
    if only is not None:
        values.check_choice(only, "part of the inbox", CATEGORIES)
    found = {**viewer.read(_stored_categories, only, start), "contradictions": _contradictions(viewer, only, start)}
    return {name: found[name] for name in CATEGORIES}


def _stored_categories(tx: Transaction, viewer: Viewer, only: str | None, start: int) -> dict[str, Category]:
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
        "requests": category("requests", _open_requests(tx, viewer), partial(_load_request, tx)),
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


def _open_requests(tx: Transaction, viewer: Viewer) -> list[Row]:
    found = viewer.select_in_view("agent, subject, id", requests.TABLE.name)
    return requests.filter_open(found, tx.now).newest(tx, tuple, None)


def _load_request(tx: Transaction, scope: Address, request_id: str) -> requests.Request:
    return requests.to_request(tx, requests.get_existing(tx, scope, request_id))


def _contradictions(viewer: Viewer, only: str | None, start: int) -> Category:
    """Comparing rules may load a model, so this takes no transaction."""
    with_rules = viewer.read(_scopes_with_rules)
    items = []
    for scope in with_rules[:_SCOPES_COMPARED]:
        found = piles.among_rules(viewer.core, scope)
        items += [review.Item("contradiction", scope, pair) for pair in found.contradictions]
        items += [review.Item("pile", scope, pile) for pile in found.piles]  # Opposites look like near copies.
    page = paginate(items if only in (None, "contradictions") else [], start, _CARDS_PER_PAGE)
    return Category(len(items), page, max(0, len(with_rules) - _SCOPES_COMPARED))


def _scopes_with_rules(tx: Transaction, viewer: Viewer) -> list[Address]:
    """The scope with the newest rule comes first."""
    found = viewer.select_in_view("agent, subject", memories.TABLE.name).among("kind", STANDING_KINDS)
    rows = found.where("ended_at IS NULL AND expires_at > ? AND trusted = 1", tx.now).newest(tx, tuple, None)
    return [Address(*row) for row in dict.fromkeys(reversed(rows))]


def _due_for_review(tx: Transaction, viewer: Viewer) -> list[Row]:
    """Untrusted memories come first, since no brief includes them yet, and then what is in every brief."""
    found = viewer.select_in_view("agent, subject, id, kind, trusted, due_at", memories.TABLE.name)
    rows = review.filter_due(found, tx.now).newest(tx, lambda row: (*row[:3], review.due_as(*row[3:])), None)
    return sorted(rows, key=lambda row: (row[3] != "untrusted", row[3] == "old_fact"))


def _load_review(tx: Transaction, scope: Address, memory_id: str, kind: str) -> review.Item | None:
    return review.load_due(tx, review.Due(scope, memory_id, kind))
