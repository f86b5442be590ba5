"""Stores a scope's tracked paths and the fingerprints that the agent last saw. One lock covers them all."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from decklog._storage import Address, Transaction, placeholders, scopes, values
from decklog._storage.batches import in_batches
from decklog._tracking.fingerprints import Fingerprint, is_within
from decklog._trail import events
from decklog.errors import Refused

MAX_PATHS = 10_000


@dataclass(frozen=True)
class Snapshot:
    roots: dict[str, bool]
    """This maps each path tracked by name to whether anything was ever found there."""
    files: dict[str, Fingerprint]


def read(tx: Transaction, scope: Address, under: str | None = None) -> Snapshot:
    """Load all the roots, but only the files at or below `under`."""
    rows = tx.all("SELECT path, found FROM decklog_tracked WHERE scope = ?", scope.id)
    return Snapshot({_decode(path): bool(found) for path, found in rows}, _read_files(tx, scope, under) if rows else {})


def lock(tx: Transaction, scope: Address) -> None:
    tx.lock(scope.id, "tracked")


def add_root(tx: Transaction, scope: Address, path: str, *, found: bool) -> None:
    if tx.one("SELECT 1 FROM decklog_tracked WHERE scope = ? AND id = ?", scope.id, _id(path)) is not None:
        return
    if tx.value("SELECT COUNT(*) FROM decklog_tracked WHERE scope = ?", scope.id) >= MAX_PATHS:
        raise Refused(f"{scope} already tracks {MAX_PATHS:,} paths. Untrack some, or track their folder instead.")
    tx.insert("decklog_tracked (scope, id, path, found)", [(scope.id, _id(path), _encode(path), int(found))])
    scopes.register(tx, scope)
    events.record(tx, scope, "path.tracked", _id(path))


def remove_root(tx: Transaction, scope: Address, path: str, still_covered: Iterable[str]) -> None:
    """Forget the path and its files, except those that another tracked path covers."""
    tx.execute("DELETE FROM decklog_tracked WHERE scope = ? AND id = ?", scope.id, _id(path))
    _delete(tx, scope, _read_files(tx, scope, path).keys() - set(still_covered))
    events.record(tx, scope, "path.untracked", _id(path))


def replace(tx: Transaction, scope: Address, under: str, seen: Mapping[str, Fingerprint]) -> None:
    """Replace the fingerprints at or below `under`."""
    old = read(tx, scope, under)
    if not old.roots:
        return  # The scope was erased while the disk was being read.
    _delete(tx, scope, old.files.keys() - seen.keys())
    _write(tx, scope, {path: found for path, found in seen.items() if old.files.get(path) != found})
    for root, found in old.roots.items():
        if not found and root in seen:
            tx.execute("UPDATE decklog_tracked SET found = 1 WHERE scope = ? AND id = ?", scope.id, _id(root))


def restamp(tx: Transaction, scope: Address, unchanged: Mapping[str, Fingerprint]) -> None:
    """Save new stamps for unchanged files, so that they need not be read again."""
    lock(tx, scope)
    old = _read_files(tx, scope, None)
    _write(tx, scope, {path: found for path, found in unchanged.items() if path in old and old[path][1] == found[1]})


def _read_files(tx: Transaction, scope: Address, under: str | None) -> dict[str, Fingerprint]:
    query = "SELECT path, stamp, content FROM decklog_fingerprints WHERE scope = ?"
    if under is None:
        return {_decode(path): (stamp, content) for path, stamp, content in tx.all(query, scope.id)}
    narrowed = f"{query} AND (substr(path, 1, {len(under)}) = ? OR substr(path, 1, 1) = ?)"
    found = {_decode(row[0]): row[1:] for row in tx.all(narrowed, scope.id, _encode(under), '"')}
    return {path: (stamp, content) for path, (stamp, content) in found.items() if is_within(path, under)}


def _write(tx: Transaction, scope: Address, files: Mapping[str, Fingerprint]) -> None:
    if files:
        tx.insert(
            "decklog_fingerprints (scope, id, path, stamp, content)",
            [(scope.id, _id(path), _encode(path), *found) for path, found in files.items()],
            "ON CONFLICT (scope, id) DO UPDATE SET stamp = excluded.stamp, content = excluded.content",
        )


def _delete(tx: Transaction, scope: Address, paths: Iterable[str]) -> None:
    for ids in in_batches(map(_id, paths)):
        tx.execute(f"DELETE FROM decklog_fingerprints WHERE scope = ? AND id IN ({placeholders(ids)})", scope.id, *ids)


def _id(path: str) -> str:
    return values.digest(_encode(path))


def _encode(path: str) -> str:
    """A name that is not UTF-8 is stored as JSON. No absolute path starts with a quotation mark."""
    return path if os.fsencode(path).decode(errors="replace") == path else json.dumps(path)


def _decode(stored: str) -> str:
    return stored if stored[0] != '"' else str(json.loads(stored))
