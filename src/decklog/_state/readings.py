"""Readings: how values of state are stored, observed, required by an effect, and invalidated by one."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from decklog._leases import leases
from decklog._leases.leases import LeaseRequest
from decklog._storage import Address, Listing, Select, Transaction, scopes, values
from decklog._storage.rows import ScopedRow, Table
from decklog._trail import events
from decklog.errors import InvalidInput, StaleState, VersionConflict

_SEVERAL = ""  # In `invalidated_by`, this stands for more than one effect. No effect can have it as its key.


@dataclass(frozen=True)
class Reading:
    """A value as it was read. Pass it in an effect's `requires` to act only while it still holds."""

    key: str
    value: Any
    version: int
    observed_at: datetime
    stale: bool
    _scope: Address = field(repr=False)


@dataclass
class ReadingRow(ScopedRow):
    key: str
    version: int = 0
    """This is 0 while there is no value, and the row only notes an invalidation."""
    observed_at: int = 0
    fresh_until: int | None = None
    writes: int = 0
    invalidations: int = 0
    """Together with `writes`, this count tells an observation what happened while its function ran."""
    invalidated_by: str | None = None
    value: str | None = None

    def has_expired(self, now: int) -> bool:
        return self.fresh_until is not None and self.fresh_until <= now

    def is_stale(self, now: int) -> bool:
        return self.invalidated_by is not None or self.has_expired(now)

    def reading(self, now: int) -> Reading:
        value = values.from_json(self.value)
        return Reading(
            self.key, value, self.version, values.to_datetime(self.observed_at), self.is_stale(now), self.scope
        )


@dataclass(frozen=True)
class Observation:
    """A fetch of the value that is about to begin. This caller makes it if it has the `ticket`, and else another."""

    writes: int
    invalidations: int
    ticket: str | None


TABLE = Table(
    "decklog_readings", ReadingRow, "key version observed_at fresh_until writes invalidations invalidated_by value"
)
IS_STALE = "version > 0 AND (invalidated_by IS NOT NULL OR fresh_until <= ?)"


def get(tx: Transaction, scope: Address, key: str) -> Reading | None:
    stored = TABLE.get(tx, scope, key)
    return None if stored is None or stored.version == 0 else stored.reading(tx.now)


def list_readings(tx: Transaction, scope: Address, *, prefix: str | None = None, limit: int | None) -> Listing[Reading]:
    found = Select(TABLE.columns, TABLE.name).equal("scope", scope.id).where("version > 0").starting_with("key", prefix)
    return found.newest(tx, lambda row: TABLE.build(scope, row).reading(tx.now), limit)


def stale_keys(tx: Transaction, scope: Address) -> list[tuple[str, int]]:
    """Each key whose value is stale, with when it was observed, the oldest first."""
    query = f"SELECT key, observed_at FROM decklog_readings WHERE scope = ? AND {IS_STALE} ORDER BY observed_at, key"
    return [(key, observed_at) for key, observed_at in tx.all(query, scope.id, tx.now)]


def put(
    tx: Transaction, scope: Address, key: str, value: str, fresh_for: int | None, if_version: int | None
) -> Reading:
    stored = _lock(tx, scope, key)
    if if_version is not None and if_version != stored.version:
        found = f"is at version {stored.version}" if stored.version else "does not exist"
        raise VersionConflict(f"State {key!r} {found}, but if_version is {if_version}. Read it again, then decide.")
    return _write(tx, stored, value, fresh_for, invalidated=False)


def begin_observing(
    tx: Transaction, scope: Address, key: str, max_age: int, request: LeaseRequest, waited_for: Observation | None
) -> Reading | Observation:
    """Return the stored reading if it is fresh, or was fetched while this caller waited. Else begin to observe."""
    stored = _lock(tx, scope, key)
    if stored.version and stored.invalidated_by is None:
        recent = not stored.has_expired(tx.now) and tx.now - stored.observed_at < max_age
        if recent or (waited_for is not None and stored.writes > waited_for.writes):
            return stored.reading(tx.now)
    lease = leases.lock(tx, scope, "observation", key)
    if lease.is_live(tx.now) and not lease.is_held_with(request.ticket(key)):
        return Observation(stored.writes, stored.invalidations, None)
    leases.grant(tx, lease, request)
    scopes.register(tx, scope)
    return Observation(stored.writes, stored.invalidations, request.ticket(key))


def end_observing(
    tx: Transaction, scope: Address, key: str, began: Observation, value: str, max_age: int
) -> Reading | None:
    """Store what was seen, unless something newer is there. Returns `None` if another observer has taken over.

    A caller with no ticket has given up waiting for an observer that hangs, and has no lease to lose.
    """
    stored = _lock(tx, scope, key)
    ours = began.ticket is None or leases.lock(tx, scope, "observation", key).ticket == began.ticket
    if ours and began.ticket is not None:
        leases.TABLE.delete(tx, scope, "observation", key)
    if stored.writes > began.writes:
        return stored.reading(tx.now)
    if not ours:
        return None
    return _write(tx, stored, value, max_age, invalidated=stored.invalidations > began.invalidations)


def cancel_observing(tx: Transaction, scope: Address, key: str, ticket: str) -> None:
    """Let the next caller look, if this one holds the observation."""
    if leases.lock(tx, scope, "observation", key).ticket == ticket:
        leases.TABLE.delete(tx, scope, "observation", key)


def require(tx: Transaction, scope: Address, reading: Reading, effect: str) -> None:
    """Raise unless the reading still holds, and keep it so until the intent commits (rule 7)."""
    if reading._scope not in scope.lineage:
        raise InvalidInput(f"Reading {reading.key!r} is from another scope. Require only this scope's or its agent's.")
    stored = _lock(tx, reading._scope, reading.key)
    # What an earlier attempt of this very effect invalidated must not lock out its recovery.
    own_mark = _mark(stored, scope.id, effect)
    is_invalidated = stored.invalidated_by not in (None, own_mark)
    if is_invalidated and (others := [each for each in _unsettled(tx, stored) if each != (scope.id, effect)]):
        which = f"effect {others[0][1]!r}" if others[0][0] == scope.id else "an effect of another scope"
        problem = f"is stale until {which}, which changes it, is settled. Then observe it"
    elif stored.version != reading.version:
        problem = f"has changed, from version {reading.version} to {stored.version}. Observe it"
    elif stored.has_expired(tx.now) or is_invalidated:
        problem = "has gone stale. Observe it"
    else:
        return
    raise StaleState(f"Effect {effect!r} did not start: state {reading.key!r} {problem}, and decide again.")


def lock_in_order(tx: Transaction, required: Iterable[Reading], invalidated: Iterable[tuple[str, str]]) -> None:
    """Lock all the readings of an intent in one order, so that two intents cannot deadlock."""
    for owner, key in sorted({*invalidated, *((each._scope.id, each.key) for each in required)}):
        tx.lock(owner, "state", key)


def invalidation_targets(scope: Address, keys: Iterable[str], required: Iterable[Reading]) -> list[tuple[str, str]]:
    """What `invalidates=keys` names: each key in the effect's scope, and the agent-wide one too if it is required."""
    named = {(scope.id, key) for key in keys}
    return sorted(named | {(each._scope.id, each.key) for each in required if (scope.id, each.key) in named})


def invalidate(tx: Transaction, scope: Address, effect: str, keys: list[tuple[str, str]], *, starting: bool) -> None:
    """Make readings stale as an effect starts, and again as it ends, so that nothing seen in between counts."""
    owners = {owner.id: owner for owner in scope.lineage}
    for owner, key in keys:
        stored = _lock(tx, owners[owner], key)
        mark, was_valid = _mark(stored, scope.id, effect), stored.invalidated_by is None
        stored.invalidated_by = mark if stored.invalidated_by in (None, mark) else _SEVERAL
        stored.invalidations += 1
        TABLE.save(tx, stored)
        if starting or was_valid:
            events.record(tx, stored.scope, "state.invalidated", key, version=stored.version)


def _mark(stored: ReadingRow, scope_id: str, effect: str) -> str:
    """How a reading names an effect. An agent-wide one must not keep a subject's key, which may be erased."""
    return effect if scope_id == stored.scope.id else values.digest(scope_id, effect)


def _unsettled(tx: Transaction, stored: ReadingRow) -> list[tuple[str, str]]:
    """The scope's id and the key of each effect that invalidates the reading, and is under way or unknown."""
    query = (
        "SELECT scope, key, invalidates FROM decklog_effects "
        "WHERE invalidates IS NOT NULL AND status IN ('started', 'unknown', 'accepted')"
    )
    # Any subject's effect may invalidate an agent-wide reading. The index holds only those that are unsettled.
    rows = tx.all(query) if stored.scope.subject is None else tx.all(query + " AND scope = ?", stored.scope.id)
    return [(scope_id, key) for scope_id, key, keys in rows if [stored.scope.id, stored.key] in json.loads(keys)]


def _lock(tx: Transaction, scope: Address, key: str) -> ReadingRow:
    tx.lock(scope.id, "state", key)
    return TABLE.get(tx, scope, key) or ReadingRow(scope, key)


def _write(tx: Transaction, stored: ReadingRow, value: str, fresh_for: int | None, *, invalidated: bool) -> Reading:
    if stored.value is None or values.canonical_json(stored.value) != values.canonical_json(value):
        stored.version += 1
        stored.value = value
        scopes.register(tx, stored.scope)
        events.record(tx, stored.scope, "state.changed", stored.key, version=stored.version)
    stored.observed_at, stored.fresh_until = tx.now, None if fresh_for is None else tx.now + fresh_for
    stored.writes += 1
    # An effect that is not settled may change the value at any moment, so nothing that is stored meanwhile is fresh.
    marks = [] if stored.invalidated_by is None else [_mark(stored, *each) for each in _unsettled(tx, stored)]
    stored.invalidated_by = _SEVERAL if invalidated or len(marks) > 1 else next(iter(marks), None)
    TABLE.save(tx, stored)
    return stored.reading(tx.now)
