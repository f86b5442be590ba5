"""Keeps snapshots of indexes in memory, up to a size limit, and refreshes them from the database."""

from collections.abc import Sequence

from decklog._search import index
from decklog._search.index import Corpus, IndexHeader
from decklog._search.lineage import Watermark
from decklog._search.snapshot import SEGMENT_ENTRIES, Segment, Snapshot
from decklog._storage import Address, Database, Transaction
from decklog._storage.locks import Mutex

MAX_BYTES = 128 * 1024 * 1024
"""The scopes of the latest search stay even if they are larger than this."""

_OVERHEAD_BYTES = 4096  # This allows for the Python objects around a snapshot's arrays.
_LOCK_TIMEOUT_SECONDS = 120.0  # Another thread may be reading a very large index.


class Cache:
    def __init__(self) -> None:
        self._snapshots: dict[tuple[str, str], Snapshot] = {}  # The least recently used comes first.
        self._bytes = 0
        self._mutex = Mutex("the search index", timeout=_LOCK_TIMEOUT_SECONDS)

    def current(
        self, database: Database, corpus: Corpus, scopes: Sequence[Address]
    ) -> tuple[int, dict[Address, Snapshot]]:
        """Return the database's time, and a snapshot of each scope that has an index."""
        # These are taken before the transaction, so only a store that went back in time can be behind them.
        cached = {scope: old for scope in scopes if (old := self._snapshots.get((scope.id, corpus.name))) is not None}
        snapshots, now = database.read(lambda tx: (self._refresh(tx, corpus, scopes, cached), tx.now))
        return now, snapshots

    def _refresh(
        self, tx: Transaction, corpus: Corpus, scopes: Sequence[Address], cached: dict[Address, Snapshot]
    ) -> dict[Address, Snapshot]:
        for snapshot in cached.values():
            tx.prefetch(*snapshot.watermark.query())
        headers = index.read_headers(tx, corpus, scopes)
        valid = {scope: old for scope, old in cached.items() if old.is_continued_by(tx, headers.get(scope.id))}

        def update() -> dict[Address, Snapshot]:
            current = {}
            for scope in scopes:
                latest, snapshot = self._evict((scope.id, corpus.name)), valid.get(scope)
                if (header := headers.get(scope.id)) is not None:
                    if latest is not None and latest is not cached.get(scope) and latest.is_continued_by(tx, header):
                        snapshot = latest  # Another thread has done the reading meanwhile.
                    if snapshot is None or snapshot.header != header or not snapshot.last_seq:
                        snapshot = _catch_up(tx, corpus, scope, header, snapshot)
                    current[scope] = self._snapshots[scope.id, corpus.name] = snapshot
                    self._bytes += snapshot.bytes + _OVERHEAD_BYTES
            while self._bytes > MAX_BYTES and len(self._snapshots) > len(current):
                self._evict(next(iter(self._snapshots)))
            return current

        return self._mutex.run(update)

    def clear(self) -> None:
        def forget() -> None:
            self._snapshots, self._bytes = {}, 0

        self._mutex.run(forget)

    def _evict(self, key: tuple[str, str]) -> Snapshot | None:
        snapshot = self._snapshots.pop(key, None)
        if snapshot is not None:
            self._bytes -= snapshot.bytes + _OVERHEAD_BYTES
        return snapshot


def _catch_up(tx: Transaction, corpus: Corpus, scope: Address, header: IndexHeader, old: Snapshot | None) -> Snapshot:
    if old is not None and sum(len(segment.metadata) for segment in old.segments) > 2 * len(old) + SEGMENT_ENTRIES:
        old = None  # It is mostly replaced entries by now.
    last_seq = 0 if old is None else old.last_seq
    segments, speakers = ([], {}) if old is None else (list(old.segments), dict(old.speakers))
    for entries in index.entries_after(tx, corpus, scope, header, last_seq, SEGMENT_ENTRIES):
        last_seq = entries[-1].seq
        segment = Segment.from_entries(entries, len(header.model or b""), speakers)
        # Merging only with a segment of like size keeps both the copying and the number of segments small.
        while segments and len(segments[-1].metadata) <= min(4 * len(segment.metadata), SEGMENT_ENTRIES - 1):
            segment = segments.pop().merge(segment)
        segments.append(segment)
    return Snapshot(header, last_seq, Watermark.read(tx, scope.id, corpus.name), segments, speakers)
