"""Detects whether a stored index still continues a snapshot that was read from it.

A restore or a failover reuses sequence numbers and counters for other content. So each entry gets a random stamp, and
inherits those of the entries that it replaces. A store with the stamp of a snapshot's newest entry has all earlier
entries too. Entries of format 1 have no stamp, so several are compared by content.
"""

import os
from typing import NamedTuple

from decklog._search import damage
from decklog._storage import Row, Transaction, placeholders

_STAMP_BYTES = 8
_STAMPS_KEPT = 16  # A snapshot is reloaded once its newest document is replaced this often.
_MAX_UNSTAMPED_ROWS = 16
_TERM_BYTES_COMPARED = 1024

STAMPS = damage.blob("stamps")
_SELECT = (
    f"SELECT {STAMPS}, doc, seq, label, at, length(terms), substr({damage.blob('terms')}, 1, {_TERM_BYTES_COMPARED}) "
    "FROM decklog_entries WHERE scope = ? AND corpus = ?"
)


class Watermark(NamedTuple):
    """A watermark holds a snapshot's newest entries, back to the first that has a stamp."""

    scope_id: str
    corpus: str
    rows: list[Row]

    @classmethod
    def read(cls, tx: Transaction, scope_id: str, corpus: str) -> "Watermark":
        query = f"{_SELECT} ORDER BY seq DESC LIMIT {_MAX_UNSTAMPED_ROWS}"
        rows = tx.all(query, *damage.BLOB_PARAMETERS * 2, scope_id, corpus)
        stamped = next((position for position, row in enumerate(rows) if row[0]), len(rows))
        return cls(scope_id, corpus, rows[: stamped + 1])

    def query(self) -> Row:
        """Return the SQL of `is_in_store`, followed by its parameters."""
        docs = [row[1] for row in self.rows]
        sql = f"{_SELECT} AND doc IN ({placeholders(docs)})"
        return (sql, *damage.BLOB_PARAMETERS * 2, self.scope_id, self.corpus, *docs)

    def is_in_store(self, tx: Transaction) -> bool:
        """Entries that were replaced in the ordinary way count as present."""
        stored = tx.all(*self.query())
        stamps = b"".join(row[0] or b"" for row in stored)
        return all(row[0][:_STAMP_BYTES] in stamps if row[0] else row in stored for row in self.rows)


def new_stamps(inherited: bytes | None) -> bytes:
    return (os.urandom(_STAMP_BYTES) + (inherited or b""))[: _STAMP_BYTES * _STAMPS_KEPT]
