"""The snapshots that a store keeps in memory, within a stated size, and how they catch up with the database."""

from collections.abc import Sequence

from decklog._search import index
from decklog._search.index import Corpus, IndexHeader
from decklog._search.lineage import Witnesses
from decklog._search.snapshot import SEGMENT_ENTRIES, Segment, Snapshot
from decklog._storage.database import Database, Transaction
from decklog._storage.locks import Mutex
from decklog._storage.scopes import Address

MAX_BYTES = 128 * 1024 * 1024
"""The scopes of the latest search stay even if they are larger than this."""

_OVERHEAD_BYTES = 4096  # The Python objects around the arrays of a snapshot.
_PATIENCE = 120.0  # Seconds to wait for another thread, which may be reading a very large index.


class Cache:
    def __init__(self) -> None:
        self._snapshots: dict[tuple[str, str], Snapshot] = {}  # The least recently used comes first.
        self._bytes = 0
        self._mutex = Mutex("the search index", patience=_PATIENCE)

    def current(
        self, database: Database, corpus: Corpus, scopes: Sequence[Address]
    ) -> tuple[int, dict[Address, Snapshot]]:
        """The database's time, and a snapshot of each scope that has an index."""
        # Taken before the transaction begins, so that only a store which went back in time can be behind them.
        known = {scope: kept for scope in scopes if (kept := self._snapshots.get((scope.id, corpus.name))) is not None}
        snapshots, now = database.read(lambda tx: (self._current(tx, corpus, scopes, known), tx.now))
        return now, snapshots

    def _current(
        self, tx: Transaction, corpus: Corpus, scopes: Sequence[Address], known: dict[Address, Snapshot]
    ) -> dict[Address, Snapshot]:
        for snapshot in known.values():
            tx.expect(*snapshot.witnesses.query())
        heads = index.read_headers(tx, corpus, scopes)
        valid = {scope: each for scope, each in known.items() if each.is_continued_by(tx, heads.get(scope.id))}

        def update() -> dict[Address, Snapshot]:
            found = {}
            for scope in scopes:
                latest, kept = self._take((scope.id, corpus.name)), valid.get(scope)
                if (head := heads.get(scope.id)) is not None:
                    if latest is not None and latest is not known.get(scope) and latest.is_continued_by(tx, head):
                        kept = latest  # Another thread has done the reading meanwhile.
                    if kept is None or kept.head != head or not kept.last:
                        kept = _caught_up(tx, corpus, scope, head, kept)
                    found[scope] = self._snapshots[scope.id, corpus.name] = kept
                    self._bytes += kept.bytes + _OVERHEAD_BYTES
            while self._bytes > MAX_BYTES and len(self._snapshots) > len(found):
                self._take(next(iter(self._snapshots)))
            return found

        return self._mutex.run(update)

    def clear(self) -> None:
        def forget() -> None:
            self._snapshots, self._bytes = {}, 0

        self._mutex.run(forget)

    def _take(self, key: tuple[str, str]) -> Snapshot | None:
        taken = self._snapshots.pop(key, None)
        if taken is not None:
            self._bytes -= taken.bytes + _OVERHEAD_BYTES
        return taken


def _caught_up(tx: Transaction, corpus: Corpus, scope: Address, head: IndexHeader, old: Snapshot | None) -> Snapshot:
    if old is not None and sum(len(segment.facts) for segment in old.segments) > 2 * len(old) + SEGMENT_ENTRIES:
        old = None  # It is mostly replaced entries by now.
    last, segments, speakers = (0, [], {}) if old is None else (old.last, list(old.segments), dict(old.speakers))
    for entries in index.entries_after(tx, corpus, scope, head, last, SEGMENT_ENTRIES):
        last = entries[-1].seq
        segment = Segment.of(entries, len(head.model or b""), speakers)
        # Merging only with a segment of like size keeps both the copying and the number of segments small.
        while segments and len(segments[-1].facts) <= min(4 * len(segment.facts), SEGMENT_ENTRIES - 1):
            segment = segments.pop().followed_by(segment)
        segments.append(segment)
    return Snapshot(head, last, Witnesses.read(tx, scope.id, corpus.name), segments, speakers)
