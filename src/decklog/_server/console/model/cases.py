"""Cases: an effect as it is put before a person, and the check that their decision is about what they saw."""

from dataclasses import dataclass
from typing import Any

from decklog._effects import records as effect_records
from decklog._effects.records import Effect
from decklog._server.console.model.viewer import Viewer
from decklog._storage import values
from decklog._storage.database import Transaction
from decklog._storage.listing import Listing
from decklog._storage.scopes import Address
from decklog._trail import events
from decklog._trail.events import Event
from decklog.errors import NotFound, VersionConflict

LARGE = ("args", "result", "handle")

_EVENTS_SHOWN = 100


@dataclass(frozen=True)
class Case:
    scope: Address
    effect: Effect
    seen: str
    """Stands for this version with these arguments. Versions alone begin again when a scope is erased."""
    worker: str | None
    """A worker that is not known to have stopped, and so may yet act."""
    vouched: bool
    """It is done on a person's word alone."""


def get(tx: Transaction, scope: Address, key: str) -> Case | None:
    stored = effect_records.TABLE.get(tx, scope, key)
    if stored is None or stored.as_read is None:
        return None
    seen = values.digest(str(stored.version), str(stored.created_at), stored.args or "")
    acting = [str(attempt.holder) for attempt in stored.attempts_in_doubt if attempt.over_since(tx.now) is None]
    return Case(scope, effect_records.to_effect(stored, tx.now), seen, acting[-1] if acting else None, stored.vouched)


def with_trail(viewer: Viewer, key: str) -> tuple[Case, Listing[Event]]:
    def read(tx: Transaction) -> tuple[Case, Listing[Event]]:
        case = _existing(tx, viewer.address, key)
        trail = events.list_events(tx, case.scope, run=None, key=key, limit=_EVENTS_SHOWN)
        # A run or a step may go by the same key.
        return case, Listing((event for event in trail if event.kind.startswith("effect.")), trail.omitted)

    return viewer.read(read)


def decide(viewer: Viewer, operation: str, key: str, seen: str, **arguments: Any) -> None:
    """Perform the operation, unless the effect is no longer as `seen`."""
    case = viewer.read(lambda tx: _existing(tx, viewer.address, key))
    if case.seen != seen:
        raise VersionConflict(
            f"Effect {key!r} has changed since that page was loaded, so nothing was decided. Look at it again."
        )
    viewer.call(operation, key=key, version=case.effect.version, **arguments)


def _existing(tx: Transaction, scope: Address, key: str) -> Case:
    if (case := get(tx, scope, values.name(key, "effect's key"))) is None:
        raise NotFound(f"There is no effect {key!r} in {scope}. It may have been erased or pruned.")
    return case
