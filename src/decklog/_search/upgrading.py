"""Brings the entries that the first release wrote up to date, a few in each search.

Each entry shows by its traits whether it is old, and the index's header stays as it is. So a process of the first
release can go on searching and writing, and what it writes is caught up with in the same way.
"""

import time
from contextlib import suppress

import numpy as np

from decklog._search import reindexing
from decklog._search.cache import Cache
from decklog._search.index import Corpus
from decklog._search.snapshot import Snapshot
from decklog._storage import Address, Database
from decklog.errors import StoreUnavailable

_BATCH_ENTRIES, _BATCH_TERMS = 1024, 50_000  # This takes some tenths of a second. A longer text waits for a reindex.
_WAIT_SECONDS = 0.2  # Old entries answer too, so a search does not wait for another writer.
_RETRY_SECONDS = 10.0


class Upgrader:
    def __init__(self, database: Database, cache: Cache) -> None:
        self._database = database
        self._cache = cache
        self._retry_at = 0.0

    def advance(self, corpus: Corpus, snapshots: dict[Address, Snapshot]) -> dict[Address, Snapshot]:
        """Upgrade each scope's newest old entries, and return the snapshots as they then are."""
        batches = {scope: docs for scope, each in snapshots.items() if (docs := _next_batch(each))}
        if not batches or time.monotonic() < self._retry_at:
            return snapshots
        upgraded = 0
        with suppress(StoreUnavailable):  # The store is busy, or can only be read.
            for scope, docs in batches.items():
                upgraded += reindexing.analyse_again(self._database, corpus, scope, docs, _WAIT_SECONDS)
        if not upgraded:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return snapshots
        return self._cache.current(self._database, corpus, list(snapshots))[1]


def _next_batch(snapshot: Snapshot) -> list[int]:
    if not len(old := snapshot.old_entries):
        return []
    old = old[snapshot.length[old] <= _BATCH_TERMS]
    newest = old[np.argsort(-snapshot.doc[old])[:_BATCH_ENTRIES]]
    return list(snapshot.doc[newest[snapshot.length[newest].cumsum() <= _BATCH_TERMS]].tolist())
