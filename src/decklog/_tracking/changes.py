"""Finds how tracked files differ from what the agent last saw."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from decklog._core import Core
from decklog._storage import Address
from decklog._tracking import records
from decklog._tracking.fingerprints import UNREADABLE, Fingerprint, Scanner, TooManyFiles
from decklog.errors import StoreUnavailable


def find_changes(core: Core, scope: Address) -> list[tuple[str, str]]:
    """List each changed path with the kind of change. It stays listed until it is tracked again."""
    before = core.database.read(lambda tx: records.read(tx, scope))
    if not before.roots:
        return []
    scanner, too_large = Scanner(before.files, core.database.location, recheck_ignored=False), []
    for root in sorted(before.roots):
        try:
            scanner.scan([root])
        except TooManyFiles:
            too_large.append(root)
    restamped = ((path, new) for path, new in scanner.seen.items() if new[0] and before.files.get(path, new) != new)
    if unchanged := {path: new for path, new in restamped if before.files[path][1] == new[1]}:
        with suppress(StoreUnavailable):  # A read-only store can still report changes.
            core.database.write(lambda tx: records.restamp(tx, scope, unchanged), synced=False, repeatable=True)
    return [*((root, "too_large") for root in too_large), *_compare(before, scanner.seen, too_large)]


def _compare(
    before: records.Snapshot, seen: Mapping[str, Fingerprint], too_large: list[str]
) -> Iterator[tuple[str, str]]:
    """A folder that is gone or unreadable is reported once, without its files."""
    gone = {root for root in before.roots if root in before.files and root not in seen and not os.path.lexists(root)}
    unreadable = {path for path, (_, content) in seen.items() if content == UNREADABLE}
    skipped = tuple(os.path.join(path, "") for path in (*unreadable, *too_large, *gone))
    differing = [path for path, found in seen.items() if before.files.get(path, ("", ""))[1] != found[1]]
    for path in sorted({*differing, *(before.files.keys() - seen.keys()), *before.roots}):
        old, new = before.files.get(path), seen.get(path)
        if path in too_large or path.startswith(skipped):
            continue
        if path in unreadable and (path in before.roots or old != new):
            yield path, "unreadable"
        elif new is None and old is None:
            if not before.roots[path]:
                yield path, "absent"
        elif new is None:
            is_now_a_folder = old is not None and old[1] != UNREADABLE and os.path.isdir(path)
            if path in before.roots or is_now_a_folder or not os.path.lexists(path):  # Otherwise it is merely ignored.
                yield path, "removed"
        elif old is None or old[1] != new[1]:
            yield path, "added" if old is None else "edited"
