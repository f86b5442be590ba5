"""Merges restored rows with those in the store. The store's row stays unless a rule here says otherwise.

Each rule runs with the scope locked. It takes a batch of rows and returns those to insert.
"""

from collections.abc import Callable

from decklog._effects import decisions, records as effect_records, transitions as effect_transitions
from decklog._effects.records import Attempt, EffectRow
from decklog._erasure.scope_erasure import record_erasure
from decklog._export.reader import ExportedScope, Fields
from decklog._limits import ledger, room
from decklog._memory import memories, recall
from decklog._runs import records as run_records
from decklog._state import readings
from decklog._storage import Address, Transaction, placeholders, tombstones, values
from decklog._storage.tombstones import Tombstone
from decklog._trail import alerts, events
from decklog._waits import wakeups

_ALERTING_STATUSES = {
    "unknown_effect": effect_records.UNDER_WAY,
    "unwatched_effect": ("accepted",),
    "approval": effect_records.APPROVAL_STATUSES,
    "arguments_changed": ("approved",),
}


def _merge_conversations(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """Messages follow later, and are counted as they are added.

    A conversation stays open to a model only if a model began it on both sides.
    """
    if closed := [row["id"] for row in rows if not row["by_model"]]:
        condition = f"scope = ? AND id IN ({placeholders(closed)}) AND by_model IS NOT NULL"
        tx.execute(f"UPDATE decklog_conversations SET by_model = NULL WHERE {condition}", owner.id, *closed)
    return [{**row, "messages": 0} for row in rows]


def _merge_erasures(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """New effects count on from the highest version that either side has erased."""
    for row in rows:
        record_erasure(tx, owner.id, row["parent"], row["last_version"])
    return []


def _merge_tombstones(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    by_digest = {row["digest"]: Tombstone(status=row["status"], fence=row["fence"]) for row in rows}
    tombstones.save(tx, owner.id, by_digest)
    if names := tx.one("SELECT agent, subject FROM decklog_scopes WHERE scope = ?", owner.id):
        scope = Address(*names)
        has_undone = any(tombstone.status == "undone" for tombstone in by_digest.values())
        wanted = "undone_by IS NULL" if has_undone else "status <> 'done'"
        for (key,) in tx.all(f"SELECT key FROM decklog_effects WHERE scope = ? AND {wanted}", scope.id):
            status = by_digest.get(tombstones.digest(scope, "effect", key), Tombstone()).status
            if theirs := effect_records.from_tombstone(scope, key, status, tx.now):
                _merge_effect(tx, effect_records.lock(tx, scope, key), theirs)
    return []


def _merge_effects(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    scope, keys = owner.require_address(), [row["key"] for row in rows]
    query = f"SELECT key FROM decklog_effects WHERE scope = ? AND key IN ({placeholders(keys)})"
    existing = {key for (key,) in tx.all(query, scope.id, *keys)}
    erased = _tombstone_statuses(tx, scope, "effect", keys)
    last_erased = tx.value("SELECT last_version FROM decklog_erasures WHERE scope = ?", scope.id) or 0
    new = []
    for row in rows:
        if row["key"] in existing or (row["key"] in erased and row["status"] != "done"):
            theirs = effect_records.TABLE.from_columns(scope, row)
            _merge_effect(tx, effect_records.lock(tx, scope, row["key"]), theirs)
        else:
            if erased.get(row["key"]) == "undone" and row["undone_by"] is None:
                row = {**row, "undone_by": effect_records.ERASED_UNDO}
            if row["key"] in erased:
                tombstones.delete(tx, scope, "effect", row["key"])
            if row["status"] in effect_records.UNDER_WAY and row["invalidates"] is not None:
                _invalidate_readings(tx, effect_records.TABLE.from_columns(scope, row))
            # A decision about an effect that was erased here must not match this one.
            reused = row["status"] != "done" and 0 < row["version"] <= last_erased
            new.append({**row, "version": last_erased + 1} if reused else row)
    return new


def _merge_effect(tx: Transaction, ours: EffectRow, theirs: EffectRow) -> None:
    """Keep an effect done if either side did it, in doubt if either may have, and undone if either set out to."""
    ours.undone_by = theirs.undone_by if ours.undone_by is None else ours.undone_by
    if ours.status == "done":
        effect_records.TABLE.save(tx, ours)
        return
    ours.follows = sorted({*ours.follows, *theirs.follows})
    known = {attempt.id for attempt in ours.attempts}
    new_attempts = [attempt for attempt in theirs.attempts_in_doubt if attempt.id not in known]
    if ours.spending is None and theirs.spending is not None and (new_attempts or theirs.status == "done"):
        # The file's ledger has this spending, so it must not be entered again.
        ours.spends, ours.spending = theirs.spends, theirs.spending
    if theirs.status == "done":
        ours.args, ours.result, ours.vouched, ours.error = theirs.args, theirs.result, theirs.vouched, None
        ours.invalidates = _invalidated_by_either(ours, theirs)
        effect_transitions.change_status(tx, ours, "done", by="import")
        return
    ours.approval = ours.approval or (theirs.approval and "required")
    ours.denials += [denial for denial in theirs.denials if denial not in ours.denials and not ours.is_approved(tx.now)]
    ours.planned = ours.planned or (theirs.planned and ours.status != "dropped")
    ours.refusals = max(ours.refusals or 0, theirs.refusals or 0) or None
    if new_attempts:
        _merge_attempts_in_doubt(tx, ours, theirs, new_attempts)
    if ours.status != effect_records.NEW:
        effect_records.TABLE.save(tx, ours)


def _merge_attempts_in_doubt(tx: Transaction, ours: EffectRow, theirs: EffectRow, new_attempts: list[Attempt]) -> None:
    ours.invalidates = _invalidated_by_either(ours, theirs)
    ours.over_mark = ours.token_mark = None  # These marks timed only our attempts.
    if ours.status in effect_records.UNDER_WAY:
        ours.attempts, ours.sent_at = new_attempts + ours.attempts, min(ours.since, theirs.since)
        if ours.token != theirs.token or ours.token_at is None or theirs.token_at is None:
            ours.token_at = None  # No one token covers the attempts of both.
        else:
            ours.token_at = min(ours.token_at, theirs.token_at)  # The callee counts from the first request.
    else:
        decisions.void_approval(ours)
        ours.attempts += new_attempts
        before = ours.status
        ours.status, ours.args, ours.token, ours.token_at = "unknown", theirs.args, theirs.token, theirs.token_at
        ours.error, ours.sent_at = "an imported record says that it was sent", theirs.since
        effect_transitions.record_change(tx, ours, before, None, {"by": "import"})
    ours.version, ours.updated_at = ours.version + 1, tx.now
    _invalidate_readings(tx, ours)


def _invalidated_by_either(ours: EffectRow, theirs: EffectRow) -> list[tuple[str, str]]:
    return sorted({(scope_id, key) for scope_id, key in ours.invalidates + theirs.invalidates})


def _invalidate_readings(tx: Transaction, effect: EffectRow) -> None:
    """Invalidate the store's readings, which never saw this effect. Missing ones arrive stale from the file."""
    query = "SELECT 1 FROM decklog_readings WHERE scope = ? AND key = ? AND invalidated_by IS NULL"
    fresh = [(scope_id, key) for scope_id, key in effect.invalidates if tx.one(query, scope_id, key)]
    readings.invalidate(tx, effect.scope, effect.key, fresh, starting=True)


def _merge_runs(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """A pruned run keeps its final status, so that it does not run again."""
    pruned = _tombstone_statuses(tx, owner.require_address(), "run", [row["key"] for row in rows])
    ended = {"due_at": None, "queue_state": None, "waits": None}
    return [{**row, "status": pruned[row["key"]], **ended} if row["key"] in pruned else row for row in rows]


def _merge_signals(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """A run of the store may be waiting for a signal that only the file has."""
    for row in rows:
        run = run_records.TABLE.get(tx, owner.require_address(), row["run"])
        if run is not None and any(wait[:2] == ("signal", row["name"]) for wait in run.waits):
            wakeups.wake(tx, run.scope, run.key)
    return rows


def _merge_effect_waiters(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """A run of the file may be waiting on an effect that the store has settled."""
    scope, kept = owner.require_address(), []
    for row in rows:
        effect = effect_records.lock(tx, scope, row["effect"])
        run = run_records.TABLE.get(tx, scope, row["run"])
        is_waiting = run is not None and any(wait.name == effect.key for wait in run.waits)
        if is_waiting and effect.status in effect_records.BLOCKING:
            effect.awaited = True
            effect_records.TABLE.save(tx, effect)
        elif is_waiting:
            wakeups.wake(tx, scope, row["run"])
        kept.append(row if is_waiting and effect.awaited else {})
    return kept


def _merge_spending(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """What either side has spent counts. An erased scope names no agent, so every limit's sum is counted afresh."""
    tx.execute("UPDATE decklog_limits SET spent = NULL")
    return rows


def _merge_limits(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """A limit's sum is counted from the store's ledger, which has been merged by now."""
    limits = (ledger.TABLE.from_columns(owner.require_address(), row) for row in rows)
    return [{**row, "spent": ledger.count_sum(tx, limit)} for row, limit in zip(rows, limits, strict=True)]


def _merge_limit_waiters(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """Only a run that still waits keeps its place, and the queue that it joins must know of it."""
    scope, kept = owner.require_address(), []
    for row in rows:
        run = run_records.TABLE.get(tx, scope, row["run"])
        is_open = run is not None and run.status in ("waiting", "in_progress")
        if is_open and row["queue"] is not None:
            room.note_imported_waiter(tx, scope, row["queue"], values.from_json(row["spends"]))
        kept.append(row if is_open else {})
    return kept


def _merge_leases(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    names = list(rows[0])
    tx.insert(
        f"decklog_leases (scope, {', '.join(names)})",
        {(row["kind"], row["name"]): (owner.id, *row.values()) for row in rows}.values(),
        "ON CONFLICT (scope, kind, name) DO UPDATE SET fence = excluded.fence "
        "WHERE excluded.fence > decklog_leases.fence",
    )
    return []


def _merge_alerts(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """Drop the alerts whose cause the store has already settled."""

    def is_settled(row: Fields) -> bool:
        if row["kind"] in alerts.RUN_KINDS:
            run = run_records.TABLE.get(tx, owner.require_address(), row["key"])
            return run is None or run.status in ("success", "cancelled")
        statuses = _ALERTING_STATUSES.get(row["kind"])
        effect = effect_records.TABLE.get(tx, owner.require_address(), row["key"])
        return statuses is not None and (effect is None or effect.status not in statuses)

    return [row for row in rows if not is_settled(row)]


def _merge_notes(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """A note whose slot is taken is kept as a retired one."""
    in_runs = list({row["run"] for row in rows})
    marks = placeholders(in_runs)
    query = f"SELECT run, slot FROM decklog_notes WHERE scope = ? AND retired_at IS NULL AND run IN ({marks})"
    taken = set(tx.all(query, owner.id, *in_runs))
    return [
        {**row, "retired_at": tx.now} if row["retired_at"] is None and (row["run"], row["slot"]) in taken else row
        for row in rows
    ]


def _merge_memories(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """Of two live values, the higher `_precedence` stays. The other becomes an earlier version."""
    slots = [row["slot"] for row in rows]
    live = memories.select_where(
        tx, owner.require_address(), f"ended_at IS NULL AND slot IN ({placeholders(slots)})", *slots
    )
    by_slot = {memory.slot: memory for memory in live}
    merged = []
    for row in rows:
        ours = by_slot.get(row["slot"])
        if ours is None or ours.id == row["id"] or row["ended_at"] is not None:
            merged.append(row)
        elif _precedence(tx, memories.TABLE.from_columns(ours.scope, row)) > _precedence(tx, ours):
            ours.status, ours.ended_at = "replaced", max(ours.since, row["since"])
            memories.TABLE.save(tx, ours)
            recall.remove(tx, ours)
            events.record(tx, ours.scope, "memory.replaced", ours.id, by="import")
            merged.append(row)
        else:
            merged.append({**row, "status": "replaced", "ended_at": max(ours.since, row["since"])})
    return merged


def _merge_requests(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """Drop the requests about a memory that the store does not have."""
    return [row if memories.TABLE.get(tx, owner.require_address(), row["memory"]) else {} for row in rows]


def _merge_rated_messages(tx: Transaction, owner: ExportedScope, rows: list[Fields]) -> list[Fields]:
    """Where both sides rated a reply, the store's rating stays, with its own messages."""
    ids = list({row["rating"] for row in rows})
    rated = tx.all(f"SELECT id FROM decklog_ratings WHERE scope = ? AND id IN ({placeholders(ids)})", owner.id, *ids)
    known = {rating_id for (rating_id,) in rated}
    return [row if row["rating"] in known else {} for row in rows]


def _precedence(tx: Transaction, memory: memories.MemoryRow) -> tuple[bool, bool, int]:
    return memory.expires_at > tx.now, memory.locked, memory.confirmed_at


def _tombstone_statuses(tx: Transaction, scope: Address, kind: str, keys: list[str]) -> dict[str, str]:
    by_digest = {tombstones.digest(scope, kind, key): key for key in keys}
    found = tombstones.get_many(tx, scope.id, by_digest)
    return {by_digest[digest]: tombstone.status for digest, tombstone in found.items() if tombstone.status is not None}


RULES: dict[str | None, Callable[[Transaction, ExportedScope, list[Fields]], list[Fields]]] = {
    "erasure": _merge_erasures,
    "remnant": _merge_tombstones,
    "effect": _merge_effects,
    "run": _merge_runs,
    "signal": _merge_signals,
    "effect_waiter": _merge_effect_waiters,
    "spending": _merge_spending,
    "limit": _merge_limits,
    "limit_waiter": _merge_limit_waiters,
    "lease": _merge_leases,
    "alert": _merge_alerts,
    "note": _merge_notes,
    "request": _merge_requests,
    "memory": _merge_memories,
    "conversation": _merge_conversations,
    "rated_message": _merge_rated_messages,
}

MERGED_ON_CONFLICT = ("erasure", "remnant", "effect", "lease", "conversation")
"""These rules also see rows whose key the store has with other content."""
