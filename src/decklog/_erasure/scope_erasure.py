"""Erasing a scope and all below it.

Each batch locks the scope and starts again from the first table, so whatever is written meanwhile goes too. The batch
that finds no more is the one that takes the scope's name away.
"""

from dataclasses import dataclass
from functools import partial

from decklog._effects import records as effect_records
from decklog._erasure import copies
from decklog._storage import batches, scopes, tombstones
from decklog._storage.database import Database, Row, Transaction
from decklog._storage.scopes import Address
from decklog._storage.tables import TABLES, ScopedTable
from decklog._storage.tombstones import Tombstone
from decklog._trail import events
from decklog.errors import Refused

_OPEN = ("planned", *effect_records.APPROVAL_STATUSES, *effect_records.UNDER_WAY)
_KEYS_NAMED = 20
_ROWS = 2 * batches.ROWS  # Deleting is cheaper than adding.
_NOTED = {
    "decklog_effects": "key, status, approval, version",
    "decklog_leases": "kind, name, fence",
    "decklog_memories": "id",
}


@dataclass(frozen=True)
class Erasure:
    root: Address
    forget_effects: bool
    force: bool
    reason: str | None


def erase(database: Database, wish: Erasure) -> None:
    def survey(tx: Transaction) -> dict[str, Address | None]:
        found = scopes.covered_scopes(tx, [wish.root])
        if not wish.force:
            _refuse_if_open(tx, [scope for scope in found.values() if scope], "Nothing was erased.")
        return found

    chosen = database.read(survey)
    shown = copies.Shown()
    for scope_id in chosen:
        pages = batches.pages(database, "id", "decklog_memories", "scope = ?", scope_id)
        shown.ids.update(memory_id for page in pages for _, memory_id in page)
    if shown.ids:
        copies.blank_briefs(database, wish.root, shown, sparing=chosen)
    numbered = database.read(
        lambda tx: {table for table in TABLES if database.columns(tx, table.name)[0].name == "seq"}
    )
    for scope_id, scope in chosen.items():
        while not batches.write(database, partial(_erase_some, wish, scope_id, scope, numbered, shown)):
            pass
    if shown.ids:
        copies.blank_briefs(database, wish.root, shown)  # One may have been recorded meanwhile.


def note_erased(tx: Transaction, scope_id: str, parent: str, last_version: int | None) -> None:
    """Record an erasure in the scope, with the highest version among its erased effects, which never goes down."""
    tx.insert(
        "decklog_erasures (scope, parent, last_version)",
        [(scope_id, parent, last_version)],
        "ON CONFLICT (scope) DO UPDATE SET last_version = excluded.last_version "
        "WHERE excluded.last_version > COALESCE(decklog_erasures.last_version, 0)",
    )


def _erase_some(
    wish: Erasure,
    scope_id: str,
    scope: Address | None,
    numbered: set[ScopedTable],
    shown: copies.Shown,
    tx: Transaction,
) -> bool:
    """Delete a batch of rows, and return whether that was the last."""
    tx.lock_scope(scope_id)
    named = tx.one("SELECT agent, subject FROM decklog_scopes WHERE scope = ?", scope_id)
    scope = Address(*named) if named else scope  # One that was erased before may be in use again by now.
    if scope is not None and not wish.force:
        _refuse_if_open(tx, [scope], "The erasure stopped part of the way, since work went on in the scope.")
    room, parent = _ROWS, Address(wish.root.agent).id
    for table in reversed(TABLES):
        if table.name == "decklog_erasures" or (table.name == "decklog_remnants" and not wish.forget_effects):
            continue
        key = "seq" if table in numbered else ", ".join(table.key_columns)
        read = _NOTED.get(table.name, "1")
        of_scope = "" if table in numbered else "scope = ? AND "  # With it, SQLite would walk the scope's index.
        gone = tx.all(
            f"DELETE FROM {table.name} WHERE {of_scope}({key}) IN "
            f"(SELECT {key} FROM {table.name} WHERE scope = ? LIMIT {room}) RETURNING {read}",
            *[scope_id] * (2 if of_scope else 1),
        )
        if table.name == "decklog_effects" and gone:
            note_erased(tx, scope_id, parent, max(version for *_, version in gone))
        if table.name == "decklog_memories":
            shown.ids.update(memory_id for (memory_id,) in gone)
        elif gone and table.name in _NOTED and scope is not None and not wish.forget_effects:
            tombstones.save(tx, scope_id, _remnants_of(scope, table, gone))
        if (room := room - len(gone)) == 0:
            return False
    tx.execute("DELETE FROM decklog_scopes WHERE scope = ?", scope_id)
    note_erased(tx, scope_id, parent, None)
    if (scope := scope or (wish.root if scope_id == wish.root.id else None)) is not None:
        events.record(tx, scope, "scope.erased", None, reason=wish.reason, forgot_effects=wish.forget_effects)
    return True


def _remnants_of(scope: Address, table: ScopedTable, rows: list[Row]) -> dict[str, Tombstone]:
    if table.name == "decklog_leases":
        fenced = [(kind, name, fence) for kind, name, fence in rows if kind != "observation"]
        return {tombstones.digest(scope, kind, name): Tombstone(fence=fence) for kind, name, fence in fenced}
    statuses = {key: effect_records.tombstone_status(status, approval) for key, status, approval, _ in rows}
    return {tombstones.digest(scope, "effect", key): Tombstone(status) for key, status in statuses.items() if status}


def _refuse_if_open(tx: Transaction, chosen: list[Address], consequence: str) -> None:
    named, count = [], 0
    for scope in chosen:
        query = f"FROM decklog_effects WHERE scope = ? AND status <> 'done' AND status IN {_OPEN}"
        if here := tx.value(f"SELECT COUNT(*) {query}", scope.id):
            count += here
            rows = tx.all(f"SELECT {effect_records.TABLE.columns} {query} ORDER BY key LIMIT {_KEYS_NAMED}", scope.id)
            for effect in (effect_records.TABLE.build(scope, row) for row in rows):
                named.append(f"{effect.key!r} in {scope} ({effect.status_at(tx.now)})")
    if count:
        more = f" and {count - _KEYS_NAMED:,} more" if count > _KEYS_NAMED else ""
        raise Refused(
            f"{consequence} These effects are open or unknown: {', '.join(named[:_KEYS_NAMED])}{more}. Settle them "
            "and erase again, or pass force=True (--force)."
        )
