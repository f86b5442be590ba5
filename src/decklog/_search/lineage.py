"""Whether a stored index still continues a copy that was read from it.

After a restore or a failover, sequence numbers and counters are used again for other content. So each entry gets a
random stamp, and keeps those of the entries that it replaces. A store that has the stamp of a copy's newest entry has
all that came before it too. Entries of format 1 have no stamp, so several of them are compared by their content.
"""

import os
from typing import NamedTuple

from decklog._search import damage
from decklog._storage.database import Row, Transaction

_STAMP_BYTES = 8
_STAMPS_KEPT = 16  # A copy is read again if its newest document has been replaced this often since.
_UNSTAMPED_WITNESSES = 16
_TERM_BYTES_COMPARED = 1024

STAMPS = damage.blob("stamps")
_SELECT = (
    f"SELECT {STAMPS}, doc, seq, label, at, length(terms), substr({damage.blob('terms')}, 1, {_TERM_BYTES_COMPARED}) "
    "FROM decklog_entries WHERE scope = ? AND corpus = ?"
)


class Witnesses(NamedTuple):
    """The newest entries of a copy, back to the first that has a stamp."""

    scope_id: str
    corpus: str
    rows: list[Row]

    @classmethod
    def read(cls, tx: Transaction, scope_id: str, corpus: str) -> "Witnesses":
        query = f"{_SELECT} ORDER BY seq DESC LIMIT {_UNSTAMPED_WITNESSES}"
        rows = tx.all(query, *damage.BLOB_PARAMETERS * 2, scope_id, corpus)
        stamped = next((place for place, row in enumerate(rows) if row[0]), len(rows))
        return cls(scope_id, corpus, rows[: stamped + 1])

    def query(self) -> Row:
        """The SQL that `are_in` runs, followed by its parameters."""
        docs = [row[1] for row in self.rows]
        marks = ", ".join("?" * len(docs)) or "NULL"
        return (f"{_SELECT} AND doc IN ({marks})", *damage.BLOB_PARAMETERS * 2, self.scope_id, self.corpus, *docs)

    def are_in(self, tx: Transaction) -> bool:
        """Whether the store has them, or has replaced them in the ordinary way."""
        stored = tx.all(*self.query())
        stamps = b"".join(row[0] or b"" for row in stored)
        return all(row[0][:_STAMP_BYTES] in stamps if row[0] else row in stored for row in self.rows)


def new_stamps(replaced: bytes | None) -> bytes:
    """For an entry that takes the place of one with these stamps, or of none."""
    return (os.urandom(_STAMP_BYTES) + (replaced or b""))[: _STAMP_BYTES * _STAMPS_KEPT]
