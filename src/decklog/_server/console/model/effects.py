"""Loads an effect for an operator, and checks that a decision is about what they saw."""

from dataclasses import dataclass
from typing import Any

from decklog._effects import records as effect_records
from decklog._effects.records import Effect
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Address, Listing, Transaction, values
from decklog._storage.extent import Extent
from decklog._trail import events
from decklog._trail.events import Event
from decklog.errors import NotFound, VersionConflict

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


def get(tx: Transaction, scope: Address, key: str) -> LoadedEffect | None:
    stored = effect_records.TABLE.get(tx, scope, key)
    if stored is None or stored.stored_row is None:
        return None
    fingerprint = values.digest(str(stored.version), str(stored.created_at), stored.args or "")
    acting = [str(attempt.holder) for attempt in stored.attempts_in_doubt if attempt.over_since(tx.now) is None]
    worker = acting[-1] if acting else None
    return LoadedEffect(scope, effect_records.to_effect(stored, tx.now), fingerprint, worker, stored.vouched)


def with_trail(tx: Transaction, viewer: Viewer, key: str) -> tuple[LoadedEffect, Listing[Event]]:
    loaded = _existing(tx, viewer, key)
    trail = events.list_events(tx, Extent(loaded.scope), run=None, key=key, limit=_EVENTS_SHOWN)
    # A run or a step may have the same key.
    return loaded, Listing((event for event in trail if event.kind.startswith("effect.")), trail.omitted)


def decide(viewer: Viewer, operation: str, key: str, fingerprint: str, **arguments: Any) -> None:
    loaded = viewer.read(_existing, key)
    if loaded.fingerprint != fingerprint:
        raise VersionConflict(
            f"Effect {key!r} has changed since that page was loaded, so nothing was decided. Look at it again."
        )
    viewer.call(operation, key=key, version=loaded.effect.version, **arguments)


def _existing(tx: Transaction, viewer: Viewer, key: str) -> LoadedEffect:
    scope = viewer.address
    if (loaded := get(tx, scope, values.check_name(key, "effect's key"))) is None:
        raise NotFound(f"There is no effect {key!r} in {scope}. It may have been erased or pruned.")
    return loaded
