"""Erases a scope and all below it.

Each batch locks the scope and starts again from the first table, so concurrent writes are erased too. The last batch
removes the scope's name.
"""

from dataclasses import dataclass
from functools import partial

from decklog._core import Core
from decklog._effects import records as effect_records
from decklog._erasure import compaction, copies, submissions
from decklog._learning import adapters
from decklog._limits import ledger
from decklog._runs.records import IS_OPEN
from decklog._storage import Address, Row, Transaction, batches, scopes, tombstones, values
from decklog._storage.tables import TABLES, ScopedTable
from decklog._storage.tombstones import Tombstone
from decklog._trail import events
from decklog.errors import Refused

_OPEN_STATUSES = ("planned", *effect_records.APPROVAL_STATUSES, *effect_records.UNDER_WAY)
_MAX_LISTED = 20
_BATCH_ROWS = 2 * batches.BATCH_SIZE  # Deleting is cheaper than adding.
_RETURNED_COLUMNS = {
    "decklog_effects": "key, status, approval, undone_by, version",
    "decklog_leases": "kind, name, fence",
    "decklog_memories": "id",
}


@dataclass(frozen=True)
class _Request:
    root: Address
    forget_effects: bool
    force: bool
    reason: str | None


def erase_scope(core: Core, address: Address, *, forget_effects: bool, force: bool, reason: str | None) -> None:
    database, root = core.database, Address(address.agent, address.subject)
    request = _Request(
        root,
        values.check_flag(forget_effects, "forget_effects"),
        values.check_flag(force, "force"),
        values.check_reason(reason),
    )

    def find_scopes(tx: Transaction) -> dict[str, Address | None]:
        found = scopes.covered_scopes(tx, [root])
        if not request.force:
            _refuse_if_open(tx, [scope for scope in found.values() if scope], "Nothing was erased.")
        return found

    with compaction.clearing_traces(core):
        targets = database.read(find_scopes)
        named = [root, *filter(None, targets.values())]
        submissions.delete_naming(database, [scope.subject or scope.agent for scope in named])
        refs = copies.BriefRefs()
        for scope_id in targets:
            pages = batches.read_pages(database, "id", "decklog_memories", "scope = ?", scope_id)
            refs.memory_ids.update(memory_id for page in pages for _, memory_id in page)
        if refs.memory_ids:
            copies.blank_briefs(database, root, refs, exempt=targets)
        seq_tables = database.read(
            lambda tx: {table for table in TABLES if database.columns(tx, table.name)[0].name == "seq"}
        )
        for scope_id, scope in targets.items():
            while not batches.write(database, partial(_erase_batch, request, scope_id, scope, seq_tables, refs)):
                pass
        if refs.memory_ids:
            copies.blank_briefs(database, root, refs)  # A brief may have been recorded meanwhile.
        adapters.warn_of_erased(core, root)


def has_been_used(core: Core, address: Address) -> bool:
    """The scopes below it count too, even if they were erased."""
    return bool(core.database.read(lambda tx: scopes.covered_scopes(tx, [address])))


def count_unfinished_runs(core: Core, address: Address) -> int:
    """Count the runs that a worker would still carry on, in the scope and below it."""
    query = f"SELECT COUNT(*) FROM decklog_runs WHERE scope = ? AND {IS_OPEN} AND task IS NOT NULL"
    return core.database.read(lambda tx: sum(tx.value(query, each.id) for each in scopes.list_family(tx, address)))


def record_erasure(tx: Transaction, scope_id: str, parent: str, last_version: int | None) -> None:
    """Record an erasure with the highest version among the erased effects, which never goes down."""
    tx.insert(
        "decklog_erasures (scope, parent, last_version)",
        [(scope_id, parent, last_version)],
        "ON CONFLICT (scope) DO UPDATE SET last_version = excluded.last_version "
        "WHERE excluded.last_version > COALESCE(decklog_erasures.last_version, 0)",
    )


def _erase_batch(
    request: _Request,
    scope_id: str,
    scope: Address | None,
    seq_tables: set[ScopedTable],
    refs: copies.BriefRefs,
    tx: Transaction,
) -> bool:
    """Delete a batch of rows, and return whether that was the last."""
    tx.lock_scope(scope_id)
    names = tx.one("SELECT agent, subject FROM decklog_scopes WHERE scope = ?", scope_id)
    scope = Address(*names) if names else scope  # An erased scope may be in use again.
    if scope is not None and not request.force:
        _refuse_if_open(tx, [scope], "The erasure stopped part of the way, since work went on in the scope.")
    remaining, parent = _BATCH_ROWS, Address(request.root.agent).id
    for table in reversed(TABLES):
        if table.outlives_erasure or (table.name == "decklog_remnants" and not request.forget_effects):
            continue
        key = "seq" if table in seq_tables else ", ".join(table.key_columns)
        returned = _RETURNED_COLUMNS.get(table.name, "1")
        # Beside `seq`, this filter would make SQLite scan the whole scope.
        scope_filter = "" if table in seq_tables else "scope = ? AND "
        deleted = tx.all(
            f"DELETE FROM {table.name} WHERE {scope_filter}({key}) IN "
            f"(SELECT {key} FROM {table.name} WHERE scope = ? LIMIT {remaining}) RETURNING {returned}",
            *[scope_id] * (2 if scope_filter else 1),
        )
        if table.name == "decklog_effects" and deleted:
            record_erasure(tx, scope_id, parent, max(version for *_, version in deleted))
        if table.name == "decklog_memories":
            refs.memory_ids.update(memory_id for (memory_id,) in deleted)
        elif deleted and table.name in _RETURNED_COLUMNS and scope is not None and not request.forget_effects:
            tombstones.save(tx, scope_id, _make_tombstones(scope, table, deleted))
        if (remaining := remaining - len(deleted)) == 0:
            return False
    ledger.request_all_reviews(tx, request.root)  # The first run in one of the agent's queues may be gone.
    tx.execute("DELETE FROM decklog_scopes WHERE scope = ?", scope_id)
    record_erasure(tx, scope_id, parent, None)
    if (scope := scope or (request.root if scope_id == request.root.id else None)) is not None:
        events.record(tx, scope, "scope.erased", None, reason=request.reason, forgot_effects=request.forget_effects)
    return True


def _make_tombstones(scope: Address, table: ScopedTable, rows: list[Row]) -> dict[str, Tombstone]:
    if table.name == "decklog_leases":
        fenced = [(kind, name, fence) for kind, name, fence in rows if kind != "observation"]
        return {tombstones.digest(scope, kind, name): Tombstone(fence=fence) for kind, name, fence in fenced}
    statuses = {key: effect_records.tombstone_status(status, approval, undo) for key, status, approval, undo, _ in rows}
    return {tombstones.digest(scope, "effect", key): Tombstone(status) for key, status in statuses.items() if status}


def _refuse_if_open(tx: Transaction, targets: list[Address], consequence: str) -> None:
    listed, count = [], 0
    for scope in targets:
        query = f"FROM decklog_effects WHERE scope = ? AND status <> 'done' AND status IN {_OPEN_STATUSES}"
        if open_count := tx.value(f"SELECT COUNT(*) {query}", scope.id):
            count += open_count
            rows = tx.all(f"SELECT {effect_records.TABLE.columns} {query} ORDER BY key LIMIT {_MAX_LISTED}", scope.id)
            for effect in (effect_records.TABLE.build(scope, row) for row in rows):
                listed.append(f"{effect.key!r} in {scope} ({effect.status_at(tx.now)})")
    if count:
        more = f" and {count - _MAX_LISTED:,} more" if count > _MAX_LISTED else ""
        raise Refused(
            f"{consequence} These effects are open or unknown: {', '.join(listed[:_MAX_LISTED])}{more}. Settle them "
            "and erase again, or pass force=True (--force)."
        )
