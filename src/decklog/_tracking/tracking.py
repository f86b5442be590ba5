"""Tracks and untracks paths for a scope. The disk is read between transactions, never in one."""

from collections.abc import Callable
from typing import TypeAlias

from decklog._core import Core
from decklog._storage import Address, Transaction
from decklog._tracking import fingerprints, records
from decklog._tracking.fingerprints import AnyPath, Fingerprint, Scanner, TooManyFiles, absolute_path, is_within
from decklog._tracking.records import Snapshot
from decklog.errors import InvalidInput

Guard: TypeAlias = Callable[[Transaction], None]
"""A guard raises if the caller may no longer write, as when it has lost its run."""


def track(core: Core, scope: Address, path: AnyPath, guard: Guard = lambda tx: None) -> None:
    _save_snapshot(core, scope, absolute_path(path), guard, adding=True)


def refresh(core: Core, scope: Address, path: AnyPath) -> None:
    """Record that the agent has seen this path as it is now. Anything untracked is left alone."""
    _save_snapshot(core, scope, absolute_path(path), lambda tx: None, adding=False)


def untrack(core: Core, scope: Address, path: AnyPath, guard: Guard = lambda tx: None) -> bool:
    root = absolute_path(path)
    before = core.database.read(lambda tx: records.read(tx, scope, root))
    if root not in before.roots:
        return False
    others = _scan(core, before, [other for other in before.roots if other != root], root)

    def remove(tx: Transaction) -> None:
        guard(tx)
        records.lock(tx, scope)
        records.remove_root(tx, scope, root, others)

    core.database.write(remove, repeatable=True)
    return True


def _save_snapshot(core: Core, scope: Address, path: str, guard: Guard, *, adding: bool) -> None:
    before = core.database.read(lambda tx: records.read(tx, scope, path))
    roots = {root for root in before.roots if is_within(root, path) or is_within(path, root)}
    if not (roots or adding):
        return
    seen = _scan(core, before, [*(roots | {path} if adding else roots)], path)

    def store(tx: Transaction) -> None:
        guard(tx)
        records.lock(tx, scope)
        if adding:
            records.add_root(tx, scope, path, found=path in before.files)
        records.replace(tx, scope, path, seen)

    core.database.write(store, repeatable=True)


def _scan(core: Core, before: Snapshot, roots: list[str], under: str) -> dict[str, Fingerprint]:
    scanner = Scanner(before.files, core.database.location, recheck_ignored=True)
    try:
        scanner.scan(roots, under)
    except TooManyFiles as error:
        raise InvalidInput(
            f"{error.root!r} has more than {fingerprints.MAX_FILES:,} files that git would not ignore. "
            "Track a part of it, or ignore more in its .gitignore."
        ) from None
    return {path: found for path, found in scanner.seen.items() if is_within(path, under)}
