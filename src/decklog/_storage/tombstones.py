"""Tombstones keep the status and fence of an erased or pruned effect, run or claim, under a hash of its key."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from decklog._storage import values
from decklog._storage.batches import placeholders
from decklog._storage.database import Lookup, Transaction
from decklog._storage.scopes import Address

STATUS_PRECEDENCE = (None, "awaiting_approval", "unknown", "done", "undone", "cancelled", "success")
"""When two tombstones of one key meet, the later status here wins. The last two are a run's."""

_TOMBSTONE = Lookup("decklog_remnants", ["status", "fence"], ["scope", "digest"], may_be_assumed=True)
_LAST_VERSION = Lookup("decklog_erasures", ["last_version"], ["scope"], may_be_assumed=True)


class Tombstone(NamedTuple):
    status: str | None = None
    fence: int = 0


def digest(scope: Address, kind: str, key: str) -> str:
    return values.digest(scope.id, kind, key)


def prefetch(tx: Transaction, scope: Address, kind: str, key: str) -> None:
    if tx.prefetches:
        tx.prefetch(_TOMBSTONE.sql, scope.id, digest(scope, kind, key))


def get(tx: Transaction, scope: Address, kind: str, key: str) -> Tombstone:
    row = tx.lookup(_TOMBSTONE, scope.id, digest(scope, kind, key))
    return Tombstone() if row is None else Tombstone(*row)


def prefetch_effect(tx: Transaction, scope: Address, key: str) -> None:
    prefetch(tx, scope, "effect", key)
    tx.prefetch(_LAST_VERSION.sql, scope.id)


def get_effect(tx: Transaction, scope: Address, key: str) -> tuple[str | None, int | None]:
    """The status of an erased effect, and the highest version that any erased effect of the scope had."""
    tombstone = tx.lookup(_TOMBSTONE, scope.id, digest(scope, "effect", key))
    erasure = tx.lookup(_LAST_VERSION, scope.id)
    return tombstone[0] if tombstone else None, erasure[0] if erasure else None


def get_many(tx: Transaction, scope_id: str, digests: Iterable[str]) -> dict[str, Tombstone]:
    """Pass at most a few hundred digests."""
    wanted = list(digests)
    query = f"SELECT digest, status, fence FROM decklog_remnants WHERE scope = ? AND digest IN ({placeholders(wanted)})"
    return {hashed: Tombstone(status, fence) for hashed, status, fence in tx.all(query, scope_id, *wanted)}


def save(tx: Transaction, scope_id: str, by_digest: Mapping[str, Tombstone]) -> None:
    """Store tombstones, never lowering a status or a fence. The caller has locked the scope."""
    known = get_many(tx, scope_id, by_digest)
    rows = []
    for hashed, new in by_digest.items():
        old = known.get(hashed, new)
        rows.append(
            (scope_id, hashed, max(old.status, new.status, key=STATUS_PRECEDENCE.index), max(old.fence, new.fence))
        )
    tx.insert(
        "decklog_remnants (scope, digest, status, fence)",
        rows,
        "ON CONFLICT (scope, digest) DO UPDATE SET status = excluded.status, fence = excluded.fence",
    )


def delete(tx: Transaction, scope: Address, kind: str, key: str) -> None:
    """Call this once the key has a row again, which replaces the tombstone."""
    tx.execute("DELETE FROM decklog_remnants WHERE scope = ? AND digest = ?", scope.id, digest(scope, kind, key))
