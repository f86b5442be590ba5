"""Lists everything that waits for a person, longest wait first."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from decklog._audit.findings import split_off_fix
from decklog._effects import records as effect_records
from decklog._effects.records import EffectRow
from decklog._runs import records as run_records, unfinished
from decklog._runs.unfinished import OpenEffect
from decklog._server.console import display
from decklog._server.console.model import effects, memory_review, run_state
from decklog._server.console.model.categories import Category, load_category
from decklog._server.console.model.viewer import Viewer, omit_columns
from decklog._storage import Address, Row, Transaction, values
from decklog._trail import alerts
from decklog._trail.alerts import Alert

_OF_WORK = ("unknown", "approvals", "alerts", "failed")
CATEGORIES = (*_OF_WORK, "requests", "contradictions", "review", "in_force")
"""The last has the approvals that are in force. They wait for nobody, but can be withdrawn."""

_UNSENT = ("approved", "failed", "planned")
_ADVICE_ON_A_REFUSAL = re.compile(r" Do not try it again with these arguments\. To let that effect [a-z ,]+\.$")


@dataclass(frozen=True)
class OpenAlert:
    scope: Address
    kind: str
    key: str
    problem: str
    at: datetime
    loaded: effects.LoadedEffect | None
    run: run_state.RunState | None

    @property
    def open_effects(self) -> list[tuple[str, str, str]]:
        """The key, status and amount of each effect that its run has left undone, the refused ones first."""
        if (run := self.run) is None:
            return []
        left = [*run.refused_effects, *run.unfinished_effects]
        return [(each.key, each.status_at(run.now), display.amount(each.args, each.spends)) for each in left]


def categories(viewer: Viewer, only: str | None, start: int) -> dict[str, Category]:
    """With `only`, the other categories are counted but not loaded."""
    if only is not None:
        values.check_choice(only, "part of the inbox", CATEGORIES)
    found = viewer.read(_stored_categories, only, start)
    is_urgent = any(found[name].total for name in _OF_WORK)
    found |= memory_review.for_inbox(viewer, only, start, is_urgent=is_urgent)
    return {name: found[name] for name in CATEGORIES}


def count_work(tx: Transaction, viewer: Viewer) -> dict[str, int]:
    """Count the parts about runs and effects, and load none of their cards."""
    found = _stored_categories(tx, viewer, "review", 0)
    return {name: found[name].total for name in _OF_WORK}


def _stored_categories(tx: Transaction, viewer: Viewer, only: str | None, start: int) -> dict[str, Category]:
    category = partial(load_category, only, start)
    load, stored = partial(effects.with_background, tx), _stored_effects(tx, viewer)
    open_effects = {name: unfinished.open_effect(effect, tx.now) for name, effect in stored.items()}
    # Until it is overdue, a failed effect is the agent's to try again, and waits for nobody.
    overdue = [name for name in _in_state(open_effects, "failed") if open_effects[name].is_overdue(tx.now, None)]
    unused = [name for name, effect in stored.items() if effect.status in _UNSENT and effect.is_approved(tx.now)]
    return {
        "unknown": category("unknown", _in_state(open_effects, "unknown"), load),
        "approvals": category("approvals", _in_state(open_effects, "awaiting_approval"), load),
        "alerts": category("alerts", _alerts(tx, viewer, open_effects), partial(_load_alert, tx)),
        "failed": category("failed", overdue, load),
        "in_force": category("in_force", unused[::-1], partial(effects.get, tx)),
    }


def _stored_effects(tx: Transaction, viewer: Viewer) -> dict[Row, EffectRow]:
    """Map agent, subject and key to each open effect, longest wait first."""
    found = viewer.select_in_view(
        f"agent, subject, {omit_columns(effect_records.TABLE.columns, effects.LARGE_COLUMNS)}",
        effect_records.TABLE.name,
    )
    found.where(unfinished.OPEN_EFFECTS)
    stored = found.newest(tx, lambda row: effect_records.TABLE.build(Address(*row[:2]), row[2:]), None)
    return {
        (effect.scope.agent, effect.scope.subject, effect.key): effect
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
    problem = split_off_fix(alert.message)[0]  # The card's buttons stand for the command.
    if alert.kind == "gave_up":  # The card shows the effects as they are now, and this advice may be out of date.
        problem = _ADVICE_ON_A_REFUSAL.sub("", problem)
    has_run = alert.kind in alerts.RUN_KINDS and run_records.TABLE.get(tx, scope, alert.key) is not None
    run = run_state.get(tx, scope, alert.key) if has_run else None
    return OpenAlert(scope, alert.kind, alert.key, problem, alert.at, loaded, run)
