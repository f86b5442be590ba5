"""Loads an effect for an operator, with all that a decision about it rests on."""

from dataclasses import dataclass, replace
from datetime import datetime

from decklog._effects import decisions, records as effect_records
from decklog._effects.records import Effect, EffectRow
from decklog._runs import records as run_records
from decklog._runs.records import RunRow
from decklog._server.console import display
from decklog._server.console.model import background
from decklog._server.console.model.background import Background
from decklog._server.console.model.viewer import Viewer, omit_columns
from decklog._storage import Address, Listing, Select, Transaction, values
from decklog._trail import events
from decklog._trail.events import Event
from decklog.errors import NotFound

LARGE_COLUMNS = ("args", "result", "handle")

_EVENTS_SHOWN = 100


@dataclass(frozen=True)
class LoadedEffect:
    scope: Address
    effect: Effect
    fingerprint: str
    """A version alone is not enough, since versions restart when a scope is erased."""
    worker: str | None
    """This worker is not known to have stopped, so it may still act."""
    is_done_by_operator: bool
    can_doubt: bool
    """Whether a person's word on whether it happened can still be taken back."""
    spends: dict[str, int]
    amount: str
    is_approved: bool
    """An approval stays in force through a failed attempt."""
    approved_until: datetime | None
    """When its approval lapses, or has lapsed."""
    has_run_gone_on: bool
    """Whether its run has been entered since the effect last changed."""
    run_obstacle: str
    """A sentence on why its run will not call it soon, whatever is decided. It is empty if nothing is in the way."""
    background: Background | None = None
    """Only a page loads this, so that no decision holds its lock while history is searched."""


@dataclass(frozen=True)
class EffectDetail:
    loaded: LoadedEffect
    trail: Listing[Event]
    undo: Effect | None
    undoes: str | None
    """The key of the effect that this one set out to undo."""


def get(tx: Transaction, scope: Address, key: str) -> LoadedEffect | None:
    stored = effect_records.TABLE.get(tx, scope, key)
    if stored is None or stored.stored_row is None:
        return None
    acting = [str(attempt.holder) for attempt in stored.attempts_in_doubt if attempt.over_since(tx.now) is None]
    has_approval = stored.approval == "granted" and stored.status != "done"
    run = _run_of(tx, stored)
    effect = effect_records.to_effect(stored, tx.now)
    state = (stored.version, stored.created_at, stored.args, stored.approval, effect.status)
    return LoadedEffect(
        scope=scope,
        effect=effect,
        fingerprint=values.digest(repr(state)),
        worker=acting[-1] if acting else None,
        is_done_by_operator=stored.vouched,
        can_doubt=decisions.can_withdraw_resolution(stored),
        spends=stored.spends,
        amount=display.amount(stored.args, stored.spends),
        is_approved=has_approval and stored.is_approved(tx.now),
        approved_until=values.to_datetime(stored.approved_until) if has_approval else None,
        has_run_gone_on=run is not None and (run.started_at or 0) > stored.updated_at,
        run_obstacle="" if run is None else _obstacle(run, stored, tx.now),
    )


def _run_of(tx: Transaction, effect: EffectRow) -> RunRow | None:
    columns = omit_columns(run_records.TABLE.columns, ("input", "result"))
    query = f"SELECT {columns} FROM decklog_runs t WHERE scope = ? AND key = ?"
    row = tx.one(query, effect.scope.id, effect.run or "")
    return None if row is None else run_records.TABLE.build(effect.scope, row)


def _obstacle(run: RunRow, effect: EffectRow, now: int) -> str:
    ending = {"success": "has ended", "cancelled": "was cancelled"}.get(run.status)
    if ending or (run.status == "failed" and run.is_given_up):
        return f"Its run {run.key} {ending or 'was given up'}, and will not call it until you reopen the run."
    is_asleep = run.status == "waiting" and run.is_under_worker and (run.due_at is None or run.due_at > now)
    if is_asleep and not effect.awaited:
        return f"Its run {run.key} waits for something else, and will not call it until that wait is over."
    return ""


def existing(tx: Transaction, scope: Address, key: str) -> LoadedEffect:
    if (loaded := get(tx, scope, values.check_name(key, "effect's key"))) is None:
        raise NotFound(f"There is no effect {key!r} in {scope}. It may have been erased or pruned.")
    return loaded


def with_background(tx: Transaction, scope: Address, key: str) -> LoadedEffect:
    loaded = existing(tx, scope, key)
    return replace(loaded, background=background.find(tx, scope, loaded.effect))


def load_detail(tx: Transaction, viewer: Viewer, key: str) -> EffectDetail:
    loaded = with_background(tx, viewer.address, key)
    scope, undone_by = loaded.scope, loaded.effect.undone_by
    trail = Select(events.EVENT_COLUMNS, "decklog_events").equal("scope", scope.id).equal("key", key)
    trail.starting_with("kind", "effect.")  # A run or a step may have the same key.
    return EffectDetail(
        loaded,
        trail.newest(tx, lambda row: events.to_event(scope, row), _EVENTS_SHOWN),
        undo=None if undone_by is None else effect_records.get(tx, scope, undone_by),
        undoes=tx.value("SELECT key FROM decklog_effects WHERE scope = ? AND undone_by = ? LIMIT 1", scope.id, key),
    )
